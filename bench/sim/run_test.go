package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/sched"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type body = func(context.Context, *comm.Comm) error

// On cluster, a message takes 20 µs, and a nanosecond for each byte of it and its envelope.
var cluster = Platform{Hosts: 1024, Speed: 1e9, Link: Link{Bandwidth: 1e9, LatencySeconds: 10e-6}}

func transferTime(bytes int) time.Duration {
	return 20*time.Microsecond + time.Duration(bytes+envelopeBytes)
}

func run(t *testing.T, platform Platform, job Job, body body, opts ...comm.Option) Outcome {
	t.Helper()
	outcome, err := Run(t.Context(), platform, job, body, opts...)
	if err != nil {
		t.Fatal(err)
	}
	return outcome
}

func checkTimes(t *testing.T, outcome Outcome, want ...time.Duration) {
	t.Helper()
	var got []time.Duration
	for _, rank := range outcome.Ranks {
		got = append(got, rank.Time)
	}
	if !slices.Equal(got, want) || outcome.Time != slices.Max(want) {
		t.Errorf("the ranks end at %v and the job at %v, want %v", got, outcome.Time, want)
	}
}

func collectiveBody(call Collective) body {
	return func(ctx context.Context, c *comm.Comm) error {
		algorithm := coll.Algorithm(call.Algorithm)
		blocks := func(count int) []int64 { return make([]int64, count*call.Bytes/8) }
		atRoot := 0
		if c.Rank() == 0 {
			atRoot = c.Size()
		}
		switch call.Op {
		case "bcast":
			return coll.Bcast(ctx, c, blocks(1), 0, algorithm)
		case "reduce":
			return coll.Reduce(ctx, c, blocks(1), blocks(1), coll.Sum, 0, algorithm)
		case "allreduce":
			return coll.Allreduce(ctx, c, blocks(1), blocks(1), coll.Sum, algorithm)
		case "allgather":
			return coll.Allgather(ctx, c, blocks(c.Size()), blocks(1), algorithm)
		case "alltoall":
			return coll.Alltoall(ctx, c, blocks(c.Size()), blocks(c.Size()), algorithm)
		case "gather":
			return coll.Gather(ctx, c, blocks(atRoot), blocks(1), 0, algorithm)
		case "scatter":
			return coll.Scatter(ctx, c, blocks(1), blocks(atRoot), 0, algorithm)
		case "reduce-scatter":
			return coll.ReduceScatter(ctx, c, blocks(1), blocks(c.Size()), coll.Sum, algorithm)
		case "scan":
			return coll.Scan(ctx, c, blocks(1), blocks(1), coll.Sum, algorithm)
		case "exscan":
			return coll.Exscan(ctx, c, blocks(1), blocks(1), coll.Sum, algorithm)
		}
		return coll.Barrier(ctx, c, algorithm)
	}
}

func TestRunAgreesWithSimGrid(t *testing.T) {
	for _, row := range simGridRows(t) {
		if !*fullSweep && row.Bytes > 1024 && (row.Ranks > 16 || testing.Short() && row.Op != "alltoall") {
			continue // their buffers take seconds
		}
		awaitReceivers := comm.WithVar("stream_eager_limit", "4KiB") // as SimGrid's transfers do
		outcome := run(t, loadPlatform(t, row.platform), Job{Ranks: row.Ranks}, collectiveBody(row.Collective), awaitReceivers)
		row.check(t, outcome.Time.Seconds())
	}
}

// The slow links also keep each call going until its ranks ask after each other, which must cost them no bandwidth.
func TestRunAgreesWithPredict(t *testing.T) {
	slow := Platform{Hosts: 1024, Link: Link{Bandwidth: 12.5e6, LatencySeconds: 25e-6}}
	platforms, sizes := []Platform{slow}, []int{8}
	if *fullSweep {
		platforms, sizes = []Platform{slow, loadPlatform(t, "flat.xml")}, []int{2, 3, 4, 5, 6, 7, 8, 11, 13, 16}
	}
	for _, row := range sched.Table() {
		// Only the algorithms that split a block take another course in Run, and the others' buffers take seconds.
		if row.Direct() || !*fullSweep && (row.Kind == sched.ReduceScatter || !row.Splits) && row.Name != "knomial" || testing.Short() && row.Kind != sched.Bcast {
			continue
		}
		for _, platform := range platforms {
			for _, ranks := range sizes {
				call := Collective{Op: row.Kind.String(), Algorithm: row.Name, Ranks: ranks, Bytes: 2 << 20}
				ran, predicted := run(t, platform, Job{Ranks: ranks}, collectiveBody(call)).Time.Seconds(), predict(t, platform, call).Seconds
				t.Logf("%v by %s on %d ranks at %g B/s: %.3f", row.Kind, row.Name, ranks, platform.Link.Bandwidth, ran/predicted)
				tolerance := 0.1
				if ranks != 8 { // on some other numbers, handshakes wait behind eager messages
					tolerance = 0.25
				}
				if row.Kind != sched.Barrier && math.Abs(ran/predicted-1) > tolerance {
					t.Errorf("%v by %s on %d ranks at %g B/s runs in %.4g s, not %.4g", row.Kind, row.Name, ranks, platform.Link.Bandwidth, ran, predicted)
				}
			}
		}
	}
}

