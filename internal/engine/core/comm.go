package core

import (
	"context"
	"fmt"
	"maps"

	"golang.org/x/sys/cpu"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/board"
	"github.com/troupe/troupe/internal/message"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/transport"
	"github.com/troupe/troupe/internal/network/wire"
)

var (
	errNilComm    = fmt.Errorf("%w: the communicator is nil", faults.ErrArgument)
	errCommClosed = fmt.Errorf("%w: this rank is done with the communicator", faults.ErrClosed)
)

// span is a run of a communicator's members.
type span struct{ first, count int }

// Comm is one rank's handle on a communicator.
type Comm struct {
	_       cpu.CacheLinePad
	self    *Rank
	context message.Context
	family  *family
	roster
	formed bool // it has its roster
	// local is this rank's group, and remote the one that it sends to. They differ in an intercommunicator.
	local, remote span

	unusable error // why new calls are refused
	closing  bool  // Close or the rank's end has begun
	closed   bool  // it takes no more part in collectives either
	reported bool  // Close has reported the failures that nobody has seen
	backlog  backlog
	revoked  bool
	calls    int

	partners map[int]*message.Partner
	recent   [8]*message.Partner // by rank, modulo the length
	wildcards
	collectives
	agreements *series // of Agree, Shrink and Retry
	commits    *series // of SwapNetmod and SetAll
	givenUpIn  int64   // the attempt of Retry that c succeeds, if that was given up
	seatless   bool    // it has yet to look for a board
	counts     messageCounts

	seat       *board.Seat
	unmapBoard func()

	name    string
	info    map[string]string
	handler func(*Comm, error)
	_       cpu.CacheLinePad
}

// newComm opens a context whose members are yet to be known. It inherits from the parent, if any.
func (r *Rank) newComm(id familyID, parent *Comm) *Comm {
	c := &Comm{self: r, partners: map[int]*message.Partner{}}
	c.context.ID, c.context.Host = id.context, (*contextHost)(c)
	c.agreements, c.commits = r.openSeries(seriesID{Context: id.context}, c), r.openSeries(seriesID{id.context, true}, c)
	if parent != nil {
		c.handler, c.info = parent.handler, maps.Clone(parent.info)
	}
	c.family = r.world.join(id, c)
	r.comms[id.context] = c
	r.Engine.Open(&c.context)
	if c.revoked {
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
	c.context.Rank = c.rankOf[c.self.member]
	c.local = span{0, len(c.members)}
	c.remote = c.local
	c.agreements.formed()
	c.commits.formed()
}

// Rank returns this rank's place in its group.
func (c *Comm) Rank() int { return c.context.Rank - c.local.first }

// Size returns the size of this rank's group.
func (c *Comm) Size() int { return c.local.count }

func (c *Comm) isInter() bool { return c.local != c.remote }

// partner returns this rank's dealings with the member at an index.
func (c *Comm) partner(index int) *message.Partner {
	if p := c.recent[index&7]; p != nil && p.Rank == index {
		return p
	}
	return c.findPartner(index)
}

func (c *Comm) findPartner(index int) *message.Partner {
	p := c.partners[index]
	if p == nil {
		p = &message.Partner{Peer: &c.self.Endpoint.Peer(c.members[index]).Peer, Rank: index}
		c.partners[index] = p
		if c.givenUpIn != 0 && index != c.context.Rank {
			c.agreements.state.Announce(c.givenUpIn, index)
		}
	}
	c.recent[index&7] = p
	return p
}

// indexOf returns which member a link is with.
func (c *Comm) indexOf(peer *message.Peer) (index int, among bool) {
	index, among = c.rankOf[memberOf(peer)]
	return index, among
}

func memberOf(peer *message.Peer) *membership.Member { return peer.Link.(*transport.Peer).Member }

// admits says why a call can't start, if it can't.
func (c *Comm) admits(ctx context.Context) error {
	if c.unusable != nil {
		return c.unusable
	}
	return ctx.Err()
}

// contextHost is a Comm as the engine sees it.
type contextHost Comm

func (h *contextHost) Expects(header *wire.Header, signature *wire.Signature) bool {
	return (*Comm)(h).expects(idOf(header, signature), int(header.Source), signature)
}

func (h *contextHost) Handle(from *message.Peer, f *wire.Frame) {
	c := (*Comm)(h)
	index, among := c.indexOf(from)
	switch {
	case !among:
	case f.Kind == wire.Closed:
		isNews := c.self.Engine.PartnerClosed(c.partner(index))
		if isNews {
			c.reviewWildcards()
		}
	case f.Kind == wire.Inquiry:
		c.answerInquiry(index, f)
	case f.Kind == wire.Passed:
		c.passed(index, f)
	case f.Kind == wire.Waiting:
		c.waiting(index, f)
	}
}
