package coll_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/sched"
	"github.com/troupe/troupe/internal/worldtest"
)

// blockFor is what one rank gives another in a step. Some are empty, and in later steps some are too long for a board.
func blockFor(from, to, step int) []int64 {
	length := (from + 2*to + step) % 4 * [...]int{1, 300, worldtest.Load(30_000, 6000)}[step%3]
	return worldtest.Filled(length, 1000*step+10*from+to)
}

func blocksBy(size int, block func(rank int) []int64) (blocks [][]int64) {
	for rank := range size {
		blocks = append(blocks, block(rank))
	}
	return blocks
}

// unevenStep runs one uneven collective into dst, and returns what that must then hold.
func unevenStep(ctx context.Context, c *comm.Comm, kind sched.Kind, dst [][]int64, step int, opts ...coll.Option) (want [][]int64, err error) {
	me, root, blocks := c.Rank(), step%c.Size(), step%2 == 0
	outgoing := blocksBy(c.Size(), func(to int) []int64 { return blockFor(me, to, step) })
	want = blocksBy(c.Size(), func(from int) []int64 { return blockFor(from, 0, step) })
	switch kind {
	case sched.Gather:
		if me != root {
			want = nil
		}
		if blocks {
			return want, coll.GathervInto(ctx, c, dst, outgoing[0], root, opts...)
		}
		return want, comm.WaitAll(coll.Igatherv(ctx, c, dst, outgoing[0], root, opts...))
	case sched.Scatter:
		want = [][]int64{blockFor(root, me, step)}
		if blocks {
			return want, coll.ScattervInto(ctx, c, &dst[0], outgoing, root, opts...)
		}
		return want, comm.WaitAll(coll.Iscatterv(ctx, c, &dst[0], outgoing, root, opts...))
	case sched.Allgather:
		if blocks {
			return want, coll.AllgathervInto(ctx, c, dst, outgoing[0], opts...)
		}
		return want, comm.WaitAll(coll.Iallgatherv(ctx, c, dst, outgoing[0], opts...))
	default:
		want = blocksBy(c.Size(), func(from int) []int64 { return blockFor(from, me, step) })
		if blocks {
			return want, coll.AlltoallvInto(ctx, c, dst, outgoing, opts...)
		}
		return want, comm.WaitAll(coll.Ialltoallv(ctx, c, dst, outgoing, opts...))
	}
}

func TestUnevenBlocksAreAppendedInPlace(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		path.Run(t, 5, func(ctx context.Context, c *comm.Comm) error {
			for _, kind := range []sched.Kind{sched.Gather, sched.Scatter, sched.Allgather, sched.Alltoall} {
				for _, algorithm := range sched.Of(kind) {
					dst := blocksBy(c.Size(), func(int) []int64 { return make([]int64, 1, 400) })
					for step := range 4 {
						before := slices.Clone(dst)
						want, err := unevenStep(ctx, c, kind, dst, step, coll.Algorithm(algorithm.Name))
						if err != nil {
							return fmt.Errorf("%v by %s: %w", kind, algorithm.Name, err)
						}
						for i, block := range want {
							moved := len(block) <= cap(before[i]) && &dst[i][:1][0] != &before[i][:1][0]
							if !slices.Equal(dst[i], block) || moved {
								t.Errorf("%v by %s, step %d: block %d is wrong, or has moved (%v)", kind, algorithm.Name, step, i, moved)
							}
						}
					}
				}
			}
			return nil
		})
	})
}

func TestUnevenBuffersThatOverlapAreRefused(t *testing.T) {
	for _, size := range []int{2, 20} {
		worldtest.Inproc.Run(t, size, func(ctx context.Context, c *comm.Comm) error {
			buf, src := make([]int64, 4*size), blocksBy(size, func(int) []int64 { return []int64{int64(c.Rank())} })
			loose := blocksBy(size, func(i int) []int64 { return buf[4*i : 4*i+4] })
			worldtest.Is(t, coll.AlltoallvInto(ctx, c, loose, src), faults.ErrArgument, "buf[i:j:j]")
			cut := blocksBy(size, func(i int) []int64 { return buf[4*i : 4*i+1 : 4*i+4] })
			worldtest.Is(t, coll.AlltoallvInto(ctx, c, cut, cut), faults.ErrArgument, "src overlaps")
			worldtest.Is(t, coll.AlltoallvInto(ctx, c, cut[1:], src), faults.ErrArgument, "one for each")
			worldtest.Is(t, coll.ScattervInto(ctx, c, nil, src, 0), faults.ErrArgument, "nil")

			cut[c.Rank()][0] = int64(c.Rank())
			worldtest.Is(t, coll.AllgathervInto(ctx, c, cut, cut[c.Rank()]), nil)
			worldtest.Equal(t, "the last block", buf[4*size-4], int64(size-1))
			return nil
		})
	}
}

func TestUnevenBlocksOfSizelessElementsKeepTheirLengths(t *testing.T) {
	worldtest.Inproc.Run(t, 3, func(ctx context.Context, c *comm.Comm) error {
		dst := [][]struct{}{make([]struct{}, 9), nil, nil}
		err := coll.AllgathervInto(ctx, c, dst, make([]struct{}, 5*c.Rank()))
		worldtest.Equal(t, "the lengths", []int{len(dst[0]), len(dst[1]), len(dst[2])}, []int{0, 5, 10})
		return err
	})
}

func TestAlltoallWorksInPlace(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		path.Run(t, 3, func(ctx context.Context, c *comm.Comm) error {
			for _, algorithm := range sched.Of(sched.Alltoall) {
				for _, length := range []int{1, worldtest.Long} {
					buf := slices.Concat(blocksBy(3, func(to int) []int64 { return worldtest.Filled(length, 10*c.Rank()+to) })...)
					want := slices.Concat(blocksBy(3, func(from int) []int64 { return worldtest.Filled(length, 10*from+c.Rank()) })...)
					worldtest.Is(t, coll.Alltoall(ctx, c, buf, buf, coll.Algorithm(algorithm.Name)), nil)
					worldtest.Equal(t, algorithm.Name+" is right", slices.Equal(buf, want), true)
				}
			}
			return nil
		})
	})
}
