package coll_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

// sumsRight checks that the communicator still works, on the board and off it.
func sumsRight(ctx context.Context, c *comm.Comm) error {
	for _, length := range []int{1, 3000} {
		for _, algorithm := range []string{"auto", "ring"} {
			sum := worldtest.Filled(length, c.Rank()+1)
			if err := coll.Allreduce(ctx, c, sum, sum, coll.Sum, coll.Algorithm(algorithm)); err != nil {
				return fmt.Errorf("the next collective: %w", err)
			}
			if !worldtest.All(sum, c.Size()*(c.Size()+1)/2) {
				return fmt.Errorf("the next collective gave a wrong sum, starting with %d", sum[0])
			}
		}
	}
	return nil
}

func summing(length int, opts ...coll.Option) worldtest.Body {
	return func(ctx context.Context, c *comm.Comm) error {
		sum := make([]int64, length)
		return coll.Allreduce(ctx, c, sum, sum, coll.Sum, opts...)
	}
}

func broadcasting(length, root int) worldtest.Body {
	return func(ctx context.Context, c *comm.Comm) error { return coll.Bcast(ctx, c, make([]int64, length), root) }
}

func reducingWith[T any](op coll.Op[T]) worldtest.Body {
	return func(ctx context.Context, c *comm.Comm) error {
		return coll.Allreduce(ctx, c, make([]T, 4), make([]T, 4), op)
	}
}

func TestRanksThatDisagreeGetAnErrorWithBothValues(t *testing.T) {
	add := func(a, b int64) int64 { return a + b }
	for _, mistake := range []struct {
		name        string
		usual, odd  worldtest.Body // rank 2 is the odd one
		words       []string
		mayBeMissed bool // by a rank whose part is done
	}{
		{"length", summing(409_598), summing(409_600), []string{"409598", "409600"}, false},
		{"short against long", summing(0), summing(worldtest.Long), []string{" 0 ", strconv.Itoa(worldtest.Long)}, false},
		{"element", summing(4), reducingWith[float64](coll.Sum), []string{"int64", "float64"}, false},
		{"operator", summing(4), reducingWith[int64](coll.Max), []string{"Sum", "Max"}, false},
		{"operator name", reducingWith(coll.NewOp(add, coll.Named("plus"))), reducingWith(coll.NewOp(add, coll.Named("add"))), []string{"plus", "add"}, false},
		{"algorithm", summing(4), summing(4, coll.Algorithm("ring")), []string{"ring"}, false},
		{"kind", summing(4), func(ctx context.Context, c *comm.Comm) error { return coll.Barrier(ctx, c) }, []string{"allreduce", "barrier"}, false},
		{"kind, against Dup", summing(4), func(ctx context.Context, c *comm.Comm) error { return worldtest.Second(c.Dup(ctx)) }, []string{"allreduce", "Dup"}, false},
		{"blocking or not", summing(4), func(ctx context.Context, c *comm.Comm) error {
			return comm.WaitAll(coll.Iallreduce(ctx, c, make([]int64, 4), make([]int64, 4), coll.Sum))
		}, []string{"nonblocking"}, false},
		{"slices or values", summing(1), func(ctx context.Context, c *comm.Comm) error {
			return worldtest.Second(coll.AllreduceValue[int64](ctx, c, 1, coll.Sum))
		}, []string{"values"}, false},
		{"length under a key", summing(3, coll.Key("k")), summing(4, coll.Key("k")), []string{" 3 ", " 4 "}, false},
		{"root", broadcasting(1, 0), broadcasting(1, 1), []string{"root 0", "root 1"}, true},
		{"two roots", broadcasting(worldtest.Long, 0), broadcasting(worldtest.Long, 2), []string{"root 0", "root 2"}, true},
		{"no root", broadcasting(1, 2), broadcasting(1, 0), []string{"root 0", "root 2"}, false},
	} {
		t.Run(mistake.name, func(t *testing.T) {
			t.Parallel() // some wait until the ranks compare notes
			for _, pedantic := range []bool{false, true} {
				worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
					ranks := path.New(t, 3, comm.WithVar("pedantic", strconv.FormatBool(pedantic)))
					errs := worldtest.Errors(worldtest.Context(t), ranks, func(ctx context.Context, c *comm.Comm) error {
						return []worldtest.Body{mistake.usual, mistake.usual, mistake.odd}[c.Rank()](ctx, c)
					})
					err := errors.Join(errs...)
					if err == nil { // every rank's part was done, so the next collective tells
						err = errors.Join(worldtest.Errors(worldtest.Context(t), ranks, summing(1))...)
					}
					worldtest.Is(t, err, faults.ErrMismatch, mistake.words...)
					for rank, err := range errs {
						switch {
						case err == nil && mistake.mayBeMissed && !pedantic:
						case path == worldtest.Processes && errors.Is(err, faults.ErrAborted): // the reason takes another way than the refusal
						case !errors.Is(err, faults.ErrMismatch):
							t.Errorf("rank %d, pedantic %v: got %v", rank, pedantic, err)
						}
					}
					worldtest.Together(t, ranks, sumsRight)
				})
			}
		})
	}
}

