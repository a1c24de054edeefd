package ports

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
)

func merge(t *testing.T, inter, high group) (group, []error) {
	return inter.derive(t, func(ctx context.Context, c *comm.Comm) (*comm.Comm, error) {
		return c.Merge(ctx, slices.Contains(high, c))
	})
}

func TestTwoWorldsTalkAndMerge(t *testing.T) {
	for _, test := range []struct {
		nodes         int
		hosts, guests string
	}{{1, "auto", "auto"}, {2, "auto", "auto"}, {2, "tcp", "tcp"}, {1, "inproc", "auto"}, {2, "auto", "tcp"}} {
		t.Run(fmt.Sprint(test), func(t *testing.T) {
			running := goleak.IgnoreCurrent()
			t.Cleanup(func() { goleak.VerifyNone(t, running) })
			hosts, guests := newJob(t, test.nodes, 2, comm.WithNetmod(test.hosts)), newJob(t, 1, 3, comm.WithNetmod(test.guests))
			inter := connect(t, openPort(t, hosts[0]), hosts, guests)
			for i, own := range slices.Concat(hosts, guests) {
				c := inter[i]
				if c.Rank() != own.Rank() || c.Size() != own.Size() || c.Size()+c.RemoteSize() != len(inter) || own.RemoteSize() != 0 {
					t.Errorf("rank %d of %d has become %d of %d, facing %d", own.Rank(), own.Size(), c.Rank(), c.Size(), c.RemoteSize())
				}
			}
			check(t, inter.each(greetRemotes)...)
			merged, errs := merge(t, inter, nil)
			check(t, errs...)
			reversed, errs := merge(t, inter, inter[:len(hosts)])
			check(t, errs...)
			check(t, inter.each(func(ctx context.Context, c *comm.Comm) error { return c.Disconnect(ctx) })...)
			merged.works(t, hosts, guests)
			reversed.works(t, guests, hosts)
			hosts.works(t, hosts)
		})
	}
}

func TestAnyRankCanBeTheRoot(t *testing.T) {
	hosts, guests := newJob(t, 3, 1), newJob(t, 2, 1)
	port := openPort(t, hosts[2])
	atLastRank := func(call side) side {
		return func(c *comm.Comm, ctx context.Context, port string, _ int) (*comm.Comm, error) {
			if c.Rank() < c.Size()-1 {
				port = "ignored"
			}
			return call(c, ctx, port, c.Size()-1)
		}
	}
	grown, errs := meet(t, port, hosts, atLastRank((*comm.Comm).Grow), guests, atLastRank((*comm.Comm).GrowInto))
	check(t, errs...)
	grown.works(t, hosts, guests)
}

func TestHalvesOfOneWorldConnect(t *testing.T) {
	world := newJob(t, 2, 2)
	halves, errs := world.derive(t, func(ctx context.Context, c *comm.Comm) (*comm.Comm, error) { return c.Split(ctx, c.Rank()%2, 0) })
	check(t, errs...)
	even, odd := group{halves[0], halves[2]}, group{halves[1], halves[3]}
	inter := connect(t, openPort(t, odd[0]), odd, even)
	check(t, inter.each(greetRemotes)...)
	merged, errs := merge(t, inter, nil)
	check(t, errs...)
	merged.works(t, odd, even)
}

func TestARankCannotBeInBothGroups(t *testing.T) {
	world := newJob(t, 1, 1)
	twin, errs := world.derive(t, func(ctx context.Context, c *comm.Comm) (*comm.Comm, error) { return c.Dup(ctx) })
	check(t, errs...)
	_, errs = meet(t, openPort(t, world[0]), world, (*comm.Comm).Accept, twin, (*comm.Comm).Connect)
	wantError(t, errs, faults.ErrArgument, "in both groups")
}

