package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/network/auth"
	"github.com/troupe/troupe/internal/network/auth/authtest"
)

const (
	patience   = 30 * time.Second
	testSecret = "correct horse battery staple"
)

// fakeCluster is gossip that loses a share of what is sent, so that the members' views differ.
type fakeCluster struct {
	mu      sync.Mutex
	random  *rand.Rand
	members map[string]*fakeMember
	sent    [][]byte
}

type fakeMember struct {
	*fakeCluster
	id       string
	heard    map[string]map[string][]byte // by key and member
	known    []string
	claims   map[string]bool
	shutDown bool
}

func newFakeCluster(seed uint64) *fakeCluster {
	return &fakeCluster{random: rand.New(rand.NewPCG(seed, 0)), members: map[string]*fakeMember{}}
}

func (f *fakeCluster) add(id string) *fakeMember {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.members[id] = &fakeMember{fakeCluster: f, id: id, heard: map[string]map[string][]byte{}, claims: map[string]bool{}}
	return f.members[id]
}

// leave takes the member out of the topology. Only after a shutdown does it know.
func (m *fakeMember) leave(shutDown bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.shutDown = shutDown
	delete(m.members, m.id)
}

// drop takes members out of everyone's topology at once, their own too, as the end of their leases does.
func (f *fakeCluster) drop(dropouts []*caller) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range dropouts {
		delete(f.members, c.id)
	}
	for _, c := range dropouts {
		c.known = slices.Collect(maps.Keys(f.members))
	}
}

func (m *fakeMember) set(key string, value []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sent = append(m.sent, value)
	for _, other := range m.members {
		if other.heard[key] == nil {
			other.heard[key] = map[string][]byte{}
		}
		if other == m || value == nil || m.random.IntN(3) > 0 {
			other.heard[key][m.id] = value
		}
	}
}

func (m *fakeMember) get(key string) ([][]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.heard[key])), nil
}

func (m *fakeMember) topology() ([]string, string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.shutDown {
		return nil, "", errShutDown
	}
	if m.members[m.id] != nil && m.random.IntN(3) > 0 {
		m.known = slices.Collect(maps.Keys(m.members))
	}
	return m.known, m.id, nil
}

func (*fakeMember) interval() time.Duration { return 5 * time.Millisecond }

func (*fakeMember) ip(context.Context) (netip.Addr, error) { return netip.ParseAddr("127.0.0.1") }

func (m *fakeMember) claim(key string) (func(), bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	taken := m.claims[key]
	m.claims[key] = true
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.claims, key)
	}, !taken
}

func secret(text string) comm.Option { return environ("TROUPE_SECRET=" + text) }

func environ(entries ...string) comm.Option {
	return core.NewOption[comm.Option](func(config *core.Config) { config.Environ = entries })
}

// caller is a member with a call of Join or Refill in progress.
type caller struct {
	*fakeMember
	world  *World
	ctx    context.Context
	cancel context.CancelFunc
	calls  sync.WaitGroup
	comm   *comm.Comm
	err    error
}

func (f *fakeCluster) join(t *testing.T, id string, size int, opts ...comm.Option) *caller {
	c := &caller{fakeMember: f.add(id), world: &World{Name: "test", Size: size}}
	c.ctx, c.cancel = context.WithTimeout(t.Context(), patience)
	c.calls.Go(func() {
		c.comm, c.err = c.world.join(c.ctx, c.fakeMember, append([]comm.Option{secret(testSecret)}, opts...))
	})
	t.Cleanup(func() {
		c.cancel()
		c.calls.Wait()
		_ = c.comm.Close(c.ctx)
	})
	return c
}

func (c *caller) refill() { c.refillBy(c.ctx, c.world.Refill) }

func (c *caller) refillBy(ctx context.Context, refill func(context.Context, *comm.Comm) (*comm.Comm, error)) {
	c.calls.Go(func() {
		var full *comm.Comm
		if full, c.err = refill(ctx, c.comm); c.err == nil {
			c.err, c.comm = c.comm.Close(c.ctx), full
		}
	})
}

func (c *caller) wantError(t *testing.T, class error, text string) {
	t.Helper()
	if c.calls.Wait(); !errors.Is(c.err, class) || !strings.Contains(c.err.Error(), text) {
		t.Errorf("%s got %v, want %v with %q", c.id, c.err, class, text)
	}
}

