package core

import (
	"context"
	"fmt"
	"maps"

	"golang.org/x/sys/cpu"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/board"
	"github.com/troupe/troupe/internal/link"
	"github.com/troupe/troupe/internal/message"
	"github.com/troupe/troupe/internal/rank"
	"github.com/troupe/troupe/internal/wire"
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
	closed   bool
	revoked  bool
	calls    int

	partners map[int]*message.Partner
	recent   [8]*message.Partner // by rank, modulo the length
	wildcards
	collectives
	agreements agreements // Agree and Shrink
	commits    agreements // SwapNetmod and SetAll
	stepping   bool       // a step of Retry is running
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
	c.context.ID, c.context.Host, c.agreements.comm = id.context, (*contextHost)(c), c
	c.commits.comm, c.commits.channel = c, wire.Ordered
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
func (c *Comm) form(list func() []*link.Member) {
	f := c.family
	f.forming.Do(func() { f.shared = c.self.world.newRoster(list()) })
	c.roster, c.formed = f.shared, true
	c.context.Rank = c.rankOf[c.self.member]
	c.local = span{0, len(c.members)}
	c.remote = c.local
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
	}
	c.recent[index&7] = p
	return p
}

// indexOf returns which member a link is with.
func (c *Comm) indexOf(peer *message.Peer) (index int, among bool) {
	index, among = c.rankOf[memberOf(peer)]
	return index, among
}

func memberOf(peer *message.Peer) *link.Member { return peer.Link.(*link.Peer).Member }

// admits says why a call can't start, if it can't.
func (c *Comm) admits(ctx context.Context) error {
	if c.unusable != nil {
		return c.unusable
	}
	return ctx.Err()
}

// stop refuses new calls and cancels those in progress.
func (c *Comm) stop(cause error) {
	if !c.closed {
		c.closed, c.unusable = true, cause
		c.self.cancelCalls(cause, func(k *call) bool { return k.comm == c })
	}
}

// release frees what a stopped communicator without calls still has.
func (c *Comm) release() {
	if c.self.comms[c.context.ID] == c {
		delete(c.self.comms, c.context.ID)
		c.self.world.leave(c.family, c)
		c.stand()
		c.forgetKeys()
	}
}

// Close says that this rank is done with c. The last one ends a rank that has no body.
// It returns an error if that rank has given up on delivering its messages.
func (c *Comm) Close(ctx context.Context) error {
	requireContext(ctx)
	r := c.self
	r.Enter()
	if c.closed {
		r.Leave()
		return nil
	}
	c.stop(errCommClosed)
	if len(r.comms) > 1 || r.driven {
		c.closeContext(ctx)
	}
	last := !r.driven && (len(r.comms) == 0 || len(r.comms) == 1 && r.comms[c.context.ID] == c)
	r.Leave()
	if !last {
		return nil
	}
	r.end(ctx, nil)
	return r.cause
}

func (c *Comm) closeContext(ctx context.Context) {
	r := c.self
	var never rank.Signal
	_ = r.Await(context.Background(), &never, when(func() bool { return c.calls == 0 })) // matched transfers complete
	if c.repeatNotices() {
		// The members must hear why this rank left before they hear that it has.
		r.Leave()
		ctx, cancel := withGrace(ctx)
		_ = r.world.node.Flush(ctx)
		cancel()
		r.Enter()
	}
	if r.ending == nil {
		c.discard()
	}
}

// discard closes a communicator that has no calls.
func (c *Comm) discard() {
	if c.stop(errCommClosed); c.self.ending == nil {
		c.context.Farewell = c.agreements.started + 1
		c.self.Engine.Close(&c.context)
	}
	c.release()
}

// contextHost is a Comm as the engine sees it.
type contextHost Comm

func (h *contextHost) Expects(header *wire.Header, signature *wire.Signature) bool {
	return (*Comm)(h).expects(callID{header.Channel, header.Tag}, int(header.Source), signature)
}

func (h *contextHost) Handle(from *message.Peer, f *wire.Frame) {
	c := (*Comm)(h)
	if f.Kind == wire.Vote {
		series := &c.agreements
		if f.Channel == c.commits.channel {
			series = &c.commits
		}
		series.receive(memberOf(from), f)
		return
	}
	index, among := c.indexOf(from)
	switch {
	case !among:
	case f.Kind == wire.Closed:
		c.self.Engine.PartnerClosed(c.partner(index))
		c.reviewWildcards()
		c.lose(index, loss{confirmed: true, absentFrom: f.Tag})
	case f.Kind == wire.Inquiry:
		c.answerInquiry(index, f)
	case f.Kind == wire.Passed:
		c.passed(index, f)
	}
}
