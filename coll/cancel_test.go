package coll_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

// A trial runs a collective on blocks that hold each rank's number plus a base,
// and reports whether the result is right.
type trial func(ctx context.Context, c *comm.Comm, dst, src []int64, base int, opts ...coll.Option) (bool, error)

func blocksRise(dst []int64, size, base int) bool {
	for rank := range size {
		if block := len(dst) / size; !worldtest.All(dst[rank*block:][:block], base+rank) {
			return false
		}
	}
	return true
}

func total(ranks, base int) int { return ranks*base + ranks*(ranks-1)/2 }

var trials = []struct {
	scheduled string
	run       trial
}{
	{"ring", func(ctx context.Context, c *comm.Comm, dst, src []int64, base int, opts ...coll.Option) (bool, error) {
		err := coll.Allreduce(ctx, c, dst, src, coll.Sum, opts...)
		return worldtest.All(dst, total(c.Size(), base)), err
	}},
	{"rabenseifner", func(ctx context.Context, c *comm.Comm, dst, src []int64, base int, opts ...coll.Option) (bool, error) {
		copy(dst, src)
		err := coll.Allreduce(ctx, c, dst, dst, coll.Sum, opts...)
		return worldtest.All(dst, total(c.Size(), base)), err
	}},
	{"recursive-doubling", func(ctx context.Context, c *comm.Comm, dst, src []int64, base int, opts ...coll.Option) (bool, error) {
		err := comm.WaitAll(coll.Iallreduce(ctx, c, dst, src, coll.Sum, opts...))
		return worldtest.All(dst, total(c.Size(), base)), err
	}},
	{"binomial", func(ctx context.Context, c *comm.Comm, dst, src []int64, base int, opts ...coll.Option) (bool, error) {
		copy(dst, src)
		err := coll.Bcast(ctx, c, dst, 1, opts...)
		return worldtest.All(dst, base+1), err
	}},
	{"binomial", func(ctx context.Context, c *comm.Comm, dst, src []int64, base int, opts ...coll.Option) (bool, error) {
		err := coll.Reduce(ctx, c, dst, src, coll.Sum, 0, opts...)
		return c.Rank() != 0 || worldtest.All(dst, total(c.Size(), base)), err
	}},
	{"pairwise", func(ctx context.Context, c *comm.Comm, dst, src []int64, base int, opts ...coll.Option) (bool, error) {
		err := coll.Alltoall(ctx, c, dst, src, opts...)
		return blocksRise(dst, c.Size(), base), err
	}},
	{"bruck", func(ctx context.Context, c *comm.Comm, dst, src []int64, base int, opts ...coll.Option) (bool, error) {
		err := coll.Allgather(ctx, c, dst, src[:len(src)/c.Size()], opts...)
		return blocksRise(dst, c.Size(), base), err
	}},
	{"recursive-doubling", func(ctx context.Context, c *comm.Comm, dst, src []int64, base int, opts ...coll.Option) (bool, error) {
		err := coll.Scan(ctx, c, dst, src, coll.Sum, opts...)
		return worldtest.All(dst, total(c.Rank()+1, base)), err
	}},
}

// The ranks don't wait for each other between rounds, and wipe their buffers as
// soon as they have them back. So a late reader gets a wrong result, and the
// race detector sees a late writer.
func TestCollectivesCancelledAtRandomGiveRightAnswersOrErrors(t *testing.T) {
	const ranks = 3
	rounds := worldtest.Load(300, 120)
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		path.Run(t, ranks, func(ctx context.Context, c *comm.Comm) error {
			shared, own := rand.New(rand.NewPCG(3, 0)), rand.New(rand.NewPCG(4, uint64(c.Rank())))
			for round := range rounds {
				chosen, length := trials[shared.IntN(len(trials))], ranks*[]int{1, 200, 3000, 12_000}[shared.IntN(4)]
				algorithm := []string{"auto", chosen.scheduled}[shared.IntN(2)]
				lifetime, doomed := time.Hour, shared.IntN(4) > 0
				if doomed && own.IntN(2) == 0 {
					lifetime = time.Duration(own.IntN(500_000))
				}
				dst, src := make([]int64, length), worldtest.Filled(length, round+c.Rank())
				brief, cancel := context.WithTimeout(ctx, lifetime)
				right, err := chosen.run(brief, c, dst, src, round, coll.Algorithm(algorithm))
				cancel()
				switch {
				case !worldtest.All(src, round+c.Rank()):
					return fmt.Errorf("round %d wrote to src", round)
				case err == nil && !right:
					return fmt.Errorf("round %d gave a wrong result", round)
				case err != nil && (!doomed || ctx.Err() != nil || !errors.Is(err, faults.ErrAborted) && !errors.Is(err, context.DeadlineExceeded)):
					return fmt.Errorf("round %d: %w", round, err)
				}
				clear(dst)
				clear(src)
			}
			return sumsRight(ctx, c)
		}, comm.WithVar("direct_chunk", "4KiB"), comm.WithVar("segment", "32KiB"), comm.WithVar("copy_chunk", "4KiB"))
	})
}

func TestADeathInMidCollectiveBlocksNoSurvivor(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		random := rand.New(rand.NewPCG(5, 5))
		for _, chosen := range trials {
			ranks, length := path.New(t, 4), 4*[]int{1, 3000}[random.IntN(2)]
			algorithm, victim := []string{"auto", chosen.scheduled}[random.IntN(2)], ranks[random.IntN(4)]
			time.AfterFunc(time.Duration(random.IntN(3_000_000)), func() { worldtest.Kill(victim) })
			worldtest.Together(t, ranks, func(ctx context.Context, c *comm.Comm) error {
				for round := 0; ; round++ {
					right, err := chosen.run(ctx, c, make([]int64, length), worldtest.Filled(length, round+c.Rank()), round, coll.Algorithm(algorithm))
					if err == nil && !right {
						return fmt.Errorf("round %d gave a wrong result", round)
					}
					if err = errors.Join(err, coll.Barrier(ctx, c)); err == nil {
						continue
					}
					if !errors.Is(err, faults.ErrProcFailed) && !errors.Is(err, faults.ErrRevoked) && !errors.Is(err, faults.ErrAborted) {
						return err
					}
					if c == victim {
						return nil
					}
					c.Revoke() // the others may have gone on to the next round
					survivors, err := c.Shrink(ctx)
					if err != nil {
						return err
					}
					worldtest.Equal(t, "survivors", survivors.Size(), 3)
					return errors.Join(sumsRight(ctx, survivors), survivors.Close(ctx))
				}
			})
		}
	})
}
