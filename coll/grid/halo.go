package grid

import (
	"context"
	"math"
	"slices"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/collective"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/engine/p2p"
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/sched"
)

// Option is an option of [Halo]. The zero Option changes nothing.
type Option struct {
	key     collective.Key
	corners bool
}

// Corners also fills the ghosts that lie diagonally, in any number of dimensions, as a 9-point stencil needs.
func Corners() Option { return Option{corners: true} }

// Key makes a halo match those with the same key, whatever the order of the calls. It follows
// the rules of coll.Key, and shares its keys with the collectives on the grid's communicator.
func Key[K ~string | ~int | ~uint64](k K) Option { return Option{key: collective.KeyOf(k)} }

// Halo fills this rank's ghost cells from its neighbours, and leaves those past an edge of the grid alone.
//
// cells is the rank's block, in row-major order. shape has its length in each of the grid's one to four
// dimensions, and counts the width ghosts on either side. The rest is the interior. Blocks may differ, but ranks with the same
// coordinate in a dimension need the same length in it, or they get ErrMismatch. A width above a neighbour's interior is ErrArgument.
//
// It is a collective on the grid's communicator, in which a rank waits only for its neighbours.
// T must hold no pointers. A loop of halos allocates nothing.
func Halo[T any](ctx context.Context, g *Grid, cells []T, shape []int, width int, opts ...Option) error {
	var d collective.Spec
	c := describe(&d, g, "Halo", cells, shape, width, opts)
	return c.End(&d.Note, c.Collectives().Call(ctx, &d))
}

// Ihalo starts a [Halo], which advances while the caller computes. Until the request has ended, the caller may read the
// interior, and write those of its cells that lie more than width from the ghosts. It matches only another Ihalo.
func Ihalo[T any](ctx context.Context, g *Grid, cells []T, shape []int, width int, opts ...Option) *comm.Request {
	var d collective.Spec
	return (*comm.Request)(describe(&d, g, "Ihalo", cells, shape, width, opts).Collectives().Start(ctx, &d))
}

// describe gathers the arguments. A mistake in them is only noted, since the call must still take its turn.
func describe[T any](d *collective.Spec, g *Grid, name string, cells []T, shape []int, width int, opts []Option) *core.Comm {
	c := (*core.Comm)(g.Comm())
	c.Begin(&d.Note, name, faults.None, faults.None)
	corners := false
	for i := range opts {
		d.UseKey(&opts[i].key)
		corners = corners || opts[i].corners
	}
	d.Kind, d.Count, d.Dst = sched.Halo, width, p2p.Bytes(cells)
	d.Element, d.Invalid = kernel.ElementOf[T]()
	if c == nil || d.Invalid != nil {
		return c
	}
	b, err := g.block(shape, width, d.Element.Size, corners)
	switch {
	case err != nil:
		d.Invalid = err
	case len(cells) != b.cells:
		d.Invalid = refusal("cells has %d elements, but shape %v needs %d", len(cells), b.Shape, b.cells)
	default:
		d.Subdomain, d.Bytes, d.Element.Size = &b.Subdomain, b.longestMessage, 1
	}
	return c
}

// keptBlocks is as many as a rank keeps plans for.
const keptBlocks = 32

// block is a subdomain that has been checked. The engine finds its plan again by its address.
type block struct {
	sched.Subdomain
	cells, longestMessage int
}

func (g *Grid) block(shape []int, width, cellBytes int, corners bool) (*block, error) {
	var kept []*block
	if list := g.blocks.Load(); list != nil {
		kept = *list
	}
	for _, b := range kept {
		if b.Width == width && b.CellBytes == cellBytes && b.Corners == corners && slices.Equal(b.Shape, shape) {
			return b, nil
		}
	}
	b := &block{Subdomain: sched.Subdomain{Grid: g.layout, Shape: slices.Clone(shape), Width: width, CellBytes: cellBytes, Corners: corners}}
	err := b.measure(g.comm.Rank())
	if err != nil {
		return nil, err
	}
	// If two goroutines get here at once, the block of one is dropped, and made again next time.
	newer := append([]*block{b}, kept[:min(len(kept), keptBlocks-1)]...)
	g.blocks.Store(&newer)
	return b, nil
}

// measure checks the subdomain, and fills in the rest of the block.
func (b *block) measure(rank int) error {
	switch dims := len(b.Dims); {
	case dims < 1 || dims > sched.MaxHaloDims:
		return refusal("the grid has %d dimensions, and a halo takes 1 to %d", dims, sched.MaxHaloDims)
	case len(b.Shape) != dims:
		return refusal("shape %v doesn't have the grid's %d dimensions", b.Shape, dims)
	case b.Width < 0:
		return refusal("width %d is negative", b.Width)
	}
	b.cells = 1
	for _, length := range b.Shape {
		switch {
		case length < 0 || length/2 < b.Width:
			return refusal("shape %v has no room for %d ghosts on either side; it must count them", b.Shape, b.Width)
		case length > 0 && b.cells > math.MaxInt/length/max(b.CellBytes, 1):
			return refusal("shape %v is larger than any slice", b.Shape)
		}
		b.cells *= length
	}
	b.longestMessage = b.LongestMessage(rank)
	return nil
}
