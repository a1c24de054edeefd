package comm_test

import (
	"context"
	"io"
	"testing"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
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
