// Package grid arranges a communicator's ranks in a Cartesian grid, and fills the
// ghost cells around each rank's block of an array from its neighbours.
//
// Ranks and cells are both in row-major order: the last dimension varies fastest.
// Any goroutine may use a [Grid], which takes no lock.
package grid

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/collective"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/sched"
)

// Grid is one rank's handle on a grid of ranks, which has a communicator of its own.
type Grid struct {
	comm   *comm.Comm
	layout sched.Grid
	// blocks has those of the latest halos, newest first. The list is replaced, and never changed.
	blocks atomic.Pointer[[]*block]
}

// New arranges c's ranks, which keep their numbers. It is collective, and all must pass the same.
//
// dims has the ranks along each dimension, and its product is c's size. New chooses those that are 0,
// as near to each other as it can, and the greatest first. periodic says which dimensions wrap around, or is nil if none does.
func New(ctx context.Context, c *comm.Comm, dims []int, periodic []bool) (*Grid, error) {
	parent := (*core.Comm)(c)
	return core.Do(ctx, parent, "NewGrid", func() (*Grid, error) {
		layout, invalid := arrange(c.Size(), dims, periodic)
		var digest uint32
		for _, ranks := range layout.Dims {
			digest = collective.Digest(digest, ranks)
		}
		child, err := parent.DupForGrid(ctx, digestFlags(digest, layout.Periodic), invalid)
		if err != nil {
			return nil, err
		}
		return &Grid{comm: (*comm.Comm)(child), layout: layout}, nil
	})
}

// Comm returns the grid's communicator, for messages and collectives among its ranks. It is nil for a nil grid.
func (g *Grid) Comm() *comm.Comm {
	if g == nil {
		return nil
	}
	return g.comm
}

// Dims returns how many ranks lie along each dimension.
func (g *Grid) Dims() []int { return slices.Clone(g.layout.Dims) }

// Coords returns this rank's place along each dimension, from 0.
func (g *Grid) Coords() []int { return g.layout.Coords(g.comm.Rank()) }

// Shift returns the ranks that this one receives from and sends to when data moves by some steps along a
// dimension, as [comm.Sendrecv] takes them. One past an edge is [comm.NoPeer]. It panics if there is no such dimension.
func (g *Grid) Shift(dim, by int) (from, to int) {
	if dim < 0 || dim >= len(g.layout.Dims) {
		panic(fmt.Sprintf("troupe: Shift along dimension %d of a grid that has %d", dim, len(g.layout.Dims)))
	}
	if g.layout.Periodic[dim] {
		by %= g.layout.Dims[dim] // the least int has no negative
	}
	return g.neighbour(dim, -by), g.neighbour(dim, by)
}

func (g *Grid) neighbour(dim, steps int) int {
	rank, exists := g.layout.Neighbour(g.comm.Rank(), dim, steps)
	if !exists {
		return comm.NoPeer
	}
	return rank
}

// Sub returns the grid of the ranks that differ from this one only in the dimensions that are kept. So in two
// dimensions, Sub(ctx, false, true) is this rank's row. It is collective, and all must pass the same.
func (g *Grid) Sub(ctx context.Context, keep ...bool) (*Grid, error) {
	parent := (*core.Comm)(g.Comm())
	return core.Do(ctx, parent, "SubGrid", func() (*Grid, error) {
		layout, color, invalid := g.slice(keep)
		child, err := parent.SplitForGrid(ctx, color, digestFlags(0, keep), invalid)
		if err != nil {
			return nil, err
		}
		return &Grid{comm: (*comm.Comm)(child), layout: layout}, nil
	})
}

// slice returns the layout of this rank's subgrid, and a number that only that subgrid has.
func (g *Grid) slice(keep []bool) (layout sched.Grid, color int, err error) {
	if len(keep) != len(g.layout.Dims) {
		return layout, 0, refusal("keep has %d entries, but the grid has %d dimensions", len(keep), len(g.layout.Dims))
	}
	for dim, coord := range g.Coords() {
		if keep[dim] {
			layout.Dims, layout.Periodic = append(layout.Dims, g.layout.Dims[dim]), append(layout.Periodic, g.layout.Periodic[dim])
		} else {
			color = color*g.layout.Dims[dim] + coord
		}
	}
	return layout, color, nil
}

// Close closes the grid's communicator, as [comm.Comm.Close] does. Its subgrids, and the communicator that it was made from, live on.
func (g *Grid) Close(ctx context.Context) error { return g.Comm().Close(ctx) }

func digestFlags(digest uint32, flags []bool) uint32 {
	for dim, set := range flags {
		if set {
			digest = collective.Digest(digest, -1-dim)
		}
	}
	return digest
}

func refusal(format string, a ...any) error {
	return fmt.Errorf("%w: %s", faults.ErrArgument, fmt.Sprintf(format, a...))
}
