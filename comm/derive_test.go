package comm_test

import (
	"context"
	"errors"
	"math"
	"runtime"
	"testing"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

// worldRanks lists c's members, once each has answered under its own rank. It closes c, which may be nil.
func worldRanks(ctx context.Context, t *testing.T, c *comm.Comm, err error) []int {
	t.Helper()
	if worldtest.Is(t, err, nil); c == nil {
		return nil
	}
	ranks := make([]int, c.Size())
	worldtest.Is(t, coll.Allgather(ctx, c, ranks, []int{c.ID(c.Rank()).Rank}), nil)
	for rank, id := range c.Group().Members() {
		worldtest.Equal(t, "a member's world rank", id.Rank, ranks[rank])
	}
	worldtest.Is(t, c.Close(ctx), nil)
	return ranks
}

func TestDerivedCommunicatorsHaveTheRightMembersInOrder(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		path.Run(t, 5, func(ctx context.Context, c *comm.Comm) error {
			rank, all := c.Rank(), []int{0, 1, 2, 3, 4}
			members := func(child *comm.Comm, err error) []int { return worldRanks(ctx, t, child, err) }
			worldtest.Equal(t, "Dup", members(c.Dup(ctx)), all)
			worldtest.Equal(t, "Split by key", members(c.Split(ctx, rank%2, -rank)), [][]int{{4, 2, 0}, {3, 1}}[rank%2])
			color := []int{math.MaxInt, comm.NoColor, math.MaxInt, 0, math.MaxInt}[rank]
			worldtest.Equal(t, "Split with ties", members(c.Split(ctx, color, 0)), [][]int{{0, 2, 4}, nil, {0, 2, 4}, {3}, {0, 2, 4}}[rank])
			worldtest.Equal(t, "SplitByHost", members(c.SplitByHost(ctx)), all)
			worldtest.Equal(t, "Leaders", members(c.Leaders(ctx)), [][]int{{0}, nil}[min(rank, 1)])
			if path == worldtest.Processes {
				all = []int{rank}
			}
			worldtest.Equal(t, "SplitByProcess", members(c.SplitByProcess(ctx)), all)
			chosen := [][]int{{3, 0}, {2, 1}, {2, 1}, {3, 0}, nil}[rank]
			group, err := c.Group().Include(chosen...)
			worldtest.Equal(t, "Create", members(c.Create(ctx, group)), chosen)
			return err
		})
	})
}

func TestPlacementAndLeadersFollowTheHosts(t *testing.T) {
	for _, want := range []struct {
		comm.Placement
		leaders []int
	}{
		{comm.Placement{Hosts: 1, HostOf: []int{0, 0}, Uniform: true, Blocked: true}, []int{0}},
		{comm.Placement{Hosts: 2, HostOf: []int{0, 1, 0, 1}, Uniform: true}, []int{0, 1}},
		{comm.Placement{Hosts: 3, HostOf: []int{0, 0, 1, 2, 2}, Blocked: true}, []int{0, 2, 3}},
	} {
		hosts := worldtest.OnHosts(want.HostOf)
		worldtest.Inproc.Run(t, len(want.HostOf), func(ctx context.Context, c *comm.Comm) error {
			members := func(child *comm.Comm, err error) []int { return worldRanks(ctx, t, child, err) }
			var neighbours, leaders []int
			for other, host := range want.HostOf {
				if host == want.HostOf[c.Rank()] {
					neighbours = append(neighbours, other)
				}
			}
			if neighbours[0] == c.Rank() {
				leaders = want.leaders
			}
			worldtest.Equal(t, "Placement", c.Placement(), want.Placement)
			worldtest.Equal(t, "SplitByHost", members(c.SplitByHost(ctx)), neighbours)
			worldtest.Equal(t, "Leaders", members(c.Leaders(ctx)), leaders)
			return nil
		}, hosts)
	}
}

func TestAFailedDerivationLeavesTheParentWorking(t *testing.T) {
	stranger := worldtest.Inproc.New(t, 1)[0].Group()
	worldtest.Inproc.Run(t, 2, func(ctx context.Context, c *comm.Comm) error {
		rank := c.Rank()
		worldtest.Is(t, worldtest.Second(c.Split(ctx, -2*rank, 0)), []error{faults.ErrAborted, faults.ErrArgument}[rank], "color -2")
		worldtest.Is(t, worldtest.Second(c.Dup([]context.Context{ctx, worldtest.Cancelled()}[rank])), []error{faults.ErrAborted, context.Canceled}[rank])
		worldtest.Is(t, worldtest.Second(c.Create(ctx, stranger)), faults.ErrArgument, "not in the communicator")
		ownFirst, err := c.Group().Include(rank, 1-rank)
		worldtest.Is(t, worldtest.Second(c.Create(ctx, ownFirst)), faults.ErrMismatch)
		dup, errDup := c.Dup(ctx)
		worldtest.Equal(t, "Dup", worldRanks(ctx, t, dup, errDup), []int{0, 1})
		return err
	})
}

func TestAChildOutlivesItsParent(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		worldtest.Together(t, path.New(t, 2), func(ctx context.Context, c *comm.Comm) error {
			for range 4 {
				child, err := c.Dup(ctx)
				if err = errors.Join(err, c.Close(ctx)); err != nil {
					return err
				}
				worldtest.Is(t, coll.Barrier(ctx, c), faults.ErrClosed)
				c = child
			}
			worldtest.Equal(t, "members", worldRanks(ctx, t, c, nil), []int{0, 1})
			return nil
		})
	})
}

