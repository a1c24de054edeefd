package grid

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/bench/sim"
	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

// array is a whole array, cut into blocks. Each cell holds its own index in it.
type array struct {
	periodic []bool
	cuts     [][]int // by dimension, where each block starts, and the last ends
	width    int
	corners  bool
}

func randomArray(r *rand.Rand, dims []int, periodic []bool, longest int) array {
	a := array{periodic: periodic, width: r.IntN(4), corners: r.IntN(2) == 0}
	if len(dims) == 4 {
		a.width = min(a.width, 2)
	}
	for dim, ranks := range dims {
		least, cuts := a.width, []int{0}
		if ranks == 1 && !periodic[dim] {
			least = 0
		}
		for i := range ranks {
			cuts = append(cuts, cuts[i]+least+r.IntN(longest))
		}
		a.cuts = append(a.cuts, cuts)
	}
	return a
}

// block returns a rank's cells before and after a halo. A ghost starts as a number that no other rank has.
func (a array) block(coords []int, rank int) (shape, before, after []int) {
	cells := 1
	for dim, cuts := range a.cuts {
		shape = append(shape, cuts[coords[dim]+1]-cuts[coords[dim]]+2*a.width)
		cells *= shape[dim]
	}
	for cell := range cells {
		index, stride, ghostIn, pastEdge := 0, 1, 0, false
		for dim, cuts := range slices.Backward(a.cuts) {
			at, length := cuts[coords[dim]]+cell%shape[dim]-a.width, cuts[len(cuts)-1]
			if at < cuts[coords[dim]] || at >= cuts[coords[dim]+1] {
				ghostIn++
			}
			pastEdge = pastEdge || !a.periodic[dim] && (at < 0 || at >= length)
			index, stride, cell = index+(at+length)%max(length, 1)*stride, stride*length, cell/shape[dim]
		}
		before, after = append(before, index), append(after, index)
		if ghostIn > 0 {
			before[len(before)-1] = -1 - rank
		}
		if pastEdge || ghostIn > 1 && !a.corners {
			after[len(after)-1] = -1 - rank
		}
	}
	return shape, before, after
}

func convert[T any](values []int, cell func(int) T) (cells []T) {
	for _, v := range values {
		cells = append(cells, cell(v))
	}
	return cells
}

func checkHalo[T comparable](ctx context.Context, g *Grid, a array, blocking bool, cell func(int) T, opts ...Option) (err error) {
	shape, before, after := a.block(g.Coords(), g.Comm().Rank())
	cells := convert(before, cell)
	if a.corners {
		opts = append(opts, Corners())
	}
	if blocking {
		err = Halo(ctx, g, cells, shape, a.width, opts...)
	} else {
		_, err = Ihalo(ctx, g, cells, shape, a.width, opts...).Wait()
	}
	if err == nil && !slices.Equal(cells, convert(after, cell)) {
		err = fmt.Errorf("rank %d has wrong %T of %+v", g.Comm().Rank(), cells, a)
	}
	return err
}

func toFloat(v int) float64 { return float64(v) }

func TestHaloFillsExactlyTheGhosts(t *testing.T) {
	grids := [][]int{{6}, {2, 3}, {6, 1}, {1, 6}, {3, 1, 2}, {1, 2, 3}, {2, 1, 3, 1}}
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		path.Run(t, 6, func(ctx context.Context, c *comm.Comm) error { return checkGrids(ctx, c, grids) })
	})
	worldtest.Inproc.Run(t, 6, func(ctx context.Context, c *comm.Comm) error { return checkGrids(ctx, c, grids[1:2]) },
		comm.WithVar("pedantic", "true"), worldtest.OnHosts([]int{0, 1, 0, 2, 0, 1}))
	for size, dims := range map[int][]int{1: {1, 1}, 16: {2, 2, 2, 2}, 27: {3, 3, 3}} {
		worldtest.Inproc.Run(t, size, func(ctx context.Context, c *comm.Comm) error { return checkGrids(ctx, c, [][]int{dims}) })
	}
}

