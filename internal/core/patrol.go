package core

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/match"
	"github.com/troupe/troupe/internal/wire"
)

// A collective that has waited firstInquiry asks those it awaits, and again each time its age has doubled.
const (
	firstInquiry      = 100 * time.Millisecond
	longestInquiryGap = 5 * time.Second
)

// guardCalls sees to the calls that are pending when the rank rests: nobody polls for their contexts from now on.
func (r *Rank) guardCalls() {
	if r.newest == nil || r.newest.watch != nil {
		return
	}
	now := time.Now()
	for k := r.newest; k != nil && k.watch == nil; k = k.previous {
		k.watch, k.watching = &k.watching, watch{since: now, inquireAt: firstInquiry}
		if q, ctx := k.request, k.ctx; q != nil && ctx.Done() != nil && r.world.config.Simulation == nil {
			k.watch.stopGuard = r.guard(ctx, q)
		}
	}
	r.patrolBy(now.Add(min(firstInquiry, r.slowCall())))
}

func (r *Rank) guard(ctx context.Context, q *Request) (stop func() bool) {
	return context.AfterFunc(ctx, func() {
		r.Endpoint.Post(func() {
			if !q.finished() {
				q.progress().call.cancel(ctx.Err())
			}
		})
	})
}

func (r *Rank) dropWatch(k *call) {
	if k.watch.stopGuard != nil {
		k.watch.stopGuard()
	}
	k.watch, k.watching.stopGuard = nil, nil
}

func (r *Rank) slowCall() time.Duration {
	if r.Settings.SlowCall == 0 {
		return 100 * 365 * 24 * time.Hour
	}
	return r.Settings.SlowCall
}

func (r *Rank) patrolBy(deadline time.Time) {
	if r.world.config.Simulation != nil || r.ending != nil || !r.patrolAt.IsZero() && !r.patrolAt.After(deadline) {
		return
	}
	if r.patrolTimer == nil {
		patrol := r.patrol
		r.patrolTimer = time.AfterFunc(time.Hour, func() { r.Endpoint.Post(patrol) })
	}
	r.patrolAt = deadline
	r.patrolTimer.Reset(time.Until(deadline))
}

func (r *Rank) patrol() {
	r.patrolAt = time.Time{}
	now := time.Now()
	r.trimIfDue(now)
	// Each patrol looks at every call, so calls that come due one after another have to share one.
	again := func(due time.Time) { r.patrolBy(now.Add(max(due.Sub(now), min(firstInquiry, r.slowCall())))) }
	var awaited map[*call][]int
	for k := range r.pendingCalls() {
		w := k.watch
		if w == nil {
			continue
		}
		age := now.Sub(w.since)
		inquires, logs := k.op == nil && age >= w.inquireAt, !w.logged && age >= r.slowCall()
		if awaited == nil && (inquires || logs) {
			awaited = r.awaitedRanks()
		}
		if inquires {
			w.inquireAt = age + min(age, longestInquiryGap)
			k.inquire(awaited[k])
		}
		if logs {
			w.logged = true
			r.world.logger.Warn("slow call", "op", k.note.Op, "communicator", k.comm.name, "rank", k.comm.Rank(),
				"tag", k.note.Tag, "awaits", awaited[k], "waited", age.Round(time.Millisecond))
		}
		if k.op == nil {
			again(w.since.Add(w.inquireAt))
		}
		if !w.logged && r.Settings.SlowCall > 0 {
			again(w.since.Add(r.Settings.SlowCall))
		}
	}
}

// awaitedRanks lists whom each pending call waits for, where that is known.
func (r *Rank) awaitedRanks() map[*call][]int {
	awaited := map[*call][]int{}
	for op := range r.Engine.Pending() {
		switch owner := op.Owner.(type) {
		case *collective:
			awaited[owner.call] = append(awaited[owner.call], op.Partner.Rank)
		case *call:
			awaited[owner] = []int{owner.note.Peer}
		}
	}
	for k := range r.pendingCalls() {
		if x := k.collective; x != nil && x.onBoard {
			awaited[k] = []int{x.awaited}
		}
		slices.Sort(awaited[k])
		awaited[k] = slices.Compact(awaited[k])
	}
	return awaited
}

func (k *call) inquire(awaited []int) {
	c, x := k.comm, k.collective
	if x == nil {
		c.agreements.watchAll()
		return
	}
	for _, index := range awaited {
		header := wire.Header{Kind: wire.Inquiry, Context: c.context.ID, Channel: x.id.channel, Tag: x.id.tag}
		c.self.Engine.Tell(c.partner(index).Peer, header, wire.Bytes(&x.signature))
	}
}

func (c *Comm) answerInquiry(from int, f *wire.Frame) {
	var theirs wire.Signature
	copy(wire.Bytes(&theirs), f.Payload)
	id := callID{f.Channel, f.Tag}
	expected := c.expects(id, from, &theirs)
	if c.find(id) != nil {
		return
	}
	if expected || id.channel == wire.Ordered && id.tag > c.sequence {
		if expected && theirs.NeedsAll() {
			c.abortIfShorthanded(id)
		}
		return
	}
	var ours []byte
	if past := &c.history[id.tag&7]; id.channel == wire.Ordered && past.sequence == id.tag {
		ours = wire.Bytes(&past.signature)
	}
	header := wire.Header{Kind: wire.Passed, Context: c.context.ID, Channel: id.channel, Tag: id.tag}
	c.self.Engine.Tell(c.partner(from).Peer, header, ours)
}

// abortIfShorthanded ends a collective that needs all the members if one has ended, although this
// rank has yet to call it. Those who wait for this rank would else never get to wait for that one.
func (c *Comm) abortIfShorthanded(id callID) {
	for _, member := range c.members {
		// This rank forgets the keys that it is done with, so a member may have finished after such a call.
		if err := member.Err(); err != nil && (id.channel == wire.Ordered || member.Fate().Failed()) {
			c.foresee(id, c.abort(id, "", err))
			return
		}
	}
}

// passed takes a member's word that it has left a collective. All that it sent for it has come by now.
func (c *Comm) passed(from int, f *wire.Frame) {
	x := c.find(callID{f.Channel, f.Tag})
	if x == nil {
		return
	}
	theirs := x.signature
	if copy(wire.Bytes(&theirs), f.Payload); theirs != x.signature {
		x.fail(wire.Mismatch(c.context.Rank, &x.signature, from, &theirs))
		return
	}
	stuck := x.onBoard && x.awaited == from && !c.seat.Met()
	for op := range c.self.Engine.Pending() {
		stuck = stuck || op.Owner == x && op.Unmatched() && op.Partner.Rank == from
	}
	if stuck {
		x.fail(fmt.Errorf("%w: rank %d has left the collective", faults.ErrAborted, from))
	}
}

// Pending is a call that has not ended. Package comm has its documented twin.
type Pending struct {
	Op     string
	Comm   string
	Tag    int
	Awaits []int
	Waited time.Duration
}

// Pending lists the calls of c's rank, on all its communicators, oldest first.
func (c *Comm) Pending() []Pending {
	r := c.self
	r.Enter()
	defer r.Leave()
	r.guardCalls()
	awaited := r.awaitedRanks()
	var pending []Pending
	for k := range r.pendingCalls() {
		p := Pending{Op: k.note.Op, Comm: k.comm.name, Tag: match.Any, Awaits: awaited[k], Waited: time.Since(k.watch.since)}
		if k.op != nil {
			p.Tag = k.note.Tag
		}
		pending = append(pending, p)
	}
	return pending
}