func TestClosedCommunicatorsAreFreed(t *testing.T) {
	ranks := worldtest.Inproc.New(t, 2)
	cycle := func(times int) int {
		worldtest.Together(t, ranks, func(ctx context.Context, c *comm.Comm) error {
			for range times {
				dup, err := c.Dup(ctx)
				if err != nil {
					return err
				}
				worldtest.Is(t, errors.Join(comm.Send(ctx, dup, make([]byte, 1000), 1-c.Rank(), 0), coll.Barrier(ctx, c), dup.Close(ctx)), nil)
			}
			return nil
		})
		return worldtest.Heap()
	}
	if before, after := cycle(100), cycle(1000); after-before > 512<<10 {
		t.Errorf("memory has grown by %d bytes", after-before)
	}
}

func TestGroupAlgebra(t *testing.T) {
	c := worldtest.Inproc.New(t, 5)[0]
	world := c.Group()
	must := func(g comm.Group, err error) comm.Group {
		worldtest.Is(t, err, nil)
		return g
	}
	check := func(what string, g comm.Group, want ...int) {
		var got []int
		for _, id := range g.Members() {
			got = append(got, world.Rank(id))
		}
		worldtest.Equal(t, what, got, want)
	}
	a, b := must(world.Include(4, 1, 2)), must(world.Exclude(1, 3))
	check("Include", a, 4, 1, 2)
	check("Exclude", b, 0, 2, 4)
	check("Union", a.Union(b), 4, 1, 2, 0)
	check("Intersection", a.Intersection(b), 4, 2)
	check("Difference", a.Difference(b), 1)
	check("Intersection with nothing", a.Intersection(comm.Group{}))
	translated, err := a.Translate(b, 0, 1, 2)
	worldtest.Is(t, err, nil)
	worldtest.Equal(t, "Translate", translated, []int{2, comm.NoRank, 1})
	worldtest.Equal(t, "Rank", []int{a.Rank(c.ID(1)), a.Rank(c.ID(0)), a.Rank(c.ID(5))}, []int{1, comm.NoRank, comm.NoRank})
	worldtest.Equal(t, "Compare", []comm.Likeness{a.Compare(a), a.Compare(must(a.Include(2, 1, 0))), a.Compare(b)},
		[]comm.Likeness{comm.Identical, comm.Similar, comm.Unequal})
	worldtest.Is(t, worldtest.Second(a.Include(0, 0)), faults.ErrArgument, "twice")
	worldtest.Is(t, worldtest.Second(a.Exclude(3)), faults.ErrArgument, "no rank 3")
	worldtest.Is(t, worldtest.Second(a.Translate(b, -1)), faults.ErrArgument, "no rank -1")
}

func TestAChildInheritsInfoAndTheErrorHandler(t *testing.T) {
	ctx, c := worldtest.Context(t), worldtest.Inproc.New(t, 1)[0]
	var handled []string
	c.SetErrorHandler(func(c *comm.Comm, _ error) { handled = append(handled, c.Name()) })
	c.SetInfo("tier", "gold")
	c.SetInfo("zone", "a")
	child := duplicates(t, []*comm.Comm{c})[0]
	child.SetName("replies")
	child.SetInfo("zone", "")
	clear(child.Info())
	worldtest.Equal(t, "the parent's info", c.Info(), map[string]string{"tier": "gold", "zone": "a"})
	worldtest.Equal(t, "the child's info", child.Info(), map[string]string{"tier": "gold"})

	worldtest.Is(t, comm.Send[int](ctx, c, nil, 1, 0), faults.ErrArgument, `"world"`)
	c.SetErrorHandler(nil)
	worldtest.Is(t, comm.Send[int](ctx, c, nil, 1, 0), faults.ErrArgument)
	request := comm.Isend[int](ctx, child, nil, 1, 0)
	worldtest.Is(t, comm.WaitAll(request, request), faults.ErrArgument, `"replies"`)
	worldtest.Equal(t, "handled", handled, []string{"world", "replies"})
}

func TestAbortOnErrorMakesAMistakeFatal(t *testing.T) {
	err := worldtest.Inproc.Try(t, 2, func(ctx context.Context, c *comm.Comm) error {
		if c.Rank() == 1 {
			worldtest.Is(t, worldtest.Second(comm.Recv[int](ctx, c, nil, 0, 0)), faults.ErrRevoked)
			return nil
		}
		c.SetErrorHandler(comm.AbortOnError)
		worldtest.Is(t, comm.Send[int](ctx, c, nil, 9, 0), faults.ErrArgument)
		worldtest.Is(t, comm.Send[int](ctx, c, nil, 1, 0), faults.ErrAborted)
		return nil
	})
	worldtest.Is(t, err, faults.ErrAborted, "no rank 9")
}

func TestSplitOfTenThousandRanksTakesLittleMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs 10,000 ranks")
	}
	const size, colors = 10_000, 100
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	worldtest.Inproc.Run(t, size, func(ctx context.Context, c *comm.Comm) error {
		part, err := c.Split(ctx, c.Rank()%colors, -c.Rank())
		if err == nil && (part.Size() != size/colors || part.Rank() != (size-1-c.Rank())/colors) {
			t.Errorf("rank %d is %d of %d", c.Rank(), part.Rank(), part.Size())
		}
		return err
	})
	runtime.ReadMemStats(&after)
	taken := after.TotalAlloc - before.TotalAlloc
	if t.Logf("the job allocated %d MiB", taken>>20); taken > 500<<20 {
		t.Error("that is over 500 MiB")
	}
}