func checkGrids(ctx context.Context, c *comm.Comm, grids [][]int) error {
	r := rand.New(rand.NewPCG(1, 2))
	for round, dims := range slices.Repeat(grids, 4) {
		periodic := convert(dims, func(int) bool { return round < len(grids) || r.IntN(2) == 0 })
		g, err := New(ctx, c, dims, periodic)
		for step := 0; step < 4 && err == nil; step++ {
			switch a, blocking := randomArray(r, dims, periodic, 8/len(dims)+1), r.IntN(2) == 0; step {
			case 0:
				err = checkHalo(ctx, g, a, blocking, toFloat)
			case 1:
				err = checkHalo(ctx, g, a, blocking, func(v int) int16 { return int16(v) }, Key("cells"))
			case 2:
				err = checkHalo(ctx, g, a, blocking, func(v int) [3]byte { return [3]byte{byte(v), byte(v >> 8), 1} })
			default:
				err = checkHalo(ctx, g, a, blocking, func(int) struct{} { return struct{}{} })
			}
		}
		if err == nil {
			err = g.Close(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// inRing runs a body on a periodic grid of size×1 ranks.
func inRing(body func(ctx context.Context, g *Grid) error) worldtest.Body {
	return func(ctx context.Context, c *comm.Comm) error {
		g, err := New(ctx, c, []int{0, 1}, []bool{true, true})
		if err != nil {
			return err
		}
		return body(ctx, g)
	}
}

func TestLongHalosWithKeysRunInAnyOrder(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		path.Run(t, 3, inRing(func(ctx context.Context, g *Grid) error {
			var all sync.WaitGroup
			for key, columns := range []int{5, 2000, 20_000} {
				a := array{periodic: []bool{true, true}, cuts: [][]int{{0, 1, 3, 4}, {0, columns}}, width: 1, corners: true}
				all.Go(func() { worldtest.Is(t, checkHalo(ctx, g, a, true, toFloat, Key(key)), nil) })
			}
			all.Wait()
			return nil
		}))
	})
}

func TestLongColumnsMoveInStrips(t *testing.T) {
	for _, dims := range [][]int{{1, 1}, {1, 2}, {1, 3}} {
		worldtest.Inproc.Run(t, dims[1], func(ctx context.Context, c *comm.Comm) error {
			a := array{periodic: []bool{true, true}, cuts: [][]int{{0, 101}, []int{0, 2, 5, 9}[:dims[1]+1]}, width: 2, corners: true}
			g, err := New(ctx, c, dims, a.periodic)
			if err != nil {
				return err
			}
			return checkHalo(ctx, g, a, true, toFloat)
		})
	}
}

func TestOneMistakeSpoilsOneHalo(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		path.Run(t, 2, inRing(func(ctx context.Context, g *Grid) error {
			me := g.Comm().Rank()
			try := func(rows, columns, width int, opts ...Option) error {
				return Halo(ctx, g, make([]int32, rows*columns), []int{rows, columns}, width, opts...)
			}
			worldtest.Is(t, try(5+me, 6, 2), faults.ErrArgument, "width 2", "rank 0")
			worldtest.Is(t, try(5+me, 20_000, 2), faults.ErrArgument, "width 2", "rank 0")
			worldtest.Is(t, try(6, 5, 2), faults.ErrArgument, "dimension 1")
			worldtest.Is(t, try(6, 6+me, 1), faults.ErrMismatch, "same length")
			worldtest.Is(t, try(6, 6, 1+me), faults.ErrMismatch, "halo of int32 with width 1", "width 2")
			worldtest.Is(t, try(6, 6, 1, []Option{{}, Corners()}[me]), faults.ErrMismatch, "corners")
			worldtest.Is(t, try(6, 6, 4), faults.ErrArgument, "must count them")
			worldtest.Is(t, try(6, 6, -me), []error{faults.ErrAborted, faults.ErrArgument}[me])
			worldtest.Is(t, Halo(ctx, g, make([]int, 8), []int{3, 3}, 1), faults.ErrArgument, "needs 9")
			worldtest.Is(t, Halo(ctx, g, make([]int, 9), []int{9}, 1), faults.ErrArgument, "2 dimensions")
			worldtest.Is(t, Halo(ctx, g, []int{}, []int{1 << 30, 1 << 30}, 1), faults.ErrArgument)
			worldtest.Is(t, Halo(ctx, g, make([]string, 9), []int{3, 3}, 1), faults.ErrArgument, "pointers")
			worldtest.Is(t, comm.WaitAll(Ihalo(ctx, nil, []int{}, nil, 1)), faults.ErrArgument, "nil")
			worldtest.Is(t, Halo(worldtest.Cancelled(), g, make([]int, 9), []int{3, 3}, 1), context.Canceled)
			worldtest.Is(t, try(6+me, 6, 2), nil)
			return coll.Barrier(ctx, g.Comm())
		}))
	})
}