// wantOneWorld checks that the callers are all of a world, and agree on who has which rank.
func wantOneWorld(t *testing.T, callers ...*caller) {
	t.Helper()
	for _, c := range callers {
		if c.calls.Wait(); c.err != nil {
			t.Fatalf("%s: %v", c.id, c.err)
		}
	}
	want := make([]string, len(callers))
	for _, c := range callers {
		if c.comm.Size() != len(callers) {
			t.Fatalf("%s is in a world of %d", c.id, c.comm.Size())
		}
		want[c.comm.Rank()] = c.id
	}
	var gathering sync.WaitGroup
	for _, c := range callers {
		gathering.Go(func() {
			if got, err := coll.AllgatherValue(c.ctx, c.comm, c.id); err != nil || !slices.Equal(got, want) {
				t.Errorf("%s gathered %v, %v; want %v", c.id, got, err, want)
			}
		})
	}
	gathering.Wait()
}

// waitFor returns once a member has heard what it is waiting for.
func (c *caller) waitFor(t *testing.T, heard func(view) bool) {
	t.Helper()
	b := newBoard(c.fakeMember, c.world.Name, auth.Secrets{Current: []byte(testSecret)})
	var err error
	for v := (view{}); err == nil && !heard(v); v, err = b.look() {
		if !b.pause(c.ctx.Done()) {
			t.Fatalf("%s has heard only %+v", c.id, v)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
}

func (f *fakeCluster) found(t *testing.T, size int, opts ...comm.Option) (callers []*caller) {
	t.Helper()
	for i := range size {
		callers = append(callers, f.join(t, fmt.Sprint("founder", i), size, opts...))
	}
	wantOneWorld(t, callers...)
	return callers
}

// Members that come first and leave at a random moment may or may not have been given ranks.
func TestThoseWhoStayEndInOneWorld(t *testing.T) {
	t.Parallel()
	const size = 3
	for seed := range uint64(16) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			f, random := newFakeCluster(seed), rand.New(rand.NewPCG(seed, 1))
			var stayers []*caller
			var leaving sync.WaitGroup
			for i, stays := range []bool{false, true, false, true, true} {
				c := f.join(t, fmt.Sprint("member", i), size)
				if stays {
					stayers = append(stayers, c)
					continue
				}
				stay := time.Duration(random.IntN(12)) * c.interval()
				leaving.Go(func() {
					time.Sleep(stay)
					c.leave(true)
					if c.calls.Wait(); c.err == nil {
						<-(*core.Comm)(c.comm).Ended()
					}
				})
			}
			var refilling sync.WaitGroup
			for _, c := range stayers {
				refilling.Go(func() {
					c.calls.Wait()
					leaving.Wait()
					for c.err == nil && (c.comm.Size() < size || !isOf(c, "member1", "member3", "member4")) {
						c.refill()
						c.calls.Wait()
					}
				})
			}
			refilling.Wait()
			wantOneWorld(t, stayers...)
		})
	}
}

// isOf is collective.
func isOf(c *caller, ids ...string) bool {
	got, err := coll.AllgatherValue(c.ctx, c.comm, c.id)
	slices.Sort(got)
	agreed, _ := c.comm.Agree(c.ctx, err == nil && slices.Equal(got, ids))
	return agreed
}

