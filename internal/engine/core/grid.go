package core

import (
	"context"

	"github.com/troupe/troupe/internal/engine/collective"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
)

// DupForGrid is Dup for members that must all have one digest of their arguments. invalid is what is wrong with this rank's.
func (c *Comm) DupForGrid(ctx context.Context, digest uint32, invalid error) (*Comm, error) {
	d := collective.Internal(sched.Barrier, wire.ForGrid)
	d.Digest, d.Invalid = digest, invalid
	return c.dup(ctx, d)
}

// SplitForGrid is likewise for Split. The ranks keep their order.
func (c *Comm) SplitForGrid(ctx context.Context, color int, digest uint32, invalid error) (*Comm, error) {
	d := splitting(wire.ForSubgrid, invalid)
	d.Digest = digest
	return c.split(ctx, d, color, 0)
}
