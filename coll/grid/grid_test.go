package grid

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestZerosAreChosen(t *testing.T) {
	for _, c := range []struct {
		size       int
		dims, want []int
	}{
		{1, []int{0, 0}, []int{1, 1}}, {6, []int{0, 0}, []int{3, 2}}, {7, []int{0, 0}, []int{7, 1}},
		{72, []int{0, 0}, []int{9, 8}}, {6, []int{0, 3, 0}, []int{2, 3, 1}}, {1000, []int{0, 0, 0}, []int{10, 10, 10}},
		{16, []int{0, 0, 0}, []int{4, 2, 2}}, {720720, []int{0, 0, 0, 0}, []int{33, 30, 28, 26}}, {1048573, []int{0, 0, 0}, []int{1048573, 1, 1}},
		{7, []int{0, 3}, nil}, {6, []int{2, 2}, nil}, {8, []int{2, 2}, nil}, {6, []int{-2, -3}, nil}, {2, nil, nil},
	} {
		layout, err := arrange(c.size, c.dims, nil)
		if !slices.Equal(layout.Dims, c.want) || errors.Is(err, faults.ErrArgument) != (c.want == nil) {
			t.Errorf("%d ranks in %v make %v, want %v: %v", c.size, c.dims, layout.Dims, c.want, err)
		}
	}
}

func TestShiftsAndSubgrids(t *testing.T) {
	worldtest.Inproc.Run(t, 12, func(ctx context.Context, c *comm.Comm) error {
		g, err := New(ctx, c, []int{2, 0, 2}, []bool{false, true, false})
		if err != nil {
			return err
		}
		me, at := c.Rank(), g.Coords()
		worldtest.Equal(t, "the place", [][]int{g.Dims(), at, {g.Comm().Rank()}}, [][]int{{2, 3, 2}, {me / 6, me / 2 % 3, me % 2}, {me}})
		shift := func(dim, by int) []int {
			from, to := g.Shift(dim, by)
			return []int{from, to}
		}
		round := func(by int) int { return me + ((at[1]+by)%3-at[1])*2 }
		worldtest.Equal(t, "a shift to an edge", shift(0, 1), [][]int{{comm.NoPeer, me + 6}, {me - 6, comm.NoPeer}}[at[0]])
		worldtest.Equal(t, "no shift", shift(2, 0), []int{me, me})
		worldtest.Equal(t, "a shift round the back", shift(1, -4), []int{round(1), round(2)})
		worldtest.Equal(t, "the longest shift round", shift(1, math.MinInt), []int{round(2), round(1)})
		worldtest.Equal(t, "the longest shift", shift(0, math.MinInt), []int{comm.NoPeer, comm.NoPeer})

		plane, err := g.Sub(ctx, false, true, true)
		if err != nil {
			return err
		}
		point, err := g.Sub(ctx, false, false, false)
		if err != nil {
			return err
		}
		worldtest.Is(t, g.Close(ctx), nil)
		_, to := plane.Shift(0, 1)
		worldtest.Equal(t, "the subgrids", [][]int{plane.Dims(), plane.Coords(), {to, point.Comm().Size()}}, [][]int{{3, 2}, at[1:], {round(1) % 6, 1}})
		sum, err := coll.AllreduceValue(ctx, plane.Comm(), me, coll.Sum)
		worldtest.Equal(t, "the plane's ranks", sum, 15+36*at[0])
		return err
	})
}

func TestRanksMustAgreeOnTheGrid(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		path.Run(t, 2, func(ctx context.Context, c *comm.Comm) error {
			me := c.Rank()
			worldtest.Is(t, worldtest.Second(New(ctx, c, []int{1 + me, 0}, nil)), faults.ErrMismatch, "dimensions")
			worldtest.Is(t, worldtest.Second(New(ctx, c, []int{0}, []bool{me == 0})), faults.ErrMismatch)
			worldtest.Is(t, worldtest.Second(New(ctx, c, []int{2 + me}, nil)), []error{faults.ErrAborted, faults.ErrArgument}[me])
			worldtest.Is(t, worldtest.Second(New(ctx, c, []int{0}, []bool{true, true})), faults.ErrArgument, "periodic")
			worldtest.Is(t, worldtest.Second(New(ctx, nil, []int{0}, nil)), faults.ErrArgument, "nil")
			g, err := New(ctx, c, []int{2 * me, 1}, nil)
			if err != nil {
				return err
			}
			worldtest.Is(t, worldtest.Second(g.Sub(ctx, true)), faults.ErrArgument, "keep")
			worldtest.Is(t, worldtest.Second(g.Sub(ctx, true, me == 0)), faults.ErrMismatch)
			return coll.Barrier(ctx, c)
		})
	})
}