func TestAWorldGrowsAgainAndAgain(t *testing.T) {
	all := newJob(t, 1, 1)
	port := openPort(t, all[0])
	for nodes := range 3 {
		newcomers := newJob(t, nodes+1, 1)
		grown := grow(t, port, all, newcomers)
		grown.works(t, all, newcomers)
		all = grown
	}
	check(t, all.each(func(ctx context.Context, c *comm.Comm) error { return c.SwapNetmod(ctx, "tcp") })...)
	all.works(t, all)
}

func TestMistakesOnAnIntercommunicator(t *testing.T) {
	hosts, guests := newJob(t, 1, 2), newJob(t, 1, 1)
	inter := connect(t, openPort(t, hosts[0]), hosts, guests)
	wantError(t, inter.each(func(ctx context.Context, c *comm.Comm) error { return coll.Barrier(ctx, c) }), faults.ErrArgument, "Merge it first")
	wantError(t, inter.each(func(ctx context.Context, c *comm.Comm) error {
		return comm.SendValue(ctx, c, 1, c.RemoteSize(), 0)
	}), faults.ErrArgument, "no rank")
	_, errs := merge(t, inter, inter[:1])
	wantError(t, errs, faults.ErrMismatch, "high")
	_, errs = merge(t, hosts, nil)
	wantError(t, errs, faults.ErrArgument, "only an intercommunicator")
	merged, errs := merge(t, inter, nil)
	check(t, errs...)
	merged.works(t, hosts, guests)
}

func TestDisconnectLetsRequestsEnd(t *testing.T) {
	hosts, guests := newJob(t, 1, 1), newJob(t, 1, 1)
	inter := connect(t, openPort(t, hosts[0]), hosts, guests)
	sent, received := slices.Repeat([]int32{7}, 1<<20), make([]int32, 1<<20)
	requests := []*comm.Request{comm.Isend(t.Context(), inter[0], sent, 0, 0), comm.Irecv(t.Context(), inter[1], received, 0, 0)}
	check(t, inter.each(func(ctx context.Context, c *comm.Comm) error { return c.Disconnect(ctx) })...)
	if check(t, comm.WaitAll(requests...)); !slices.Equal(sent, received) {
		t.Error("the message has changed")
	}
	wantError(t, inter.each(greetRemotes), faults.ErrClosed)
}

func TestARemoteFailureEndsTheWaitsForIt(t *testing.T) {
	hosts, guests := newJob(t, 1, 1), newJob(t, 2, 1)
	inter := connect(t, openPort(t, hosts[0]), hosts, guests)
	guests[1].Abort(errors.New("out of luck"))
	for _, from := range []int{1, comm.AnySource} {
		wantError(t, inter[:1].each(func(ctx context.Context, c *comm.Comm) error {
			_, _, err := comm.RecvValue[int](ctx, c, from, 0)
			return err
		}), faults.ErrProcFailed, "out of luck")
	}
	if failed := inter[0].Failed(); !slices.Equal(failed, []int{1}) {
		t.Errorf("the failed remote ranks are %v", failed)
	}
}

// A newcomer that took the ended ranks for living would report them dead once their process is gone.
func TestNewcomersKnowOfEarlierEnds(t *testing.T) {
	hosts, newcomers := newJob(t, 1, 3), newJob(t, 1, 1)
	hosts[0].Abort(errors.New("out of luck"))
	hosts[1:2].close()
	left, errs := hosts[2:].derive(t, func(ctx context.Context, c *comm.Comm) (*comm.Comm, error) { return c.Shrink(ctx) })
	check(t, errs...)
	events, err := newcomers[0].Events().SubscribeChan("")
	check(t, err)
	defer events.Close()
	grown := grow(t, openPort(t, left[0]), left, newcomers)
	grown.works(t, left, newcomers)
	slices.Concat(grown[:1], left, hosts).close()
	// A rank's end waits until each process that it takes for living has answered or is found gone.
	slices.Concat(grown, newcomers).close()
	for event := range events.Events() {
		t.Errorf("the newcomer has raised %v", event)
	}
}
