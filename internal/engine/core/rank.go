package core

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"
	"golang.org/x/sys/cpu"

	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/collective"
	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/engine/p2p"
	"github.com/troupe/troupe/internal/engine/pipe"
	"github.com/troupe/troupe/internal/engine/recovery"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/rendezvous"
	"github.com/troupe/troupe/internal/network/transport"
)

// Rank is one member of a world, in this process.
type Rank struct {
	_ cpu.CacheLinePad
	mailbox.Mailbox

	world  *World
	member *membership.Member
	first  *Comm // its world communicator, which may be closed
	driven bool  // a body's return ends it, and not the closing of its last communicator

	comms   map[uint64]*Comm
	ending  error // what its calls return once it has begun to end
	cause   error // why its end is an error
	ended   chan struct{}
	outcome membership.End // what its peers are told, once it has begun to end
	ports   []*rendezvous.Port
	votes   recovery.Votes
	gaveUp  bool // its end has stopped waiting for them

	incarnations []*Incarnation // in groups of services

	births       uint64 // how many communicators it has made
	stepContexts []*stepContext
	cancelBody   atomic.Pointer[context.CancelCauseFunc] // set while a body runs under agree_timeout; it needs no mailbox
	expelled     atomic.Bool                             // by agree_timeout

	calls       calls.Table
	p2p         p2p.Rank
	collectives collective.Rank
	pipes       pipe.Set

	// failure is why the rank must fail, noted by a goroutine that can't end it on the spot. It needs no mailbox.
	failure atomic.Pointer[failure]

	// goroutine runs its body, or has started it. It is 0 if that is not known, and needs no mailbox.
	goroutine atomic.Uint64

	watermarks watermarks
	_          cpu.CacheLinePad
}

func newRank(w *World, member *membership.Member) *Rank {
	r := &Rank{world: w, member: member, comms: map[uint64]*Comm{}, ended: make(chan struct{})}
	r.Init((*rankHost)(r), w.node.Endpoint(member), w.settings, w.config.Platform)
	r.calls.Init(&r.Mailbox, calls.Config{
		Host: (*rankHost)(r), WorldRank: member.ID.Rank, Observers: w.config.Observers, Failed: w.callFailed,
		Logger: w.logger, AskedFor: w.askedFor, Unmatched: r.describeUnmatched,
	})
	r.p2p.Init(&r.Mailbox, &r.calls)
	r.pipes.Init(&r.Mailbox)
	failed := func() bool { return r.cause != nil }
	r.votes.Init(&r.Mailbox, failed)
	r.collectives.Init(w.collectives, &r.Mailbox, &r.calls, failed)
	r.Hosted = w.config.System != nil
	return r
}

// openComms lists the rank's communicators in a fixed order.
func (r *Rank) openComms() []*Comm {
	return slices.SortedFunc(maps.Values(r.comms), func(a, b *Comm) int { return cmp.Compare(a.context.ID, b.context.ID) })
}

// rankHost is a Rank as its mailbox and its calls see it.
type rankHost Rank

func (h *rankHost) Lost(peer *transport.Peer) {
	r, member := (*Rank)(h), peer.Member
	if peer.Lost() != nil {
		return
	}
	r.Engine.Lose(&peer.Peer, member.Err())
	r.pipes.Lost(member)
	r.votes.Lose(member)
	if member.ID.Job != r.member.ID.Job {
		r.forgetGuests()
	}
	if member.Fate().Failed() {
		r.p2p.Failed = append(r.p2p.Failed, member)
	}
	for _, c := range r.openComms() {
		if _, among := c.rankOf[member]; among && c.formed {
			c.context.ReviewWildcards()
			c.agreements.Lose(member)
			c.commits.Lose(member)
			c.agreements.reviewAttendance()
			c.loseInStep()
		}
	}
	for _, in := range r.incarnations {
		in.lose(member)
	}
}

func (h *rankHost) Broken(cause error) { (*Rank)(h).breakDown(cause) }

func (h *rankHost) Exited(cause error) { (*Rank)(h).failSoon(cause) }

func (h *rankHost) Resting() { h.calls.Resting() }

func (h *rankHost) CallbackFailed(who string, recovered any) error {
	return (*Rank)(h).callbackFailed(who, recovered)
}

func (h *rankHost) AwaitFailure() { (*Rank)(h).failNow() }

func (h *rankHost) Oversized() bool {
	return h.collectives.Oversized() || h.p2p.Spare.Oversized() || h.Engine.Oversized() || h.Endpoint.Oversized()
}

func (h *rankHost) Trim() {
	h.collectives.Trim()
	h.p2p.Spare.Trim()
	h.Engine.Trim()
	h.Endpoint.Trim()
}

func (h *rankHost) Received(ctx actor.Context) {
	if received := h.world.config.Received; received != nil {
		received(h.first, ctx)
	}
}