func TestThoseWhoShutDownFailAndAreReplaced(t *testing.T) {
	f := newFakeCluster(1)
	callers := f.found(t, 3)
	slices.SortFunc(callers, func(a, b *caller) int { return a.comm.Rank() - b.comm.Rank() })
	for round := range 2 {
		callers[0].leave(true)
		callers = callers[1:]
		for _, c := range callers {
			_, _, c.err = comm.RecvValue[int](c.ctx, c.comm, 0, 0)
			c.wantError(t, faults.ErrProcFailed, "")
			c.refill()
		}
		unfit := f.join(t, fmt.Sprint("unfit", round), 3, comm.WithVar("segment", "1KiB"))
		unfit.wantError(t, faults.ErrMismatch, "segment")
		callers = append(callers, f.join(t, fmt.Sprint("newcomer", round), 3))
		wantOneWorld(t, callers...)
		for rank, c := range callers {
			if c.comm.Rank() != rank {
				t.Errorf("%s has rank %d, want %d", c.id, c.comm.Rank(), rank)
			}
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, text := range []string{testSecret, "troupe-port", "127.0.0.1"} {
		if bytes.Contains(bytes.Join(f.sent, nil), []byte(text)) {
			t.Errorf("gossip carried %q", text)
		}
	}
}

func TestOnlyTheEldestFoundAWorld(t *testing.T) {
	t.Parallel()
	const size, spares = 5, 2
	f := newFakeCluster(1)
	var callers []*caller
	for i := range size + spares {
		callers = append(callers, f.join(t, fmt.Sprint("member", i), size))
		callers[0].waitFor(t, func(v view) bool { return len(v.waiting)+len(v.ranks) > i })
	}
	wantOneWorld(t, callers[:size]...)
	for _, c := range callers[:spares] {
		_ = c.comm.Close(t.Context())
	}
	for _, c := range callers[spares:size] {
		c.refill()
	}
	wantOneWorld(t, callers[spares:]...)
}

func TestAMemberThatTheFounderRefusesIsToldWhy(t *testing.T) {
	t.Parallel()
	f := newFakeCluster(1)
	first := f.join(t, "first", 2)
	first.waitFor(t, func(v view) bool { return len(v.waiting) == 1 })
	f.join(t, "odd", 2, comm.WithVar("tls_dir", authtest.Dir(t))).wantError(t, faults.ErrMismatch, "tls_dir")
	wantOneWorld(t, first, f.join(t, "second", 2))
}

func TestTheSecretChangesByRollingRestarts(t *testing.T) {
	t.Parallel()
	f, changing := newFakeCluster(1), environ("TROUPE_SECRET=new", "TROUPE_SECRET_PREVIOUS="+testSecret)
	callers := []*caller{f.join(t, "old", 2), f.join(t, "early", 2, changing)}
	wantOneWorld(t, callers...)
	for round, secrets := range []comm.Option{changing, secret("new"), secret("new")} {
		callers[0].leave(true)
		stayer := callers[1]
		_, _, stayer.err = comm.RecvValue[int](stayer.ctx, stayer.comm, 1-stayer.comm.Rank(), 0)
		stayer.wantError(t, faults.ErrProcFailed, "")
		stayer.refill()
		callers = []*caller{stayer, f.join(t, fmt.Sprint("restarted", round), 2, secrets)}
		wantOneWorld(t, callers...)
	}
}

func TestMembersOnLoopbackShareTheUsersCookie(t *testing.T) {
	t.Parallel()
	home := func(dir string) comm.Option { return environ("HOME="+dir, "USERPROFILE="+dir) }
	f := newFakeCluster(1)
	f.join(t, "homeless", 2, home("")).wantError(t, faults.ErrArgument, "TROUPE_SECRET")
	stranger := f.join(t, "stranger", 2, home(t.TempDir()))
	stranger.waitFor(t, func(v view) bool { return v.unreadable == 1 })
	f.found(t, 2, home(t.TempDir()))
}

func TestWorldOutlivesMembersThatOnlyDropOutOfTheTopology(t *testing.T) {
	t.Parallel()
	const peerTimeout = 2 * time.Second
	// The worlds run side by side, to share the wait for a verdict.
	worlds := map[int][]*caller{}
	for dropouts := 1; dropouts <= 3; dropouts++ {
		worlds[dropouts] = newFakeCluster(1).found(t, 3, comm.WithVar("peer_timeout", peerTimeout.String()))
	}
	verdictTime, cancel := context.WithTimeout(t.Context(), 2*peerTimeout+peerTimeout/10)
	defer cancel()
	for dropouts, callers := range worlds {
		callers[0].drop(callers[:dropouts])
		for _, c := range callers {
			c.calls.Go(func() {
				if _, _, err := comm.RecvValue[int](verdictTime, c.comm, comm.AnySource, 0); !errors.Is(err, context.DeadlineExceeded) {
					c.err = fmt.Errorf("with %d out of the topology: %w", dropouts, err)
				}
			})
		}
	}
	for _, callers := range worlds {
		wantOneWorld(t, callers...)
		callers[0].leave(true)
		for _, c := range callers[1:] {
			_, _, c.err = comm.RecvValue[int](c.ctx, c.comm, callers[0].comm.Rank(), 0)
			c.wantError(t, faults.ErrProcFailed, "its member has left the cluster")
		}
	}
}

func TestRanksThatAreOutOfTheTopologyStillRefill(t *testing.T) {
	t.Parallel()
	f := newFakeCluster(1)
	callers := f.found(t, 3)
	_ = callers[2].comm.Close(t.Context())
	f.drop(callers)
	callers[0].refill()
	callers[1].refill()
	wantOneWorld(t, callers[0], callers[1], f.join(t, "newcomer", 3))
}

func TestOneMembersDeadlineEndsRefillForAll(t *testing.T) {
	callers := newFakeCluster(1).found(t, 3)
	_ = callers[2].comm.Close(t.Context())
	callers[0].refill()
	callers[1].refillBy(callers[1].ctx, callers[1].world.RefillUpTo) // which settles for less only if all do
	callers[1].awaitInvitation(t, "")
	callers[1].cancel()
	callers[1].wantError(t, context.Canceled, "")
	callers[0].wantError(t, faults.ErrAborted, "2 of 3 members")
}

// awaitInvitation returns once c has heard of a door other than the given one.
func (c *caller) awaitInvitation(t *testing.T, earlier string) string {
	t.Helper()
	for b := c.world.member.Load(); b.pause(c.ctx.Done()); {
		if invitations, _, _ := read[invitation](b.board, b.invitationKey()); len(invitations) > 0 && invitations[0].Door != earlier {
			return invitations[0].Door
		}
	}
	t.Fatal("no invitation came")
	return ""
}

func TestRefillUpToReturnsWhatItHas(t *testing.T) {
	t.Parallel()
	f := newFakeCluster(1)
	callers := f.found(t, 4)
	for _, c := range callers[2:] {
		_ = c.comm.Close(t.Context())
	}
	first, second := callers[0], callers[1]
	waiting, stop := context.WithCancel(first.ctx)
	defer stop()
	first.refillBy(waiting, first.world.RefillUpTo)
	second.refillBy(second.ctx, second.world.RefillUpTo)
	door := first.awaitInvitation(t, "")
	newcomer := f.join(t, "newcomer", 4)
	first.awaitInvitation(t, door)
	first.waitFor(t, func(v view) bool {
		return slices.ContainsFunc(v.ranks, func(n notice) bool { return n.Member == "newcomer" })
	})
	stop()
	callers = []*caller{first, second, newcomer}
	wantOneWorld(t, callers...)
	if newcomer.comm.Rank() != 2 {
		t.Errorf("the newcomer has rank %d", newcomer.comm.Rank())
	}

	for _, c := range callers {
		c.refillBy(c.ctx, c.world.RefillUpTo)
	}
	wantOneWorld(t, append(callers, f.join(t, "last", 4))...)
}

func TestAJoinThatEndsSaysWhatItAwaited(t *testing.T) {
	f := newFakeCluster(1)
	first, stranger := f.join(t, "first", 2), f.join(t, "stranger", 2, secret("another"))
	first.waitFor(t, func(v view) bool { return v.unreadable == 1 && len(v.waiting) == 1 })
	first.cancel()
	first.wantError(t, context.Canceled, "1 of 2 members have called Join; 1 more have another TROUPE_SECRET")
	stranger.leave(true)
	stranger.wantError(t, faults.ErrClosed, "left the cluster")

	founder := f.found(t, 2)[0]
	f.join(t, "large", 3).wantError(t, faults.ErrMismatch, "3 on this member and 2 on member founder")
	spare := f.join(t, "spare", 2)
	spare.waitFor(t, func(v view) bool { return len(v.ranks) == 2 })
	spare.cancel()
	spare.wantError(t, context.Canceled, "Refill")

	_, err := founder.world.join(t.Context(), founder.fakeMember, []comm.Option{secret(testSecret)})
	if !errors.Is(err, faults.ErrArgument) {
		t.Errorf("a second Join got %v", err)
	}
}

func TestBadArgumentsAreRefusedAtOnce(t *testing.T) {
	f := newFakeCluster(1)
	f.join(t, "size", 0).wantError(t, faults.ErrArgument, "size")
	f.join(t, "variable", 2, comm.WithVar("spinn", "0")).wantError(t, faults.ErrArgument, "spinn")
	f.join(t, "exposed", 2, secret(" "), comm.WithVar("ip", "192.0.2.1")).wantError(t, faults.ErrArgument, "TROUPE_SECRET")
	_, joinErr := new(World).Join(t.Context())
	_, refillErr := new(World).Refill(t.Context(), nil)
	_, clusterErr := Peers(nil, 7400)(t.Context())
	_, portErr := Peers(nil, 0)(t.Context())
	for _, err := range []error{joinErr, refillErr, clusterErr, portErr, (&World{Name: " ", Size: 1}).check()} {
		if !errors.Is(err, faults.ErrArgument) {
			t.Errorf("got %v", err)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte{})
	f.Add([]byte{version, 1, 2, 3})
	f.Fuzz(func(t *testing.T, value []byte) {
		b := newBoard(newFakeCluster(1).add("only"), "test", auth.Secrets{Current: []byte(testSecret)})
		b.set(b.noticeKey(), value)
		if notices, unreadable, _ := read[notice](b, b.noticeKey()); len(notices) > 0 || unreadable != min(len(value), 1) {
			t.Errorf("read %v and %d others", notices, unreadable)
		}
	})
}