func TestTheNextCollectiveWorksAfterARankLeavesOne(t *testing.T) {
	calls := map[string]func(context.Context, *comm.Comm, []int64, []int64, coll.Op[int64], ...coll.Option) error{
		"blocking": coll.Allreduce[int64],
		"scheduled": func(ctx context.Context, c *comm.Comm, dst, src []int64, op coll.Op[int64], opts ...coll.Option) error {
			return coll.Allreduce(ctx, c, dst, src, op, append([]coll.Option{coll.Algorithm("ring")}, opts...)...)
		},
		"nonblocking": func(ctx context.Context, c *comm.Comm, dst, src []int64, op coll.Op[int64], opts ...coll.Option) error {
			return comm.WaitAll(coll.Iallreduce(ctx, c, dst, src, op, append([]coll.Option{coll.Algorithm("ring")}, opts...)...))
		},
	}
	sum := coll.NewOp(func(a, b int64) int64 { return a + b }, coll.Commutative())
	panics := coll.NewOp(func(_, _ int64) int64 { panic("overflow") }, coll.Commutative())
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		ranks := path.New(t, 3)
		for name, call := range calls {
			for _, length := range []int{3000, worldtest.Long} {
				buffer := func() []int64 { return make([]int64, length) }
				for word, leave := range map[string]worldtest.Body{
					"canceled": func(_ context.Context, c *comm.Comm) error {
						return call(worldtest.Cancelled(), c, buffer(), buffer(), sum)
					},
					"dst has 0": func(ctx context.Context, c *comm.Comm) error { return call(ctx, c, nil, buffer(), sum) },
					"is nil":    func(ctx context.Context, c *comm.Comm) error { return call(ctx, c, buffer(), buffer(), nil) },
					"rnig": func(ctx context.Context, c *comm.Comm) error {
						return call(ctx, c, buffer(), buffer(), sum, coll.Algorithm("rnig"))
					},
					"overflow": func(ctx context.Context, c *comm.Comm) error { return call(ctx, c, buffer(), buffer(), panics) },
					"overlap": func(ctx context.Context, c *comm.Comm) error {
						both := make([]int64, length+1)
						return call(ctx, c, both[1:], both[:length], sum)
					},
				} {
					worldtest.Together(t, ranks, func(ctx context.Context, c *comm.Comm) error {
						if c.Rank() == 1 && word == "canceled" {
							worldtest.Is(t, leave(ctx, c), context.Canceled)
						} else if c.Rank() == 1 {
							worldtest.Is(t, leave(ctx, c), faults.ErrArgument, word)
						} else {
							worldtest.Is(t, call(ctx, c, buffer(), buffer(), sum), faults.ErrAborted, "rank ")
						}
						return sumsRight(ctx, c)
					})
					if t.Failed() {
						t.Fatalf("that was a %s call of length %d, left with %q", name, length, word)
					}
				}
			}
		}
	})
}

func TestTheSecondOfTwoOverlappingBlockingCollectivesIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, ranks := worldtest.Context(t), worldtest.Inproc.New(t, 2)
		first := make(chan error)
		go func() { first <- coll.Barrier(ctx, ranks[0]) }()
		synctest.Wait()
		worldtest.Is(t, coll.Barrier(ctx, ranks[0]), faults.ErrArgument, "Key")
		worldtest.Is(t, coll.Barrier(ctx, ranks[1]), nil)
		worldtest.Is(t, <-first, nil)
		worldtest.Is(t, coll.Barrier(ctx, ranks[1]), faults.ErrAborted)
		worldtest.Together(t, ranks, sumsRight)
	})
}

func TestCollectivesThatEveryRankRefusesLeaveNothingBehind(t *testing.T) {
	ranks := worldtest.Inproc.New(t, 2)
	refuse := func(times int) int {
		for range times {
			for _, c := range ranks {
				_, _, err := comm.Iprobe(c, 0, 0) // so that it has heard from the other
				worldtest.Is(t, err, nil)
				worldtest.Is(t, coll.Barrier(worldtest.Cancelled(), c), context.Canceled)
			}
		}
		return worldtest.Heap()
	}
	if before, after := refuse(100), refuse(5000); after-before > 256<<10 {
		t.Errorf("memory has grown by %d bytes", after-before)
	}
}
