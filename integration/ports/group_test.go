package ports

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/integration/internal/drill"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/network/rendezvous"
)

// patience is how long a test waits for what should take a moment, before it reports a hang.
const patience = 30 * time.Second

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// wantError requires a class and some words of each error.
func wantError(t *testing.T, errs []error, class error, words ...string) {
	t.Helper()
	for _, err := range errs {
		_, typed := errors.AsType[*faults.Error](err)
		if !typed || !errors.Is(err, class) || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(err.Error(), word) }) {
			t.Errorf("got %v, want %v with %q", err, class, words)
		}
	}
}

// group is the handles of ranks that the test drives, all in this process.
type group []*comm.Comm

// newJob starts a job of several nodes, which share nothing but this process's address space.
func newJob(t *testing.T, nodes, ranksEach int, opts ...comm.Option) group {
	t.Helper()
	launcher, err := rendezvous.Supervise(nodes)
	check(t, err)
	t.Cleanup(launcher.Close)
	started := make([]group, nodes)
	errs := concurrently(nodes, func(node int) (err error) {
		launched := core.NewOption[comm.Option](func(config *core.Config) { config.Launched, config.Environ = true, launcher.Environ(node) })
		started[node], err = comm.New(t.Context(), ranksEach, append([]comm.Option{launched}, opts...)...)
		return err
	})
	g := slices.Concat(started...)
	t.Cleanup(g.close)
	check(t, errs...)
	return g
}

func concurrently(n int, work func(int) error) []error {
	errs := make([]error, n)
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { errs[i] = work(i) })
	}
	all.Wait()
	return errs
}

type step = func(ctx context.Context, c *comm.Comm) error

// each has every rank take a step, and returns their errors.
func (g group) each(take step) []error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return concurrently(len(g), func(i int) error { return take(ctx, g[i]) })
}

func (g group) close() {
	g.each(func(ctx context.Context, c *comm.Comm) error { return c.Close(ctx) })
}

// derive has every rank make a communicator, which is closed with the test.
func (g group) derive(t *testing.T, make func(ctx context.Context, c *comm.Comm) (*comm.Comm, error)) (group, []error) {
	children := slices.Clone(g)
	t.Cleanup(children.close)
	return children, g.each(func(ctx context.Context, c *comm.Comm) (err error) {
		children[slices.Index(g, c)], err = make(ctx, c)
		return err
	})
}

// side is Accept, Connect, Grow or GrowInto.
type side = func(c *comm.Comm, ctx context.Context, port string, root int) (*comm.Comm, error)

// meet has the hosts and the guests make their calls at once, with roots 0.
func meet(t *testing.T, port string, hosts group, hosting side, guests group, visiting side) (group, []error) {
	return slices.Concat(hosts, guests).derive(t, func(ctx context.Context, c *comm.Comm) (*comm.Comm, error) {
		if slices.Contains(hosts, c) {
			return hosting(c, ctx, port, 0)
		}
		return visiting(c, ctx, port, 0)
	})
}

func connect(t *testing.T, port string, hosts, guests group) group {
	t.Helper()
	inter, errs := meet(t, port, hosts, (*comm.Comm).Accept, guests, (*comm.Comm).Connect)
	check(t, errs...)
	return inter
}

func grow(t *testing.T, port string, hosts, guests group) group {
	t.Helper()
	grown, errs := meet(t, port, hosts, (*comm.Comm).Grow, guests, (*comm.Comm).GrowInto)
	check(t, errs...)
	return grown
}

func openPort(t *testing.T, c *comm.Comm) string {
	t.Helper()
	port, err := c.OpenPort(t.Context(), "")
	check(t, err)
	return port
}

func addressIn(port string) string { return port[strings.Index(port, "@")+1:] }
func secretIn(port string) string  { return port[strings.Index(port, ":")+1 : strings.Index(port, "@")] }

func ownID(c *comm.Comm) comm.MemberID { return c.Group().Members()[c.Rank()] }

func (g group) ids() (ids []comm.MemberID) {
	for _, c := range g {
		ids = append(ids, ownID(c))
	}
	return ids
}

// exercise does checked work of many kinds, and returns the members as they report themselves.
func exercise(ctx context.Context, c *comm.Comm) ([]comm.MemberID, error) {
	for round := range uint64(2) {
		if err := drill.New(c, uint64(c.Size()), round).Any(ctx); err != nil {
			return nil, err
		}
	}
	ids, err := coll.AllgatherValue(ctx, c, ownID(c))
	if err == nil && !slices.Equal(ids, c.Group().Members()) {
		err = fmt.Errorf("the members are %v, but say that they are %v", c.Group().Members(), ids)
	}
	return ids, err
}

// works requires an ordinary communicator with these members, in this order.
func (g group) works(t *testing.T, members ...group) {
	t.Helper()
	want := slices.Concat(members...).ids()
	check(t, g.each(func(ctx context.Context, c *comm.Comm) error {
		ids, err := exercise(ctx, c)
		if err == nil && !slices.Equal(ids, want) {
			err = fmt.Errorf("the members are %v, want %v", ids, want)
		}
		return err
	})...)
}

// greetRemotes has each rank send its ID to every remote one, and take theirs from any source.
func greetRemotes(ctx context.Context, c *comm.Comm) error {
	for to := range c.RemoteSize() {
		if err := comm.SendValue(ctx, c, ownID(c), to, c.Rank()); err != nil {
			return err
		}
	}
	for range c.RemoteSize() {
		id, status, err := comm.RecvValue[comm.MemberID](ctx, c, comm.AnySource, comm.AnyTag)
		if err != nil {
			return err
		}
		if status.Source != status.Tag || id != c.ID(status.Source) {
			return fmt.Errorf("%v, which is rank %d, is taken for %v, rank %d", id, status.Tag, c.ID(status.Source), status.Source)
		}
	}
	return nil
}

// awaitCall returns once the rank waits in a call that needs no other rank of its own.
func awaitCall(t *testing.T, c *comm.Comm, op string) {
	t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if slices.ContainsFunc(c.Pending(), func(p comm.Pending) bool { return p.Op == op && len(p.Awaits) == 0 }) {
			return
		}
	}
	t.Errorf("rank %d never waits in %s", c.Rank(), op)
}