func TestMessagesToOneRankFollowEachOther(t *testing.T) {
	const bytes = 100_000
	run(t, cluster, Job{Ranks: 2}, func(ctx context.Context, c *comm.Comm) (err error) {
		for i := 1; i <= 3 && err == nil; i++ {
			if c.Rank() == 0 {
				err = comm.Send(ctx, c, make([]byte, bytes), 1, 0)
				continue
			}
			_, err = comm.Recv(ctx, c, make([]byte, bytes), 0, 0)
			if got, want := Now(ctx).Sub(time.Unix(0, 0)), transferTime(i*(bytes+envelopeBytes)-envelopeBytes); got != want {
				t.Errorf("message %d arrives after %v, want %v", i, got, want)
			}
		}
		return err
	})
}

func TestQueueingPastTheSharingLimit(t *testing.T) {
	if testing.Short() {
		t.Skip("it checks only arithmetic, and takes seconds")
	}
	call := Collective{Op: "alltoall", Algorithm: "linear", Ranks: 80, Bytes: 1000}
	for _, file := range []string{"flat.xml", "backbone.xml", "cores.xml"} {
		platform := loadPlatform(t, file)
		ratio := run(t, platform, Job{Ranks: call.Ranks}, collectiveBody(call)).Time.Seconds() / predict(t, platform, call).Seconds
		if t.Logf("%s: %.4f", file, ratio); math.Abs(ratio-1) > 0.03 {
			t.Errorf("on %s it takes %.2f times as long as with fair sharing", file, ratio)
		}
	}
}

func TestOnlyLargeSendsAwaitTheirReceivers(t *testing.T) {
	const late = time.Millisecond
	for bytes, want := range map[int][]time.Duration{
		1000:    {0, late},
		1 << 20: {late + transferTime(1<<20), late + transferTime(1<<20)},
	} {
		checkTimes(t, run(t, cluster, Job{Ranks: 2}, func(ctx context.Context, c *comm.Comm) error {
			if c.Rank() == 0 {
				return comm.Send(ctx, c, make([]byte, bytes), 1, 0)
			}
			computed := ComputeFlops(ctx, 1e6)
			_, err := comm.Recv(ctx, c, make([]byte, bytes), 0, 0)
			return errors.Join(computed, err)
		}), want...)
	}
}

func TestNonblockingCallsAdvanceDuringCompute(t *testing.T) {
	outcome := run(t, cluster, Job{Ranks: 3}, func(ctx context.Context, c *comm.Comm) error {
		start, x := Now(ctx), slices.Repeat([]int64{int64(c.Rank())}, 1<<17)
		sum := coll.Iallreduce(ctx, c, x, x, coll.Sum)
		if err := errors.Join(Compute(ctx, time.Hour), comm.WaitAll(sum)); err != nil || slices.Min(x) != 3 || slices.Max(x) != 3 {
			return fmt.Errorf("the sum is %d: %w", x[0], err)
		}
		if took := Now(ctx).Sub(start); took != time.Hour {
			return fmt.Errorf("it took %v", took)
		}
		return nil
	})
	checkTimes(t, outcome, time.Hour, time.Hour, time.Hour)
}

func TestPollingLetsTimePass(t *testing.T) {
	outcome := run(t, cluster, Job{Ranks: 2}, func(ctx context.Context, c *comm.Comm) error {
		if c.Rank() == 0 {
			<-comm.Issend(ctx, c, []byte{}, 1, 0).Done()
			return nil
		}
		for {
			if _, waiting, err := comm.Iprobe(c, 0, 0); waiting || err != nil {
				_, received := comm.Recv(ctx, c, []byte{}, 0, 0)
				return errors.Join(err, received)
			}
		}
	})
	checkTimes(t, outcome, 22*pollTime, 22*pollTime)
}

