// Package replica keeps a process in its service's group: it joins, changes the view, leaves, and joins again.
//
// # Views
//
// Whoever wants a change revokes the view's communicator, and so does a member's end. All members then
// exchange their wishes in one attempt of Retry, and each works the next view out from the result.
// So views agree because Retry does, and package membership alone decides who has failed.
//
// # Joining
//
// Package admission finds or founds the group. A candidate is admitted once all the members
// say that it is ready. Members go on surveying, and give way to a better group when they find one.
//
// A failure is final for a rank, so each application is made by a new one: see [core.Incarnation].
// A rank that gives its application up ends, since it may have been admitted all the same.
//
// # Goroutines
//
// One goroutine, in Group.run, owns the incarnation and the view. It shares what is under
// Group.mu with the program. That lock may be taken with the rank's mailbox held, and before admission's.
package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/engine/rpc"
	"github.com/troupe/troupe/internal/network"
	"github.com/troupe/troupe/internal/network/admission"
	"github.com/troupe/troupe/internal/network/membership"
)

const (
	maxNameBytes = 256
	maxMetaBytes = 16 << 10
)

// features are what this release can do, beyond what every release can. A pair of members uses those that both have.
var features = []string{rpc.FeatureTrace}

var (
	errLeft    = fmt.Errorf("%w: this process has left its group", faults.ErrClosed)
	errNoGroup = fmt.Errorf("%w: this process is in no group", faults.ErrNoQuorum)
)

// Config describes a replica. Package service has its documented twin.
type Config struct {
	Name, Listen string
	Peers        func(context.Context) ([]string, error)
	Min          int
	Meta         map[string]string
	Methods      []rpc.Handler
}

// View is what the program sees of a view. It never changes.
type View struct {
	Epoch   uint64
	Members []rpc.Member
	Self    rpc.Member
	Serving bool
	Comm    *core.Comm
}

// Group is a process's place in a service. It is safe for concurrent use.
type Group struct {
	service *rpc.Service

	config    Config
	features  []string
	admission *admission.Process[detail]
	replica   *core.Replica // nil for a group over a communicator
	stack     network.Stack
	logger    *slog.Logger
	bus       *faults.Bus
	timeout   time.Duration // the variable peer_timeout

	// stay ends when the program asks to leave, and life when that may wait no longer.
	life, stay       context.Context
	endLife, endStay context.CancelFunc
	joined, done     chan struct{}
	outcome          error // of run; set before done is closed

	mu         sync.Mutex
	view       View
	changed    chan struct{} // closed and replaced when view changes
	ended      bool
	latestComm *core.Comm
	waitsFor   string
}

type groupKey struct{}

// Incoming returns the group whose handler has ctx, and who has called it.
func Incoming(ctx context.Context) (*Group, rpc.Member) {
	g, _ := ctx.Value(groupKey{}).(*Group)
	from, _ := rpc.Caller(ctx)
	return g, from
}

func newGroup(config Config, observers []rpc.Observer, moreFeatures []string) (g *Group, err error) {
	g = &Group{
		config: config, features: slices.Concat(features, moreFeatures),
		joined: make(chan struct{}), done: make(chan struct{}), changed: make(chan struct{}),
	}
	if g.service, err = rpc.NewService(context.WithValue(context.Background(), groupKey{}, g), config.Name, config.Methods); err != nil {
		return nil, err
	}
	for _, observer := range observers {
		g.service.Observe(observer)
	}
	g.life, g.endLife = context.WithCancel(context.Background())
	g.stay, g.endStay = context.WithCancel(g.life)
	return g, nil
}

func (c *Config) check() error {
	metaBytes := 0
	for key, value := range c.Meta {
		metaBytes += len(key) + len(value) + 1
	}
	_, _, badListen := net.SplitHostPort(c.Listen)
	switch {
	case c.Min < 1:
		return fmt.Errorf("%w: Min is %d, but must be at least 1; more than half of the replicas keeps them one group", faults.ErrArgument, c.Min)
	case len(c.Name) > maxNameBytes:
		return fmt.Errorf("%w: Name takes %d bytes, and the limit is %d", faults.ErrArgument, len(c.Name), maxNameBytes)
	case c.Listen == "":
		return fmt.Errorf("%w: Listen is empty, but must be an address such as \":7400\"", faults.ErrArgument)
	case badListen != nil:
		return fmt.Errorf("%w: Listen must be an address such as \":7400\": %w", faults.ErrArgument, badListen)
	case metaBytes > maxMetaBytes:
		return fmt.Errorf("%w: Meta takes %d bytes, and the limit is %d", faults.ErrArgument, metaBytes, maxMetaBytes)
	}
	return nil
}

func userError(op string, cause error) error {
	if cause == nil {
		return nil
	}
	return &faults.Error{Op: op, Rank: faults.None, Peer: faults.None, Tag: faults.None, Err: cause}
}

