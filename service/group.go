// Package service makes the replicas of a long-lived service one group, in which they
// come and go, are upgraded one by one, and call each other.
//
// [Join] finds the other replicas, with no store and no launcher. A [Method] calls one member or
// all of them, and a [View] says who they are, and has a communicator for collectives among them.
// Everything is safe from any goroutine. Errors are a [*faults.Error], as in package comm.
package service

import (
	"context"
	"iter"
	"net"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/engine/rpc"
	"github.com/troupe/troupe/internal/replica"
)

// Config describes a replica.
type Config struct {
	// Name is the service's. Groups with other names ignore each other.
	Name string
	// Listen is the only TCP port that replicas need open, such as ":7400".
	// Unless it is on loopback, TROUPE_SECRET must be set.
	Listen string
	// Peers says where replicas may be. It is asked again and again, and may list this one too.
	Peers Peers
	// Min is the fewest members that may found a group, or serve. It is required. With more than
	// half of the most replicas that ever run together, two groups don't stay in service.
	Min int
	// Meta is shown to all members: a shard, a zone, a version. It may take 16 KiB.
	Meta map[string]string
	// Methods are what this replica serves, from the moment that it is a member.
	Methods []Handler
}

// Group is this process's place among the replicas. If it is expelled or loses
// its quorum, it gets an empty view, and joins again by itself as a new member.
type Group replica.Group

func (g *Group) replica() *replica.Group { return (*replica.Group)(g) }

// Join returns once this process is a member of a group, which it founds with others if there
// is none. ctx bounds only that, and until then the log says what it waits for. The secret, TLS and
// variables are set as for a job. Call [Group.Leave] before the process exits.
func Join(ctx context.Context, config Config, opts ...comm.Option) (*Group, error) {
	g, err := replica.Join(ctx, replica.Config{
		Name: config.Name, Listen: config.Listen, Peers: config.Peers, Min: config.Min, Meta: config.Meta, Methods: unwrap(config.Methods),
	}, core.NewConfig(opts))
	return (*Group)(g), err
}

// Over makes a group of a communicator's ranks, for tests and jobs. It is collective. Min is 1,
// and nobody rejoins. The group lasts until [Group.Leave] or the end of the rank, and c stays open.
func Over(ctx context.Context, c *comm.Comm, methods ...Handler) (*Group, error) {
	g, err := replica.Over(ctx, (*core.Comm)(c), unwrap(methods))
	return (*Group)(g), err
}

// Member is a replica, for as long as it stays in its group.
type Member struct {
	ID   comm.MemberID
	Meta map[string]string // shared, so don't change it
}

func memberOf(m rpc.Member) Member { return Member{comm.MemberID(m.ID), m.Meta} }

// View is who is in the group. Members that see an epoch see the same members in it. A view is
// no lock: a member that is cut off may keep its own for twice peer_timeout, or longer if it was paused.
type View struct {
	Epoch   uint64   // rises with every change
	Members []Member // oldest first; empty while this process is in no group
	Self    Member
	Serving bool // it has at least Min members
	// Comm has the members, in that order, and is nil in an empty view. The group owns it. When the view ends,
	// calls on it and on all that was derived from it give ErrRevoked, and all are freed. Revoking it starts a new
	// epoch with the same members. Close does nothing, and Shrink, Retry, Grow and SwapNetmod are ErrArgument.
	Comm *comm.Comm
}

func viewOf(v replica.View) View {
	view := View{Epoch: v.Epoch, Self: memberOf(v.Self), Serving: v.Serving, Comm: (*comm.Comm)(v.Comm)}
	if len(v.Members) > 0 {
		view.Members = make([]Member, len(v.Members))
	}
	for i, m := range v.Members {
		view.Members[i] = memberOf(m)
	}
	return view
}

// View returns the current view.
func (g *Group) View() View { return viewOf(g.replica().View()) }

// Views yields the current view, and then later ones. A slow reader skips to the
// newest. It ends with ctx, or after the empty view that [Group.Leave] brings.
func (g *Group) Views(ctx context.Context) iter.Seq[View] {
	return func(yield func(View) bool) {
		for v := range g.replica().Views(ctx) {
			if !yield(viewOf(v)) {
				return
			}
		}
	}
}

// Leave takes this process out of the group, and fails no call. It has the members agree on a view without this
// one, serves until all of them have that view, and then waits for the calls that are under way. Meanwhile
// this process keeps its last view, and its handlers can still make calls.
//
// If ctx ends first, Leave cancels the handlers and returns ctx's error, after at most two more seconds in
// which it tells the others. Either way it frees the port and ends [Group.Views]. Leaving again does nothing.
func (g *Group) Leave(ctx context.Context) error { return g.replica().Leave(ctx) }

// Addr returns the address that the replica listens on. It is nil for a group from [Over].
func (g *Group) Addr() net.Addr { return g.replica().Addr() }

// Events returns the bus that carries the group's fault events, across rejoins. Leave closes it, unless the group is from [Over].
func (g *Group) Events() *faults.Bus { return g.replica().Bus() }

// Vars returns this member's variables, as bound to the latest view's communicator. When
// the process joins again, call it again: settings carry over, and counters start from zero.
func (g *Group) Vars() *comm.Vars { return (*comm.Comm)(g.replica().LatestComm()).Vars() }
