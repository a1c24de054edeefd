//go:build linux

package jobs

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/integration/internal/crew"
	"github.com/troupe/troupe/internal/sys"
)

const (
	overlapBytes = 25 << 20
	overlapRate  = "500mbit"
)

// overlapCalls start a call whose result has overlapBytes.
var overlapCalls = map[string]func(ctx context.Context, c *comm.Comm, dst, src []float32) []*comm.Request{
	"allreduce": func(ctx context.Context, c *comm.Comm, dst, src []float32) []*comm.Request {
		return []*comm.Request{coll.Iallreduce(ctx, c, dst, src, coll.Sum)}
	},
	"allgather": func(ctx context.Context, c *comm.Comm, dst, src []float32) []*comm.Request {
		return []*comm.Request{coll.Iallgather(ctx, c, dst, src[:len(src)/2])}
	},
	"bcast": func(ctx context.Context, c *comm.Comm, dst, _ []float32) []*comm.Request {
		return []*comm.Request{coll.Ibcast(ctx, c, dst, 0)}
	},
	"bcast-ring": func(ctx context.Context, c *comm.Comm, dst, _ []float32) []*comm.Request {
		return []*comm.Request{coll.Ibcast(ctx, c, dst, 0, coll.Algorithm("ring"))}
	},
	"exchange": func(ctx context.Context, c *comm.Comm, dst, src []float32) []*comm.Request {
		return []*comm.Request{comm.Irecv(ctx, c, dst, 1-c.Rank(), 0), comm.Isend(ctx, c, src, 1-c.Rank(), 0)}
	},
}

// compute keeps the processor busy until it has had it for so long. It never
// yields, and the time for which anything else ran in its place doesn't count.
func compute(duration time.Duration) {
	const longestStep = 10 * time.Microsecond // a step takes a small fraction of this, unless it is interrupted
	began := time.Now()
	for last := time.Duration(0); duration > 0; {
		now := time.Since(began)
		if step := now - last; step < longestStep {
			duration -= step
		}
		last = now
	}
}

// playOverlap measures the call that its argument names, once for each line of input. It prints the
// time of the call alone, the total with computing between the call's start and its wait, and the wait's part of that.
func playOverlap() error {
	ctx := context.Background()
	c, err := comm.Join(ctx)
	if err != nil {
		return err
	}
	dst, src := make([]float32, overlapBytes/4), slices.Repeat([]float32{1}, overlapBytes/4)
	// The times are those of the slower rank.
	measure := func(computing time.Duration) (total, waited time.Duration) {
		err = errors.Join(err, coll.Barrier(ctx, c))
		began := time.Now()
		requests := overlapCalls[os.Args[1]](ctx, c, dst, src)
		compute(computing)
		computed := time.Now()
		err = errors.Join(err, comm.WaitAll(requests...))
		times := []time.Duration{time.Since(began), time.Since(computed)}
		err = errors.Join(err, coll.Allreduce(ctx, c, times, times, coll.Max))
		return times[0], times[1]
	}
	measure(0) // opens the link, and touches the buffers
	for input := bufio.NewScanner(os.Stdin); err == nil && input.Scan(); {
		pure, _ := measure(0)
		total, waited := measure(max(pure, leastComputing))
		fmt.Println(int64(pure), int64(total), int64(waited))
	}
	return errors.Join(err, c.Close(ctx))
}

// leastComputing gives a call that takes less than one of Go's time slices a few of them.
const leastComputing = 100 * time.Millisecond

// newPair makes two hosts, with the addresses 10.9.0.1 and 10.9.0.2, and a link between them.
func newPair(b *testing.B) [2]host {
	hosts := [2]host{newHost(b), newHost(b)}
	hosts[0].run(`ip link add name eth0 type veth peer name eth0 netns "$1"`, fmt.Sprint(hosts[1].pid))
	for i, h := range hosts {
		h.run(`ip address add "10.9.0.$1/24" dev eth0; ip link set eth0 up`, fmt.Sprint(i+1))
	}
	return hosts
}

// newShapedPair limits the link to overlapRate each way.
func newShapedPair(b *testing.B) [2]host {
	hosts := newPair(b)
	for _, h := range hosts {
		h.run(`tc qdisc add dev eth0 root tbf rate "$1" burst 128kb latency 20ms`, overlapRate)
	}
	return hosts
}

// BenchmarkOverlap finds how much of a long nonblocking call is hidden behind computing, on two ranks that
// are each bound to a CPU, at GOMAXPROCS=1. As in the OSU benchmarks, overlap is 1 - (total - computing) / the
// call's own time. Copying can't be hidden from the CPU that does it, so over shm the figure to read is wait-ms.
func BenchmarkOverlap(b *testing.B) {
	for _, call := range []string{"allreduce", "allgather", "bcast", "bcast-ring", "exchange"} {
		b.Run("tcp/"+call, func(b *testing.B) { measureOverlap(b, call, newShapedPair(b), firstHost, "TROUPE_ENCRYPT=off") })
		b.Run("tls/"+call, func(b *testing.B) { measureOverlap(b, call, newShapedPair(b), firstHost) })
		b.Run("shm/"+call, func(b *testing.B) {
			h := newHost(b)
			measureOverlap(b, call, [2]host{h, h}, "127.0.0.1:7400")
		})
	}
}

func measureOverlap(b *testing.B, call string, hosts [2]host, address string, settings ...string) {
	cpus := sys.CPUs()
	if len(cpus) < len(hosts) {
		b.Skip("needs a CPU for each rank")
	}
	var job []*crew.Process
	for rank, h := range hosts {
		env := slices.Concat(byHand(rank, len(hosts), address), settings, []string{"GOMAXPROCS=1"})
		job = append(job, start(b, h.command(env, "taskset", "--cpu-list", fmt.Sprint(cpus[rank]), program("overlap"), call), nil))
	}
	pair := ranks{b, job, job}
	figures := map[string][]float64{}
	for b.Loop() {
		var pure, total, waited time.Duration
		_, err := fmt.Sscan(pair.do("").answer(), &pure, &total, &waited)
		check(b, err)
		exposed := total - max(pure, leastComputing)
		for unit, figure := range map[string]float64{
			"alone-ms": pure.Seconds() * 1000, "exposed-ms": exposed.Seconds() * 1000, "wait-ms": waited.Seconds() * 1000,
			"overlap-%": 100 * max(0, 1-exposed.Seconds()/pure.Seconds()),
		} {
			figures[unit] = append(figures[unit], figure)
		}
	}
	pair.finish()
	b.ReportMetric(0, "ns/op")
	for unit, values := range figures {
		b.ReportMetric(slices.Sorted(slices.Values(values))[len(values)/2], unit)
	}
}