// Join returns once this process is a member.
func Join(ctx context.Context, config Config, options core.Config) (*Group, error) {
	calls.RequireContext(ctx)
	config.Name, config.Listen, config.Meta = strings.TrimSpace(config.Name), strings.TrimSpace(config.Listen), maps.Clone(config.Meta)
	if err := cmp.Or(config.check(), ctx.Err()); err != nil {
		return nil, userError("Join", err)
	}
	g, err := newGroup(config, options.MethodObservers, options.Features)
	if err != nil {
		return nil, userError("Join", err)
	}
	if g.replica, err = core.OpenReplica(ctx, config.Name, config.Listen, options); err != nil {
		return nil, userError("Join", err)
	}
	g.stack, g.logger, g.bus, g.timeout = g.replica.Stack, g.replica.Logger, g.replica.Bus, g.replica.Settings.PeerTimeout
	g.admission = admission.New(g.stay, admission.Config[detail]{
		Name: config.Name, Door: g.replica.Door, Stack: g.stack, Timeout: g.timeout,
		Peers: config.Peers, Waiting: g.waitFor, Fits: g.checkMembers, Check: checkEntry,
	})
	go g.run()
	if err := g.awaitJoined(ctx); err != nil {
		return nil, userError("Join", err)
	}
	return g, nil
}

func (g *Group) awaitJoined(ctx context.Context) error {
	for {
		select {
		case <-g.joined:
			return nil
		case <-g.done:
			return g.outcome
		case <-ctx.Done():
			reason := g.reason()
			g.endLife()
			<-g.done
			return fmt.Errorf("it was waiting for %s: %w", reason, ctx.Err())
		case <-g.stack.After(g.timeout):
			g.logger.Warn("Join is still waiting", "for", g.reason())
		}
	}
}

// waitFor says why this process is in no group yet.
func (g *Group) waitFor(reason string) {
	g.mu.Lock()
	isNews := reason != g.waitsFor
	g.waitsFor = reason
	g.mu.Unlock()
	if isNews {
		g.logger.Info("waiting to join", "for", reason)
	}
}

func (g *Group) reason() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return cmp.Or(g.waitsFor, "its peers to answer")
}

func (g *Group) hasJoined() bool {
	select {
	case <-g.joined:
		return true
	default:
		return false
	}
}

// Name returns the group's name.
func (g *Group) Name() string { return g.config.Name }

// Left reports whether Leave has been called, or the group's life has ended otherwise.
func (g *Group) Left() bool { return g.stay.Err() != nil }

// Service returns where its calls are made.
func (g *Group) Service() *rpc.Service { return g.service }

// Observe adds an observer of the calls that begin from now on.
func (g *Group) Observe(observer rpc.Observer) { g.service.Observe(observer) }

// Bus returns the bus of its events.
func (g *Group) Bus() *faults.Bus { return g.bus }

// Addr returns the address that it listens on, or nil.
func (g *Group) Addr() net.Addr {
	if g.replica == nil {
		return nil
	}
	return g.replica.Door.Addr()
}

// LatestComm returns the communicator of the latest view that had one.
func (g *Group) LatestComm() *core.Comm {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.latestComm
}

// Shares reports whether this member and another of its view both have a feature.
func (g *Group) Shares(id membership.MemberID, feature string) bool {
	s := g.admission.Standing()
	return s != nil && slices.ContainsFunc(s.Members, func(e entry) bool { return e.ID == id && g.shares(&e, feature) })
}

func (g *Group) shares(other *entry, feature string) bool {
	return slices.Contains(g.features, feature) && slices.Contains(other.Detail.Features, feature)
}

// View returns the current view.
func (g *Group) View() View {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.view
}

// Views yields the current view and then later ones, until ctx ends or the process has left.
func (g *Group) Views(ctx context.Context) iter.Seq[View] {
	return func(yield func(View) bool) {
		for yielded := uint64(0); ctx.Err() == nil; {
			g.mu.Lock()
			view, changed, ended := g.view, g.changed, g.ended
			g.mu.Unlock()
			if view.Epoch > yielded && !yield(view) || ended {
				return
			}
			yielded = view.Epoch
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}
}

// announce wakes those who wait for a change. mu must be held.
func (g *Group) announce() {
	close(g.changed)
	g.changed = make(chan struct{})
}

// withdraw gives the program an empty view, unless it has one, and makes its calls fail.
func (g *Group) withdraw(cause error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.view.Members) > 0 {
		g.view = View{Epoch: g.view.Epoch + 1, Self: g.view.Self}
		g.admission.See(g.view.Epoch)
	}
	g.service.Refuse(g.view.Self, cause)
	g.admission.Stand(nil)
	g.announce()
}

// Leave takes this process out of its group for good.
func (g *Group) Leave(ctx context.Context) error {
	calls.RequireContext(ctx)
	again := g.stay.Err() != nil
	if ctx.Err() != nil {
		g.endLife()
	}
	defer context.AfterFunc(ctx, g.endLife)()
	g.endStay()
	<-g.done
	if again || !errors.Is(g.outcome, context.Canceled) {
		return nil
	}
	return userError("Leave", fmt.Errorf("it has stopped without waiting for all calls: %w", cmp.Or(ctx.Err(), g.outcome)))
}

// finish ends the group's life, once it has no incarnation.
func (g *Group) finish(outcome error) {
	g.withdraw(errLeft)
	g.endStay()
	if g.replica != nil {
		g.replica.Close(g.life)
	}
	g.endLife()
	g.mu.Lock()
	g.ended = true
	g.announce()
	g.mu.Unlock()
	g.outcome = outcome
	close(g.done)
}
