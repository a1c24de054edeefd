package comm_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/worldtest"
)

func TestBlockingCallsAllocateNothing(t *testing.T) {
	const runs = 100
	for _, path := range []worldtest.Path{worldtest.Inproc, worldtest.Processes} {
		for _, length := range []int{1, worldtest.Long} {
			data := [][]int64{make([]int64, length), make([]int64, length)}
			for name, call := range map[string]worldtest.Body{
				"Send and Recv": func(ctx context.Context, c *comm.Comm) error {
					if c.Rank() == 0 {
						return cmp.Or(comm.Send(ctx, c, data[0], 1, 0), worldtest.Second(comm.Recv(ctx, c, data[0], 1, 0)))
					}
					return cmp.Or(worldtest.Second(comm.Recv(ctx, c, data[1], 0, 0)), comm.Send(ctx, c, data[1], 0, 0))
				},
				"Allreduce": func(ctx context.Context, c *comm.Comm) error {
					return coll.Allreduce(ctx, c, data[c.Rank()], data[c.Rank()], coll.Sum)
				},
				"Allreduce by ring": func(ctx context.Context, c *comm.Comm) error {
					return coll.Allreduce(ctx, c, data[c.Rank()], data[c.Rank()], coll.Sum, coll.Algorithm("ring"))
				},
			} {
				measured := make(chan struct{})
				path.Run(t, 2, func(ctx context.Context, c *comm.Comm) (err error) {
					once := func() { err = cmp.Or(err, call(ctx, c)) }
					for range runs + c.Rank()*(runs+1) { // AllocsPerRun adds a run
						once()
					}
					if c.Rank() == 0 {
						worldtest.Equal(t, fmt.Sprintf("allocations in %s of %d on %s", name, length, path), testing.AllocsPerRun(runs, once), 0)
						close(measured)
					}
					if err == nil {
						<-measured // leaving allocates, and the count is of the whole process
					}
					return err
				})
			}
		}
	}
}

func TestTenThousandRanksTakeUnder64KiBEach(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow under the race detector, whose stacks are larger too")
	}
	const ranks = 10_000
	before, held := worldtest.Memory(), 0
	var summed, measured sync.WaitGroup
	summed.Add(ranks)
	measured.Go(func() {
		summed.Wait()
		held = worldtest.Memory() - before
	})
	err := comm.Run(t.Context(), ranks, func(ctx context.Context, c *comm.Comm) error {
		sum := []int{c.Rank()}
		err := coll.Allreduce(ctx, c, sum, sum, coll.Sum)
		summed.Done()
		measured.Wait()
		worldtest.Equal(t, "sum", sum[0], ranks*(ranks-1)/2)
		return err
	})
	worldtest.Is(t, err, nil)
	if t.Logf("%d bytes a rank", held/ranks); held/ranks > 64<<10 {
		t.Fail()
	}
}

func TestBusyRanksTakeTurnsOnFewerThreads(t *testing.T) {
	for _, threads := range []int{1, 2} {
		t.Run(fmt.Sprint("threads=", threads), func(t *testing.T) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(threads))
			takeTurns(t)
		})
	}
}

func takeTurns(t *testing.T) {
	const size, rounds = 5, 50
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		path.Run(t, size, func(ctx context.Context, c *comm.Comm) error {
			for round := range rounds {
				got := []int{0}
				_, err := comm.Sendrecv(ctx, c, got, (c.Rank()+1)%size, 0, []int{round}, (c.Rank()+size-1)%size, 0)
				if err = cmp.Or(err, coll.Allreduce(ctx, c, got, got, coll.Sum)); err != nil {
					return err
				}
				worldtest.Equal(t, "sum", got[0], size*round)
			}
			return nil
		})
	})
}

// Every timer and every run of a mailbox by the dispatcher starts a goroutine. BenchmarkIdle has the CPU time.
func TestAnIdleWorldStartsNoGoroutines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		worldtest.Together(t, worldtest.Inproc.New(t, 8, comm.WithVar("slow_call", "0")), func(ctx context.Context, c *comm.Comm) error {
			comm.Irecv[int](context.Background(), c, nil, comm.AnySource, 0)
			return coll.Alltoall(ctx, c, make([]int, 8), make([]int, 8), coll.Algorithm("linear"))
		})
		time.Sleep(time.Second)
		before := worldtest.GoroutinesStarted()
		time.Sleep(50 * time.Second)
		if started := worldtest.GoroutinesStarted() - before; started > 100 {
			t.Errorf("%d goroutines were started in 50 s", started)
		}
	})
}