func TestTheSeedFixesTheInterleaving(t *testing.T) {
	race := func(seed uint64) (order string, trace []byte) {
		var timeline bytes.Buffer
		run(t, cluster, Job{Ranks: 6, Seed: seed, Trace: &timeline}, func(ctx context.Context, c *comm.Comm) error {
			err := errors.Join(Compute(ctx, time.Millisecond), comm.SendValue(ctx, c, c.Rank(), 0, 0))
			for i := 0; i < c.Size() && c.Rank() == 0 && err == nil; i++ {
				var from int
				from, _, err = comm.RecvValue[int](ctx, c, comm.AnySource, 0)
				order += fmt.Sprint(from)
			}
			return err
		})
		return order, timeline.Bytes()
	}
	orders := map[string]bool{}
	for seed := range uint64(10) {
		order, trace := race(seed)
		if again, retrace := race(seed); again != order || !bytes.Equal(trace, retrace) {
			t.Errorf("seed %d gives %s and then %s:\n%s\n%s", seed, order, again, trace, retrace)
		}
		if orders[order] = true; bytes.Count(trace, []byte(`"Compute"`)) != 6 || !bytes.Contains(trace, []byte(`"ts":0,"dur":1000,`)) {
			t.Fatalf("the trace lacks the computing:\n%s", trace)
		}
	}
	if len(orders) < 5 {
		t.Errorf("ten seeds give only %v", orders)
	}
}

func TestDeadlockSaysWhoAwaitsWhom(t *testing.T) {
	outcome, err := Run(t.Context(), cluster, Job{Ranks: 5}, func(ctx context.Context, c *comm.Comm) error {
		reversed, err := c.Split(ctx, 0, -c.Rank())
		if err != nil {
			return err
		}
		reversed.SetName("reversed")
		_ = Compute(ctx, time.Duration(c.Rank())*time.Second)
		switch c.Rank() {
		case 0:
			return comm.Send(ctx, c, make([]byte, 1<<20), 1, 7)
		case 1:
			_, err = comm.Recv(ctx, reversed, []byte{}, 4, 8)
		case 2:
			_, err = comm.Recv(ctx, c, []byte{}, comm.AnySource, comm.AnyTag)
		case 3:
			err = coll.Bcast(ctx, c, []byte{0}, 2)
		case 4:
			_, err = c.Agree(ctx, true)
		}
		return err
	})
	deadlock, ok := errors.AsType[*Deadlock](err)
	if !ok || deadlock.At.Round(time.Millisecond) != 4*time.Second || len(deadlock.Waits) != 5 {
		t.Fatalf("got %v", err)
	}
	want := `
	rank 0 awaits rank 1 in Send on "world" with tag 7
	rank 1 awaits rank 0 in Recv on "reversed" with tag 8
	rank 2 awaits any rank in Recv on "world"
	rank 3 awaits rank 2 in Bcast on "world"
	rank 4 awaits rank 0 in Agree on "world"`
	if !strings.HasSuffix(err.Error(), want) || outcome.Ranks[0].Killed || outcome.Ranks[0].Err == nil {
		t.Errorf("got %v\nwith %+v", err, outcome)
	}
}

