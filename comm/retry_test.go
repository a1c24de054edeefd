package comm_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

// These calls hold an agreement of their own, which must not be taken for Retry's.
func TestRetryKeepsRanksTogetherWhenOnlySomeReachACall(t *testing.T) {
	for name, call := range map[string]func(context.Context, *comm.Comm) error{
		"SwapNetmod": func(ctx context.Context, c *comm.Comm) error { return c.SwapNetmod(ctx, "tcp") },
		"SetAll":     func(ctx context.Context, c *comm.Comm) error { return c.Vars().SetAll(ctx, "segment", "8KiB") },
	} {
		t.Run(name, func(t *testing.T) {
			worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
				path.Run(t, 3, func(ctx context.Context, c *comm.Comm) error {
					c, err := comm.Retry(ctx, c, func(ctx context.Context, c *comm.Comm) error {
						if c.Rank() != 1 {
							return io.EOF
						}
						return call(ctx, c)
					})
					if err == nil {
						t.Error("Retry hides the failure")
					}
					worldtest.Equal(t, "size", c.Size(), 3)
					return coll.Barrier(ctx, c)
				})
			})
		})
	}
}

func TestAStepCannotAgreeOnItsOwnCommunicator(t *testing.T) {
	for name, call := range map[string]func(context.Context, *comm.Comm) error{
		"Agree": func(ctx context.Context, c *comm.Comm) error {
			_, err := c.Agree(ctx, true)
			return err
		},
		"Shrink": func(ctx context.Context, c *comm.Comm) error {
			_, err := c.Shrink(ctx)
			return err
		},
		"Retry": func(ctx context.Context, c *comm.Comm) error {
			_, err := comm.Retry(ctx, c, func(context.Context, *comm.Comm) error { panic("the inner step runs") })
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			worldtest.Inproc.Run(t, 3, func(ctx context.Context, c *comm.Comm) error {
				c, err := comm.Retry(ctx, c, func(ctx context.Context, c *comm.Comm) error {
					if c.Rank() == 0 {
						return io.EOF
					}
					return call(ctx, c)
				})
				var failure *faults.Error
				if c.Rank() != 0 && (!errors.Is(err, faults.ErrArgument) || !errors.As(err, &failure) || failure.Op != name) {
					t.Errorf("rank %d got %v", c.Rank(), err)
				}
				agreed, err := c.Agree(ctx, true)
				worldtest.Equal(t, "the next agreement", agreed, true)
				worldtest.Equal(t, "size", c.Size(), 3)
				return err
			})
		})
	}
}

func TestRetryOnNilIsAnError(t *testing.T) {
	_, err := comm.Retry(t.Context(), nil, func(context.Context, *comm.Comm) error { panic("the step runs") })
	if !errors.Is(err, faults.ErrArgument) {
		t.Errorf("got %v", err)
	}
}

func TestAMemberThatComesLateFindsEveryCallGivenUp(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		othersAreAhead := make(chan struct{})
		path.Run(t, 3, func(ctx context.Context, c *comm.Comm) error {
			hurried, want := worldtest.Cancelled(), context.Canceled
			if c.Rank() == 2 {
				<-othersAreAhead
				hurried, want = ctx, faults.ErrAborted
			}
			for range 3 {
				var err error
				c, err = comm.Retry(hurried, c, func(ctx context.Context, c *comm.Comm) error { return coll.Barrier(ctx, c) })
				worldtest.Is(t, err, want)
				worldtest.Is(t, worldtest.Second(c.Agree(hurried, true)), want)
				worldtest.Is(t, worldtest.Second(c.Shrink(hurried)), want)
			}
			if c.Rank() == 0 { // the late member's program has yet to get this communicator
				worldtest.Is(t, comm.SendValue(ctx, c, "early", 2, 0), nil)
				close(othersAreAhead)
			}
			if c.Rank() == 2 {
				text, _, err := comm.RecvValue[string](ctx, c, 0, 0)
				worldtest.Is(t, err, nil)
				worldtest.Equal(t, "the message", text, "early")
			}
			_, err := comm.Retry(ctx, c, func(ctx context.Context, c *comm.Comm) error { return coll.Barrier(ctx, c) })
			worldtest.Equal(t, "size", c.Size(), 3)
			return err
		})
	})
}

func TestMembersThatMakeDifferentAgreementsGetAMismatch(t *testing.T) {
	worldtest.Inproc.Run(t, 3, func(ctx context.Context, c *comm.Comm) error {
		if c.Rank() == 0 {
			worldtest.Is(t, worldtest.Second(c.Shrink(ctx)), faults.ErrMismatch)
		} else {
			worldtest.Is(t, worldtest.Second(c.Agree(ctx, true)), faults.ErrMismatch)
		}
		return worldtest.Second(c.Agree(ctx, true))
	})
}

func TestAStuckShrinkNamesTheRankThatHasNotCalledIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size, late = 30, 22 // a leaf, three levels down the tree
		ranks := worldtest.Inproc.New(t, size)
		worldtest.Together(t, ranks, func(ctx context.Context, c *comm.Comm) error {
			if c.Rank() == late {
				time.Sleep(time.Second)
				for _, other := range slices.Delete(slices.Clone(ranks), late, late+1) {
					worldtest.Equal(t, "awaited", other.Pending()[0].Awaits, []int{late})
				}
			}
			survivors, err := c.Shrink(ctx)
			return errors.Join(err, survivors.Close(ctx))
		})
	})
}

func TestThoseWhoHaveGoneOnInASuccessorAreNoQuorumForTheOldCommunicator(t *testing.T) {
	worldtest.Inproc.Run(t, 3, func(ctx context.Context, c *comm.Comm) error {
		next, err := c.Shrink(ctx)
		if err != nil {
			return err
		}
		if c.Rank() == 0 {
			worldtest.Is(t, worldtest.Second(c.Agree(ctx, true)), faults.ErrNoQuorum)
		}
		return errors.Join(c.Close(ctx), coll.Barrier(ctx, next))
	})
}
