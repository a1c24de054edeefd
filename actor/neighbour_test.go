package actor_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
)

const (
	probeVariable = "NEIGHBOUR_URL"
	probeGap      = 2 * time.Millisecond
)

// BenchmarkNeighbour measures what two busy worlds of two ranks do to an HTTP
// handler that shares their two processors. An operation is one request, made
// from another process so that the client doesn't wait in the same queues.
func BenchmarkNeighbour(b *testing.B) {
	b.Run("alone", func(b *testing.B) { measureNeighbour(b, func(context.Context, *atomic.Int64) {}) })
	b.Run("plain-loops", func(b *testing.B) {
		measureNeighbour(b, func(ctx context.Context, _ *atomic.Int64) {
			for ctx.Err() == nil { // what any code that keeps a processor busy would cost
			}
		})
	})
	for _, load := range []struct {
		name string
		step func(context.Context, *comm.Comm) error
	}{{"flat-out", allreduce}, {"waiting", pauseThenAllreduce}} {
		for _, spin := range []string{"0", "10us", "default", "1ms"} {
			var opts []comm.Option
			if spin != "default" {
				opts = append(opts, comm.WithVar("spin", spin))
			}
			b.Run(load.name+"/spin="+spin, func(b *testing.B) { measureNeighbour(b, busyWorld(b, load.step, opts)) })
		}
	}
}

func allreduce(ctx context.Context, c *comm.Comm) error {
	var x [1]float64
	return coll.Allreduce(ctx, c, x[:], x[:], coll.Sum)
}

// pauseThenAllreduce has rank 1 wait for rank 0, which is idle as if it awaited a database.
func pauseThenAllreduce(ctx context.Context, c *comm.Comm) error {
	if c.Rank() == 0 {
		time.Sleep(200 * time.Microsecond)
	}
	return allreduce(ctx, c)
}

// workload runs until ctx ends, and counts its allreduces.
type workload func(ctx context.Context, allreduces *atomic.Int64)

func busyWorld(b *testing.B, step func(context.Context, *comm.Comm) error, opts []comm.Option) workload {
	h := newHost()
	return func(ctx context.Context, allreduces *atomic.Int64) {
		err := comm.Run(ctx, 2, func(ctx context.Context, c *comm.Comm) (err error) {
			for ; err == nil; err = step(ctx, c) {
				if c.Rank() == 0 {
					allreduces.Add(1)
				}
			}
			return err
		}, append(slices.Clip(opts), h.Under(h.root))...)
		if ctx.Err() == nil {
			b.Error(err)
		}
	}
}

// measureNeighbour runs the workload twice over.
func measureNeighbour(b *testing.B, work workload) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }))
	defer server.Close()

	ctx, cancel := context.WithCancel(b.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	var allreduces atomic.Int64
	began, usedBefore := time.Now(), cpuSeconds(b)
	for range 2 {
		running.Go(func() { work(ctx, &allreduces) })
	}

	latencies := probeFromOutside(b, server.URL)
	seconds := time.Since(began).Seconds()
	slices.Sort(latencies)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(latencies[len(latencies)/2].Microseconds()), "p50-µs")
	b.ReportMetric(float64(latencies[len(latencies)*99/100].Microseconds()), "p99-µs")
	b.ReportMetric(float64(allreduces.Load())/seconds, "allreduces/s")
	b.ReportMetric((cpuSeconds(b)-usedBefore)/seconds, "cores")
}

func cpuSeconds(b *testing.B) float64 {
	times, err := (&process.Process{Pid: int32(os.Getpid())}).Times()
	if err != nil {
		b.Fatal(err)
	}
	return times.User + times.System
}

func probeFromOutside(b *testing.B, url string) []time.Duration {
	client := exec.CommandContext(b.Context(), os.Args[0])
	client.Env, client.Stderr = append(os.Environ(), fmt.Sprintf("%s=%s %d", probeVariable, url, b.N)), os.Stderr
	output, err := client.Output()
	var latencies []time.Duration
	if err == nil {
		err = json.Unmarshal(output, &latencies)
	}
	if err != nil {
		b.Fatal(err)
	}
	return latencies
}

// probe is the client's process. It prints each request's time once all are made.
func probe(orders string) error {
	var url string
	var requests int
	if _, err := fmt.Sscan(orders, &url, &requests); err != nil {
		return err
	}
	latencies := make([]time.Duration, requests)
	for i := range latencies {
		time.Sleep(probeGap)
		began := time.Now()
		response, err := http.Get(url)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, response.Body)
		if response.Body.Close(); err != nil {
			return err
		}
		latencies[i] = time.Since(began)
	}
	return json.NewEncoder(os.Stdout).Encode(latencies)
}
