package core

import (
	"context"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/match"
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
		k.watch, k.watching = &k.watching, watch{since: now, inquireAt: r.inquiryDelay()}
		if q, ctx := k.request, k.ctx; q != nil && ctx.Done() != nil && r.world.config.Simulation == nil {
			k.watch.stopGuard = r.guard(ctx, q)
		}
	}
	r.patrolBy(now.Add(r.inquiryDelay()))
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

// inquiryDelay is when a call first asks, so that the answers are there before it is logged as slow.
func (r *Rank) inquiryDelay() time.Duration { return min(firstInquiry, r.slowCall()/2) }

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
	again := func(due time.Time) { r.patrolBy(now.Add(max(due.Sub(now), r.inquiryDelay()))) }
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
				"tag", k.note.Tag, "awaits", k.awaits(awaited[k]), "waited", age.Round(time.Millisecond))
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
		if k.agreement != nil {
			awaited[k] = k.agreement.awaits()
		}
		slices.Sort(awaited[k])
		awaited[k] = slices.Compact(awaited[k])
	}
	return awaited
}

// awaits is whom to name for a call that waits directly for some ranks.
func (k *call) awaits(direct []int) []int {
	if k.collective == nil {
		return direct
	}
	return k.collective.awaitedInTheEnd()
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
func (c *Comm) Pending() []Pending { return inspect(c.self, c.self.listPending) }

func (r *Rank) listPending() []Pending {
	r.guardCalls()
	awaited := r.awaitedRanks()
	var pending []Pending
	for k := range r.pendingCalls() {
		p := Pending{Op: k.note.Op, Comm: k.comm.name, Tag: match.Any, Awaits: k.awaits(awaited[k]), Waited: time.Since(k.watch.since)}
		if k.op != nil {
			p.Tag = k.note.Tag
		}
		pending = append(pending, p)
	}
	return pending
}
