package core

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"golang.org/x/sys/cpu"

	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/rendezvous"
	"github.com/troupe/troupe/internal/network/transport"
)

// Rank is one member of a world, in this process.
type Rank struct {
	_ cpu.CacheLinePad
	mailbox.Mailbox

	world    *World
	member   *membership.Member
	first    *Comm // its world communicator, which may be closed
	observed bool
	driven   bool // a body's return ends it, and not the closing of its last communicator

	comms   map[uint64]*Comm
	failed  []*membership.Member // in the order in which their links were lost
	ending  error                // what its calls return once it has begun to end
	cause   error                // why its end is an error
	ended   chan struct{}
	outcome membership.End // what its peers are told, once it has begun to end
	ports   []*rendezvous.Port
	votes   votes
	backlog int  // the calls in the backlogs of all its communicators
	gaveUp  bool // its end has stopped waiting for them
	unseen  unseen

	oldest, newest   *call
	spareCall        *call
	spareCalls       int
	spareCollective  *collective
	spareCollectives int
	requests         requests
	glancing         []*Request // those of the engine's glances
	concluded        int        // how many of them have ended

	patrolTimer *time.Timer
	patrolAt    time.Time // zero unless the timer is set
	trimAt      time.Time // zero unless a trim is planned

	callbacks
	callsByAlgorithm [128]uint64
	watermarks       watermarks
	_                cpu.CacheLinePad
}

func newRank(w *World, member *membership.Member) *Rank {
	r := &Rank{world: w, member: member, observed: len(w.config.Observers) > 0, comms: map[uint64]*Comm{}, ended: make(chan struct{})}
	var scheduler mailbox.Scheduler
	if w.config.Simulation != nil {
		scheduler = w.config.Simulation.Scheduler(member.ID.Rank)
	}
	r.Init((*rankHost)(r), w.node.Endpoint(member), w.settings, scheduler)
	r.openVotes()
	r.Hosted = w.config.System != nil
	if r.observed {
		r.turn = make(chan struct{}, 1)
	}
	return r
}

// openComms lists the rank's communicators in a fixed order.
func (r *Rank) openComms() []*Comm {
	return slices.SortedFunc(maps.Values(r.comms), func(a, b *Comm) int { return cmp.Compare(a.context.ID, b.context.ID) })
}

// rankHost is a Rank as its mailbox sees it.
type rankHost Rank

func (h *rankHost) Lost(peer *transport.Peer) {
	r, member := (*Rank)(h), peer.Member
	if peer.Lost() != nil {
		return
	}
	r.Engine.Lose(&peer.Peer, member.Err())
	if member.ID.Job != r.member.ID.Job {
		r.forgetGuests()
	}
	if member.Fate().Failed() {
		r.failed = append(r.failed, member)
	}
	for _, c := range r.openComms() {
		if _, among := c.rankOf[member]; among && c.formed {
			c.reviewWildcards()
			c.agreements.lose(member)
			c.commits.lose(member)
		}
	}
}

func (h *rankHost) Broken(cause error) { (*Rank)(h).breakDown(cause) }

func (h *rankHost) Exited(cause error) { (*Rank)(h).failSoon(cause) }

func (h *rankHost) SettleGlances() { (*Rank)(h).settleGlances() }

func (h *rankHost) Resting() {
	(*Rank)(h).guardCalls()
	(*Rank)(h).planTrim()
}

func (h *rankHost) Received(ctx actor.Context) {
	if received := h.world.config.Received; received != nil {
		received(h.first, ctx)
	}
}
