package comm_test

import (
	"context"
	"errors"
	"io"
	"testing"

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