func TestWaitsThatEndInARealRunAreNoDeadlock(t *testing.T) {
	shared, cancel := context.WithCancel(t.Context())
	defer cancel()
	for want, body := range map[error]body{
		faults.ErrMismatch: func(ctx context.Context, c *comm.Comm) error {
			return coll.Bcast(ctx, c, []byte{0}, 1-c.Rank())
		},
		faults.ErrClosed: func(ctx context.Context, c *comm.Comm) (err error) {
			if c.Rank() == 0 {
				_, err = comm.Recv(ctx, c, []byte{}, 1, 0)
			}
			return err
		},
		faults.ErrProcFailed: func(ctx context.Context, c *comm.Comm) error {
			if c.Rank() == 0 {
				panic("on purpose")
			}
			return coll.Barrier(ctx, c)
		},
		faults.ErrAborted: func(ctx context.Context, c *comm.Comm) error {
			if c.Rank() == 0 {
				c.Abort(nil)
			}
			return errors.Join(Compute(ctx, time.Second), coll.Barrier(ctx, c))
		},
		context.Canceled: func(ctx context.Context, c *comm.Comm) error {
			request := comm.Irecv(shared, c, []byte{}, 1-c.Rank(), 0)
			_ = Compute(ctx, time.Duration(c.Rank()))
			if c.Rank() == 1 {
				cancel()
			}
			_, _, err := comm.WaitAny(request)
			return err
		},
	} {
		_, err := Run(t.Context(), cluster, Job{Ranks: 2}, body)
		if _, deadlocked := errors.AsType[*Deadlock](err); deadlocked || !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestKillsComeAtTheirTimes(t *testing.T) {
	job := Job{Ranks: 5, Kills: []Kill{{1, time.Second}, {2, 0}, {3, time.Minute}, {4, time.Second}, {1, time.Hour}}}
	outcome := run(t, cluster, job, func(ctx context.Context, c *comm.Comm) error {
		switch c.Rank() {
		case 1:
			return Compute(ctx, 2*time.Hour)
		case 2:
			t.Error("a rank that is killed at the start has run")
		case 0:
			if _, err := comm.Recv(ctx, c, []byte{}, 1, 0); !errors.Is(err, faults.ErrProcFailed) {
				t.Errorf("a receive from a killed rank returned %v", err)
			}
		case 3:
			return Compute(ctx, time.Millisecond)
		}
		return nil
	})
	const latency = 20 * time.Microsecond
	checkTimes(t, outcome, time.Second+latency, time.Second, 0, time.Millisecond, 0)
	for rank, got := range outcome.Ranks {
		if want := rank == 1 || rank == 2; got.Killed != want || errors.Is(got.Err, faults.ErrProcFailed) != want {
			t.Errorf("rank %d: %+v", rank, got)
		}
	}
}

func TestAKilledRankLosesOnlyItsLastMessages(t *testing.T) {
	counts := map[int]bool{}
	for seed := range uint64(20) {
		run(t, cluster, Job{Ranks: 2, Seed: seed, Kills: []Kill{{0, time.Microsecond}}}, func(ctx context.Context, c *comm.Comm) error {
			if c.Rank() == 0 {
				return errors.Join(comm.SendValue(ctx, c, 0, 1, 0), comm.SendValue(ctx, c, 1, 1, 0), Compute(ctx, time.Second))
			}
			for i := 0; ; i++ {
				if got, _, err := comm.RecvValue[int](ctx, c, 0, 0); errors.Is(err, faults.ErrProcFailed) {
					counts[i] = true
					return nil
				} else if err != nil || got != i {
					return fmt.Errorf("message %d is %d: %w", i, got, err)
				}
			}
		})
	}
	if !reflect.DeepEqual(counts, map[int]bool{0: true, 1: true, 2: true}) {
		t.Errorf("the numbers of messages that came are %v", counts)
	}
}

func TestCancellingStopsTheRun(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := Run(ctx, cluster, Job{Ranks: 4}, func(_ context.Context, c *comm.Comm) (err error) {
		for i := 0; err == nil; i++ {
			if err = coll.Barrier(t.Context(), c); i == 10 {
				cancel()
			}
		}
		return err
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestGoroutinesOfABody(t *testing.T) {
	barriers := func(goroutines int) error {
		_, err := Run(t.Context(), cluster, Job{Ranks: 3}, func(ctx context.Context, c *comm.Comm) error {
			var all sync.WaitGroup
			failures := make([]error, goroutines)
			for i := range failures {
				all.Go(func() { failures[i] = coll.Barrier(ctx, c, coll.Key(i)) })
			}
			all.Wait()
			return errors.Join(failures...)
		})
		return err
	}
	if err := barriers(1); err != nil {
		t.Errorf("a goroutine that stands in for its body: %v", err)
	}
	for range 20 { // whether they overlap is up to Go, but the run has to end
		err := barriers(4)
		if _, deadlocked := errors.AsType[*Deadlock](err); err != nil && !deadlocked && !strings.Contains(err.Error(), "several goroutines") {
			t.Errorf("several goroutines: %v", err)
		}
	}
}

func TestRunRefusals(t *testing.T) {
	idle := func(context.Context, *comm.Comm) error { return nil }
	slow := Platform{Hosts: 1, Link: cluster.Link}
	for want, c := range map[string]struct {
		platform Platform
		job      Job
		body     body
	}{
		"hosts, not 0":     {Platform{}, Job{Ranks: 1}, idle},
		"ranks, not 0":     {cluster, Job{}, idle},
		"don't fit":        {slow, Job{Ranks: 2}, idle},
		"kill rank 2 of 2": {cluster, Job{Ranks: 2, Kills: []Kill{{2, 0}}}, idle},
		"at -1ns":          {cluster, Job{Ranks: 2, Kills: []Kill{{0, -1}}}, idle},
		"nil":              {cluster, Job{Ranks: 1}, nil},
		"for -1ns":         {cluster, Job{Ranks: 1}, func(ctx context.Context, _ *comm.Comm) error { return Compute(ctx, -1) }},
		"NaN":              {cluster, Job{Ranks: 1}, func(ctx context.Context, _ *comm.Comm) error { return ComputeFlops(ctx, math.NaN()) }},
		"no speed":         {slow, Job{Ranks: 1}, func(ctx context.Context, _ *comm.Comm) error { return ComputeFlops(ctx, 1) }},
	} {
		if _, err := Run(t.Context(), c.platform, c.job, c.body); !errors.Is(err, faults.ErrArgument) || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}
