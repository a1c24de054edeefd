package bench

import (
	"slices"

	"github.com/troupe/troupe/coll/grid"
	"github.com/troupe/troupe/comm"
)

// face is the cells that go to one neighbour, as runs of neighbouring cells.
type face struct {
	starts []int
	length int // of each run
	// The neighbour on the other side sends its own such face, which lands shift cells from this one.
	from, shift int
}

// halo fills the ghost cells of a block on a periodic grid, without the corners.
func (d *data[T]) halo() (operation, error) {
	dimensions := d.what.Op.Dimensions()
	g, err := grid.New(d.ctx, d.c, make([]int, dimensions), slices.Repeat([]bool{true}, dimensions))
	if err != nil {
		return operation{}, err
	}
	side, width := d.what.HaloShape()
	shape := slices.Repeat([]int{side + 2*width}, dimensions)
	var faces []face
	stride := 1
	for dim := dimensions - 1; dim >= 0; dim-- {
		below, above := g.Shift(dim, 1)
		low, high := newFace(dimensions, dim, side, width, width), newFace(dimensions, dim, side, width, side)
		low.from, low.shift, high.from, high.shift = above, side*stride, below, -side*stride
		faces = append(faces, low, high)
		stride *= side + 2*width
	}
	cells := make([]T, stride)
	// A cell on an edge is in several faces. They agree on its value if its phase follows from its place.
	phase := func(step, start int) int {
		if d.thorough {
			return step + start
		}
		return step
	}
	options := func(step int) []grid.Option {
		if d.keyed {
			return []grid.Option{grid.Key(step)}
		}
		return nil
	}
	return operation{
		name: "halo",
		fill: func(step int) {
			for _, f := range faces {
				for _, start := range f.starts {
					d.produce(cells[start:][:f.length], d.seeded(d.rank), phase(step, start))
				}
			}
		},
		call:  func(step int) error { return grid.Halo(d.ctx, g, cells, shape, width, options(step)...) },
		start: func(step int) *comm.Request { return grid.Ihalo(d.ctx, g, cells, shape, width, options(step)...) },
		check: func(step int) {
			for _, f := range faces {
				for _, start := range f.starts {
					d.consume(cells[start+f.shift:][:f.length], d.seeded(f.from), phase(step, start))
				}
			}
		},
		close: func() error { return g.Close(d.ctx) },
	}, nil
}

// newFace lists the inner cells of a block whose place along dim is within width from first.
func newFace(dimensions, dim, side, width, first int) face {
	f := face{starts: []int{0}}
	for each := range dimensions {
		from, count := width, side
		if each == dim {
			from, count = first, width
		}
		if each == dimensions-1 {
			f.length, count = count, 1
		}
		var starts []int
		for _, outer := range f.starts {
			for at := from; at < from+count; at++ {
				starts = append(starts, outer*(side+2*width)+at)
			}
		}
		f.starts = starts
	}
	return f
}
