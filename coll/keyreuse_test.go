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

// keyedStep runs an allreduce or a broadcast whose data stands for the step, and checks a nil result.
func keyedStep(ctx context.Context, t *testing.T, c *comm.Comm, broadcast bool, step int, opts ...coll.Option) (err error) {
	data, want := worldtest.Filled(2, step+c.Rank()), step
	if broadcast {
		err = coll.Bcast(ctx, c, data, 0, opts...)
	} else {
		want = total(c.Size(), step)
		err = coll.Allreduce(ctx, c, data, data, coll.Sum, opts...)
	}
	if err == nil && !worldtest.All(data, want) {
		t.Errorf("rank %d, step %d: got %v, want %d", c.Rank(), step, data, want)
	}
	return err
}

func TestALoopOnOneKeyGetsEachStepsOwnResult(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		path.Run(t, 4, func(ctx context.Context, c *comm.Comm) error {
			for _, broadcast := range []bool{false, true} {
				if c.Rank() == 2 {
					time.Sleep(10 * time.Millisecond) // the root runs ahead
				}
				for step := range 100 {
					if err := keyedStep(ctx, t, c, broadcast, step, coll.Key("loss")); err != nil {
						return err
					}
				}
			}
			sums := []int{1, 2, 3}
			var requests []*comm.Request
			for i := range sums {
				requests = append(requests, coll.Iallreduce(ctx, c, sums[i:i+1], sums[i:i+1], coll.Sum, coll.Key("loss")))
			}
			err := comm.WaitAll(requests...)
			worldtest.Equal(t, "outstanding uses", sums, []int{4, 8, 12})
			return err
		})
	})
}

// loopAtRandom loops over a few keys, with failures and delays, while new keys make the ranks forget old ones.
func loopAtRandom(t *testing.T, ranks []*comm.Comm, seed uint64, longestDelay time.Duration) {
	worldtest.Together(t, ranks, func(ctx context.Context, c *comm.Comm) error {
		var loops sync.WaitGroup
		for key := range 4 {
			loops.Go(func() {
				random := rand.New(rand.NewPCG(seed, uint64(key*len(ranks)+c.Rank())))
				for step := range 150 {
					lifetime, algorithm := time.Hour, "auto"
					switch random.IntN(60) {
					case 0:
						lifetime = time.Duration(random.IntN(2) * random.IntN(300_000))
					case 1:
						algorithm = "unknown"
					case 2:
						time.Sleep(time.Duration(random.Int64N(int64(longestDelay))))
					}
					brief, cancel := context.WithTimeout(ctx, lifetime)
					err := keyedStep(brief, t, c, (key+step/7)%2 == 0, step, coll.Key(key), coll.Algorithm(algorithm))
					cancel()
					if err != nil && !errors.Is(err, faults.ErrAborted) && algorithm == "auto" && lifetime == time.Hour {
						t.Errorf("seed %d, key %d, step %d: %v", seed, key, step, err)
					}
					for fresh := range 3 {
						err := keyedStep(ctx, t, c, true, step, coll.Key(1000*(step+1)+10*key+fresh))
						if err != nil && !errors.Is(err, faults.ErrAborted) {
							t.Errorf("seed %d, a new key: %v", seed, err)
						}
					}
				}
			})
		}
		loops.Wait()
		return coll.Barrier(ctx, c)
	})
}

func TestEveryNilResultIsItsOwnUses(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		ranks := path.New(t, 3)
		loopAtRandom(t, ranks, 0, time.Millisecond)
		worldtest.Together(t, ranks, func(ctx context.Context, c *comm.Comm) error { return keyedStep(ctx, t, c, false, 7, coll.Key(0)) })
	})
	for seed := range uint64(worldtest.Load(6, 1)) {
		synctest.Test(t, func(t *testing.T) {
			loopAtRandom(t, worldtest.Inproc.New(t, 3, comm.WithVar("key_expiry", "100ms")), seed, 190*time.Millisecond)
		})
	}
}

func TestMemoryStaysBoundedWhenEveryKeyIsNew(t *testing.T) {
	ranks := worldtest.Inproc.New(t, 3)
	run := func(first, count int) int {
		worldtest.Together(t, ranks, func(ctx context.Context, c *comm.Comm) error {
			for key := first; key < first+count; key++ {
				if err := errors.Join(keyedStep(ctx, t, c, false, key, coll.Key(key)), keyedStep(ctx, t, c, false, key, coll.Key("old"))); err != nil {
					return err
				}
			}
			return nil
		})
		return worldtest.Heap()
	}
	if before, after := run(0, 3000), run(3000, worldtest.Load(20_000, 2000)); after-before > 1<<20 {
		t.Errorf("memory has grown by %d bytes", after-before)
	}
}

func TestAUseThatARankNeverCallsGivesNoLaterUseItsData(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, ranks := worldtest.Context(t), worldtest.Inproc.New(t, 2, comm.WithVar("key_expiry", "1s"))
		step := func(rank, step int) error { return keyedStep(ctx, t, ranks[rank], true, step, coll.Key("k")) }
		worldtest.Is(t, step(0, 0), nil)
		time.Sleep(5 * time.Second)
		for _, later := range []int{1, 2} {
			worldtest.Is(t, step(0, later), nil)
			worldtest.Is(t, step(1, later), faults.ErrAborted, "can't be paired")
		}
		time.Sleep(2 * time.Second)
		worldtest.Is(t, errors.Join(step(0, 3), step(1, 3)), nil)
	})
}

func TestPendingNamesTheRankThatHasNotCalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, ranks := worldtest.Context(t), worldtest.Inproc.New(t, 8)
		var requests []*comm.Request
		for _, c := range ranks[:7] {
			requests = append(requests, coll.Iallreduce(ctx, c, []int{0}, []int{1}, coll.Sum, coll.Key("k"), coll.Algorithm("tree")))
		}
		time.Sleep(time.Second)
		for _, c := range ranks[:7] {
			worldtest.Equal(t, "awaited", c.Pending()[0].Awaits, []int{7})
		}
		last := coll.Iallreduce(ctx, ranks[7], []int{0}, []int{1}, coll.Sum, coll.Key("k"), coll.Algorithm("tree"))
		worldtest.Is(t, comm.WaitAll(append(requests, last)...), nil)
	})
}
