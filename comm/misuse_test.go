package comm_test

import (
	"context"
	"testing"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

func TestANilContextFailsItsRankAlone(t *testing.T) {
	for name, call := range map[string]worldtest.Body{
		"Send":     func(ctx context.Context, c *comm.Comm) error { return comm.Send[int](ctx, c, nil, 1, 0) },
		"Irecv":    func(ctx context.Context, c *comm.Comm) error { return comm.WaitAll(comm.Irecv[int](ctx, c, nil, 1, 0)) },
		"Barrier":  func(ctx context.Context, c *comm.Comm) error { return coll.Barrier(ctx, c) },
		"Ibarrier": func(ctx context.Context, c *comm.Comm) error { return comm.WaitAll(coll.Ibarrier(ctx, c)) },
		"Dup":      func(ctx context.Context, c *comm.Comm) error { return worldtest.Second(c.Dup(ctx)) },
		"Agree":    func(ctx context.Context, c *comm.Comm) error { return worldtest.Second(c.Agree(ctx, true)) },
		"Close":    func(ctx context.Context, c *comm.Comm) error { return c.Close(ctx) },
		"Shrink":   func(ctx context.Context, c *comm.Comm) error { return worldtest.Second(c.Shrink(ctx)) },
	} {
		t.Run(name, func(t *testing.T) {
			var none context.Context
			err := worldtest.Inproc.Try(t, 2, func(ctx context.Context, c *comm.Comm) error {
				if c.Rank() == 0 {
					return call(none, c)
				}
				worldtest.Is(t, worldtest.Second(comm.Recv[int](ctx, c, nil, 0, 0)), faults.ErrProcFailed)
				return nil
			})
			worldtest.Is(t, err, faults.ErrProcFailed, "panic")
		})
	}
}
