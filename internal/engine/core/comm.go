package core

import (
	"context"
	"fmt"

	"golang.org/x/sys/cpu"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/collective"
	"github.com/troupe/troupe/internal/engine/p2p"
	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/engine/recovery"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/transport"
	"github.com/troupe/troupe/internal/network/wire"
)

var errCommClosed = fmt.Errorf("%w: this rank is done with the communicator", faults.ErrClosed)

// span is a run of a communicator's members.
type span struct{ first, count int }

// Comm is one rank's handle on a communicator.
type Comm struct {
	_       cpu.CacheLinePad
	self    *Rank
	scope   calls.Scope // its pending calls, its name, and whether it takes more
	context p2p.Context // its messages
	family  *family
	roster
	formed bool // it has its roster
	// local is this rank's group, and remote the one that it sends to. They differ in an intercommunicator.
	local, remote span

	collectives collective.Context
	agreements  *agreements      // of Agree, Shrink and Retry
	commits     *recovery.Series // of SwapNetmod, SetAll and Grow
	givenUpIn   int64            // the attempt of Retry that c succeeds, if that was given up
	prospective bool             // it is a successor that Retry has yet to hand over to
	step        step
	lineage
	view *view // of a service, if c is its communicator or is derived from that

	// mismatchAtClose is what the comparison with the members that closed earlier has found.
	mismatchAtClose error

	info    map[string]string
	handler func(*Comm, error)
	_       cpu.CacheLinePad
}

// newComm opens a context whose members are yet to be known. It inherits from the parent, if any.
func (r *Rank) newComm(id familyID, parent *Comm) *Comm {
	r.births++
	c := &Comm{self: r, lineage: lineage{birth: r.births}}
	parent.adopt(c)
	c.scope.Init(&r.calls)
	c.context.Open(&r.p2p, id.context, &c.scope, (*contextHost)(c))
	c.collectives.Open(&r.collectives, &c.scope, &c.context, (*contextHost)(c))
	c.agreements, c.commits = c.openAgreements(), r.votes.Open(recovery.SeriesID{Context: id.context, Commits: true}, &c.scope)
	if parent != nil {
		c.inherit(parent)
		c.view = parent.view
	}
	c.family = r.world.join(id, c)
	r.comms[id.context] = c
	if c.scope.Revoked {
		c.applyRevoke()
	}
	return c
}

// form gives c its members, among which is this rank. One rank of the process lists them for all.
func (c *Comm) form(list func() []*membership.Member) {
	f := c.family
	f.forming.Do(func() {
		f.shared = c.self.world.newRoster(list())
		c.self.world.bus.Reserve(eventsPerRank * len(f.shared.members))
	})
	c.roster, c.formed = f.shared, true
	c.setGroups(span{0, len(c.members)}, span{0, len(c.members)})
	c.agreements.attend()
	c.agreements.Form(c.rankOf)
	c.commits.Form(c.rankOf)
}

// setGroups says which of c's members are this rank's group, and which it sends to.
func (c *Comm) setGroups(local, remote span) {
	c.local, c.remote = local, remote
	c.scope.Rank, c.scope.Members, c.scope.Peers = c.rankOf[c.self.member]-local.first, c.members, c.Peers()
	c.context.Form(c.rankOf, remote.first)
	c.collectives.Form(c.topology)
}

// Scope returns c as its calls see it, or nil for a nil c.
func (c *Comm) Scope() *calls.Scope {
	if c == nil {
		return nil
	}
	return &c.scope
}

// Messages returns the context in which the user's messages travel, or nil for a nil c.
func (c *Comm) Messages() *p2p.Context {
	if c == nil {
		return nil
	}
	return &c.context
}

// Collectives returns the context in which c's collectives run, or nil for a nil c.
func (c *Comm) Collectives() *collective.Context {
	if c == nil {
		return nil
	}
	return &c.collectives
}

// Rank returns this rank's place in its group.
func (c *Comm) Rank() int { return c.scope.Rank }

// Size returns the size of this rank's group.
func (c *Comm) Size() int { return c.local.count }

func (c *Comm) isInter() bool { return c.local != c.remote }

// indexOf returns which member a link is with.
func (c *Comm) indexOf(peer *message.Peer) (index int, among bool) {
	index, among = c.rankOf[memberOf(peer)]
	return index, among
}

func memberOf(peer *message.Peer) *membership.Member { return peer.Link.(*transport.Peer).Member }

// admits says why a call can't start, if it can't.
func (c *Comm) admits(ctx context.Context) error {
	if c.scope.Unusable != nil {
		return c.scope.Unusable
	}
	return ctx.Err()
}

// contextHost is a Comm as its messages and its collectives see it.
type contextHost Comm

func (h *contextHost) Met(index int) {
	if h.givenUpIn != 0 && index != h.context.Rank {
		h.agreements.Announce(h.givenUpIn, index)
	}
}

func (h *contextHost) Expects(header *wire.Header, signature *wire.Signature) bool {
	return h.collectives.Expects(header, signature)
}

func (h *contextHost) Handle(from *message.Peer, f *wire.Frame) {
	c := (*Comm)(h)
	index, among := c.indexOf(from)
	switch {
	case !among:
	case f.Kind == wire.Closed:
		c.context.PartnerClosed(index)
	default:
		c.collectives.Handle(index, f)
	}
}

func (h *contextHost) Revoke() { (*Comm)(h).applyRevoke() }
