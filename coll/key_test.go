package coll_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

const burstRanks, burstKeys = 4, 1000

// burst runs many keyed allreduces at once, in another order on each rank, and cancels a tenth at random.
func burst(t *testing.T, ranks []*comm.Comm, first int, blocking bool) {
	worldtest.Together(t, ranks, func(ctx context.Context, c *comm.Comm) error {
		random := rand.New(rand.NewPCG(uint64(first), uint64(c.Rank())))
		var calls sync.WaitGroup
		var waits []func()
		for _, i := range random.Perm(burstKeys) {
			key, lifetime := first+i, time.Hour
			if i%10 == 0 && i/10%burstRanks == c.Rank() {
				lifetime = time.Duration(random.IntN(3) * random.IntN(5_000_000))
			}
			ctx, cancel := context.WithTimeout(ctx, lifetime)
			sum := worldtest.Filled(1+i%7, key+c.Rank())
			check := func(err error) {
				switch cancel(); {
				case err == nil && worldtest.All(sum, total(burstRanks, key)):
				case i%10 == 0 && (errors.Is(err, faults.ErrAborted) || errors.Is(err, context.DeadlineExceeded)):
				default:
					t.Errorf("key %d gave %v and %v", key, sum, err)
				}
			}
			if blocking {
				calls.Go(func() { check(coll.Allreduce(ctx, c, sum, sum, coll.Sum, coll.Key(key))) })
			} else {
				request := coll.Iallreduce(ctx, c, sum, sum, coll.Sum, coll.Key(key))
				waits = append(waits, func() { check(comm.WaitAll(request)) })
			}
		}
		for _, wait := range waits {
			wait()
		}
		calls.Wait()
		return coll.Barrier(ctx, c)
	})
}

func TestAThousandKeysAtOnceInAnyOrderWithATenthCancelled(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) { burst(t, path.New(t, burstRanks), 0, true) })
}

func TestManyWaitersDoNotKeepTheDispatcherBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		before := worldtest.GoroutinesStarted()
		burst(t, worldtest.Inproc.New(t, burstRanks), 0, true)
		if started := worldtest.GoroutinesStarted() - before; started > 5*burstRanks*burstKeys {
			t.Errorf("%d calls have started %d goroutines", burstRanks*burstKeys, started)
		}
	})
}

func TestMemoryReturnsAfterBurstsOfKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ranks := worldtest.Inproc.New(t, burstRanks)
		before := worldtest.Heap()
		for round := range worldtest.Load(5, 2) {
			burst(t, ranks, round*burstKeys, false)
			busy := worldtest.Heap()
			time.Sleep(3 * time.Minute) // past key_expiry and the trim
			after := worldtest.Heap()
			t.Logf("%d bytes at first, %d after the burst, %d later", before, busy, after)
			if after-before > 3<<20/2 { // narrow lanes stay
				t.Errorf("after burst %d, %d bytes have not come back", round, after-before)
			}
		}
	})
}

func TestKeyedCollectivesMixWithOrderedOnes(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		path.Run(t, 2, func(ctx context.Context, c *comm.Comm) error {
			keys := []coll.Option{coll.Key("1"), coll.Key(1), coll.Key(-1), coll.Key(uint64(1<<63 | 1))}
			sums, requests := make([]int, len(keys)), make([]*comm.Request, len(keys))
			for i := range keys {
				if c.Rank() == 1 {
					i = len(keys) - 1 - i
				}
				sums[i] = i
				requests[i] = coll.Iallreduce(ctx, c, sums[i:i+1], sums[i:i+1], coll.Sum, keys[i])
				worldtest.Is(t, sumsRight(ctx, c), nil)
			}
			worldtest.Is(t, comm.WaitAll(requests...), nil)
			worldtest.Equal(t, "sums", sums, []int{0, 2, 4, 6})
			return nil
		})
	})
}

func TestAKeyThatARankNeverCallsExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, ranks := worldtest.Context(t), worldtest.Inproc.New(t, 2, comm.WithVar("key_expiry", "5s"))
		early := coll.Ibarrier(ctx, ranks[0], coll.Key("in time"))
		time.Sleep(4 * time.Second)
		worldtest.Is(t, comm.WaitAll(early, coll.Ibarrier(ctx, ranks[1], coll.Key("in time"))), nil)

		for name, call := range map[string]worldtest.Body{
			"short": summing(1, coll.Key("short")),
			"long":  summing(worldtest.Long, coll.Key("long")),
			"silent": func(ctx context.Context, c *comm.Comm) error {
				return coll.Bcast(ctx, c, []int{0}, 1, coll.Key("silent"))
			},
		} {
			began := time.Now()
			worldtest.Is(t, call(ctx, ranks[0]), faults.ErrAborted, "rank 1", "key_expiry")
			worldtest.Equal(t, name+" waited", time.Since(began).Round(time.Second), 5*time.Second)
			worldtest.Is(t, call(ctx, ranks[1]), faults.ErrAborted, "key_expiry")
		}
		worldtest.Together(t, ranks, sumsRight)
	})
}

func TestMessagesOfAbandonedKeysAreFreed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, ranks := worldtest.Context(t), worldtest.Inproc.New(t, 2, comm.WithVar("key_expiry", "1s"))
		abandon := func(first int) {
			for key := first; key < first+100; key++ {
				worldtest.Is(t, coll.Bcast(ctx, ranks[0], make([]byte, 8000), 0, coll.Key(key)), nil)
			}
			time.Sleep(3 * time.Second)
		}
		// Each time takes most of the credit, so without expiry the root would have to wait.
		for round := range 5 {
			abandon(100 * round)
		}
	})
}
