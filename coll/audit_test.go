package coll_test

import (
	"context"
	"errors"
	"testing"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

// In these neither of two ranks reads anything of the other's.
var unreadMismatches = map[string]func(context.Context, *comm.Comm, ...coll.Option) error{
	"two roots": func(ctx context.Context, c *comm.Comm, opts ...coll.Option) error {
		return coll.Bcast(ctx, c, []int{1}, c.Rank(), opts...)
	},
	"no root": func(ctx context.Context, c *comm.Comm, opts ...coll.Option) error {
		return coll.Reduce(ctx, c, nil, []int{1}, coll.Sum, 1-c.Rank(), opts...)
	},
	"two kinds": func(ctx context.Context, c *comm.Comm, opts ...coll.Option) error {
		if c.Rank() == 0 {
			return coll.Bcast(ctx, c, []int{1}, 0, opts...)
		}
		return coll.Reduce(ctx, c, nil, []int{1}, coll.Sum, 0, opts...)
	},
}

func TestAMismatchThatNobodyReadsComesToLightAtTheNextBarrier(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		ranks := path.New(t, 2)
		for name, mistake := range unreadMismatches {
			for _, key := range []coll.Option{{}, coll.Key("k")} {
				for _, callsBetween := range []int{0, 40} {
					errs := worldtest.Errors(worldtest.Context(t), ranks, func(ctx context.Context, c *comm.Comm) error {
						err := mistake(ctx, c, key)
						for range callsBetween {
							worldtest.Is(t, coll.Bcast(ctx, c, []int{1}, 0, key), nil)
						}
						return errors.Join(err, coll.Barrier(ctx, c))
					})
					if err := errors.Join(errs...); !errors.Is(err, faults.ErrMismatch) {
						t.Errorf("%s, %v, %d calls later: got %v", name, key, callsBetween, err)
					}
					worldtest.Together(t, ranks, sumsRight)
				}
			}
		}
	})
}

func TestAMismatchThatNobodyReadsComesToLightAtTheEnd(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		for name, mistake := range unreadMismatches {
			for _, key := range []coll.Option{{}, coll.Key("k")} {
				for _, derived := range []bool{false, true} {
					err := path.Try(t, 2, func(ctx context.Context, c *comm.Comm) error {
						if !derived {
							return mistake(ctx, c, key)
						}
						dup, err := c.Dup(ctx)
						if err != nil {
							return err
						}
						return errors.Join(mistake(ctx, dup, key), dup.Close(ctx))
					})
					// A rank that sends to one that has already finished gets ErrClosed.
					if !errors.Is(err, faults.ErrMismatch) && !errors.Is(err, faults.ErrClosed) {
						t.Errorf("%s, %v, derived %v: got %v", name, key, derived, err)
					}
				}
			}
		}
	})
}

func TestACallThatFailsOnOneRankRaisesNoAlarmAndHidesNone(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		ranks := path.New(t, 2)
		refuse := func(ctx context.Context, c *comm.Comm) {
			if err := coll.Bcast(ctx, c, []int{1}, -c.Rank()); c.Rank() == 1 {
				worldtest.Is(t, err, faults.ErrArgument)
			}
		}
		worldtest.Together(t, ranks, func(ctx context.Context, c *comm.Comm) error {
			refuse(ctx, c)
			return sumsRight(ctx, c)
		})
		errs := worldtest.Errors(worldtest.Context(t), ranks, func(ctx context.Context, c *comm.Comm) error {
			refuse(ctx, c)
			return errors.Join(unreadMismatches["two roots"](ctx, c), coll.Barrier(ctx, c))
		})
		worldtest.Is(t, errors.Join(errs...), faults.ErrMismatch, "root 0", "root 1")
		worldtest.Together(t, ranks, func(ctx context.Context, c *comm.Comm) error {
			refuse(ctx, c) // nor may Close find fault with it
			return nil
		})
	})
}