func TestFacesOfOneSizeButAnotherShapeAreAMismatch(t *testing.T) {
	worldtest.Inproc.Run(t, 2, func(ctx context.Context, c *comm.Comm) error {
		g, err := New(ctx, c, []int{2, 1, 1}, nil)
		worldtest.Is(t, Halo(ctx, g, make([]int, 3*4*5), []int{3, 4 + c.Rank(), 5 - c.Rank()}, 1), faults.ErrMismatch)
		return err
	})
}

func TestHaloEndsWhenANeighbourFails(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		comms, grids := path.New(t, 2), make([]*Grid, 2)
		worldtest.Together(t, comms, inRing(func(_ context.Context, g *Grid) error {
			grids[g.Comm().Rank()] = g
			return nil
		}))
		ctx := worldtest.Context(t)
		waiting := Ihalo(ctx, grids[0], make([]int, 9), []int{3, 3}, 1)
		worldtest.Kill(comms[1])
		worldtest.Is(t, comm.WaitAll(waiting), faults.ErrProcFailed)
		worldtest.Is(t, Halo(ctx, grids[0], make([]int, 9), []int{3, 3}, 1), faults.ErrProcFailed)
		worldtest.Is(t, grids[0].Close(ctx), nil)
	})
}

func TestALoopOfHalosAllocatesNothing(t *testing.T) {
	const rounds = 300
	worldtest.Inproc.Run(t, 2, inRing(func(ctx context.Context, g *Grid) error {
		cells := make([]float64, 4*2000)
		loop := func() (allocations uint64) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			for range rounds {
				worldtest.Is(t, Halo(ctx, g, cells[:100], []int{10, 10}, 2, Corners()), nil)
				worldtest.Is(t, Halo(ctx, g, cells, []int{4, 2000}, 1), nil)
			}
			runtime.ReadMemStats(&after)
			return after.Mallocs - before.Mallocs
		}
		loop()
		// The count is the whole process's, with its timers and sleeps. One for each call would make 4 a round.
		if allocations := loop(); allocations >= rounds {
			t.Errorf("%d rounds allocate %d times", rounds, allocations)
		}
		return coll.Barrier(ctx, g.Comm())
	}))
}

func TestObserversAndCountersSeeAGrid(t *testing.T) {
	var mu sync.Mutex
	var seen []string
	observer := comm.WithObserver(func(call comm.Call) {
		mu.Lock()
		defer mu.Unlock()
		if call.WorldRank == 0 && call.Op != "Close" {
			seen = append(seen, fmt.Sprintf("%s %s %d", call.Op, call.Algorithm, call.Bytes))
		}
	})
	worldtest.Inproc.Run(t, 2, inRing(func(ctx context.Context, g *Grid) error {
		worldtest.Is(t, Halo(ctx, g, make([]int32, 4*7), []int{4, 7}, 1), nil)
		worldtest.Is(t, comm.WaitAll(Ihalo(ctx, g, make([]int32, 4*7), []int{4, 7}, 1, Corners())), nil)
		worldtest.Equal(t, "the collectives", g.Comm().Counts().Collectives, 2)
		return worldtest.Second(g.Sub(ctx, true, false))
	}), observer)
	worldtest.Equal(t, "the calls", seen, []string{"NewGrid  0", "Halo faces 40", "Ihalo corners 56", "SubGrid  0"})
}

func TestTheSimulatorTimesAHalo(t *testing.T) {
	const bandwidth, columns, steps = 1e8, 10_000, 10
	cluster := sim.Platform{Hosts: 4, Link: sim.Link{Bandwidth: bandwidth, LatencySeconds: 1e-6}}
	outcome, err := sim.Run(worldtest.Context(t), cluster, sim.Job{Ranks: 4}, inRing(func(ctx context.Context, g *Grid) (err error) {
		a := array{periodic: []bool{true, true}, cuts: [][]int{{0, 1, 2, 3, 4}, {0, columns}}, width: 1}
		for step := 0; step < steps && err == nil; step++ {
			err = checkHalo(ctx, g, a, true, toFloat)
		}
		return err
	}))
	// Each rank's link carries two rows a step.
	if want := steps * 2 * columns * 8 * time.Second / bandwidth; err != nil || outcome.Time < want || outcome.Time > want*5/4 {
		t.Errorf("it takes %v, want about %v: %v", outcome.Time, want, err)
	}
}