// Thousands of ranks can each hold their mailbox while they queue for one lock, and their timers must not starve that queue.
func TestAMailboxHeldForLongStartsNoGoroutinesAndIsStillHandedOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const held = 10 * time.Second
		slow := coll.NewOp(func(a, b int) int {
			before := worldtest.GoroutinesStarted()
			time.Sleep(held)
			if started := worldtest.GoroutinesStarted() - before; started > 100 {
				t.Errorf("%d goroutines were started in %v", started, held)
			}
			return a + b
		})
		worldtest.Inproc.Run(t, 2, func(ctx context.Context, c *comm.Comm) error {
			data := []int{1}
			if c.Rank() == 0 {
				received := comm.Irecv(ctx, c, make([]int, 1), 1, 0)
				worldtest.Is(t, worldtest.Second(comm.Recv[int](ctx, c, nil, 1, 1)), nil)
				synctest.Wait() // rank 1's part is here, so this goroutine will run the operator
				worldtest.Is(t, coll.Reduce(ctx, c, data, data, slow, 0, coll.Algorithm("binomial")), nil)
				time.Sleep(time.Minute)
				return worldtest.Second(received.Wait())
			}
			time.Sleep(time.Second) // rank 0 waits, which starts its timer
			worldtest.Is(t, coll.Reduce(ctx, c, nil, data, slow, 0, coll.Algorithm("binomial")), nil)
			worldtest.Is(t, comm.Send[int](ctx, c, nil, 0, 1), nil)
			time.Sleep(2 * held)
			began := time.Now()
			err := comm.Ssend(ctx, c, data, 0, 0)
			worldtest.Equal(t, "wait for a rank that computes", time.Since(began), 0)
			return err
		})
	})
}

func TestWaitingCallsOfManyAgesAreNotEachPatrolledAlone(t *testing.T) {
	const calls = 2000
	synctest.Test(t, func(t *testing.T) {
		ranks := worldtest.Inproc.New(t, 2, comm.WithVar("slow_call", "5s"))
		for tag := range calls {
			comm.Irecv[int](context.Background(), ranks[0], nil, 1, tag)
			time.Sleep(time.Millisecond)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		time.Sleep(10 * time.Second)
		runtime.ReadMemStats(&after)
		if each := (after.Mallocs - before.Mallocs) / calls; each > 100 {
			t.Errorf("a call that only waits costs %d allocations", each)
		}
	})
}

// BenchmarkMatch sends and receives one message while others wait unreceived. Its tag is drawn
// at random, or the queue would settle in the order of the receives. Many tags miss the cache.
func BenchmarkMatch(b *testing.B) {
	for _, load := range [][2]int{{100, 100}, {100_000, 100}, {100_000, 100_000}} {
		waiting, tags := load[0], load[1]
		b.Run(fmt.Sprintf("waiting=%d/tags=%d", waiting, tags), func(b *testing.B) {
			ctx, ranks, data := b.Context(), worldtest.Inproc.New(b, 2, comm.WithVar("credit", "64MiB")), make([]int, 1)
			for tag := range waiting {
				worldtest.Is(b, comm.Send(ctx, ranks[0], data, 1, tag), nil)
			}
			worldtest.Is(b, worldtest.Second(comm.Probe(ctx, ranks[1], 0, waiting-1)), nil)
			for random := rand.New(rand.NewPCG(1, 1)); b.Loop(); {
				tag := random.IntN(tags)
				if err := cmp.Or(comm.Send(ctx, ranks[0], data, 1, tag), worldtest.Second(comm.Recv(ctx, ranks[1], data, 0, tag))); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkCrowd has five ranks compete for fewer threads. Without collapse, spinning costs little over not spinning.
func BenchmarkCrowd(b *testing.B) {
	for _, threads := range []int{1, 2} {
		for _, spin := range []string{"0", "100us"} {
			b.Run(fmt.Sprintf("threads=%d/spin=%s", threads, spin), func(b *testing.B) {
				defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(threads))
				worldtest.Inproc.Run(b, 5, func(ctx context.Context, c *comm.Comm) (err error) {
					sum := []int{0}
					for i := 0; i < b.N && err == nil; i++ {
						err = coll.Allreduce(ctx, c, sum, sum, coll.Sum)
					}
					return err
				}, comm.WithVar("spin", spin))
			})
		}
	}
}
