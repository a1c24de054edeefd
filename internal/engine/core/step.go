package core

import (
	"context"
	"slices"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/membership"
)

// An attempt of Retry has failed as soon as one member's step has, or a member has ended.
// Whoever sees that tells the others, with a revoke that says so. Each member then abandons
// its own step: it revokes what was derived from the communicator, and cancels the step's
// context. A plain Revoke does neither.
//
// A failed attempt ends in a successor, so the news needs no number. If it comes before
// the step has begun, it is about the next one.

// step is a communicator's part in the attempts that are made on it.
type step struct {
	context    *stepContext // from the start of a step until its attempt is decided
	running    bool         // the step has yet to return
	failed     bool         // the current or next attempt has, somewhere
	firstBirth uint64       // of the communicators that were made during the attempt
	follows    bool         // the rank hears of every member's failure, without a link to each
}

// beginStep returns the context for a step that is about to run.
func (c *Comm) beginStep(parent context.Context) context.Context {
	s := &c.step
	s.context, s.running = c.stepContextFor(parent), true
	if !s.follows {
		s.follows = true
		c.self.Endpoint.Follow(c.members)
	}
	if s.failed || !c.isInter() && slices.ContainsFunc(c.members, hasEnded) {
		c.failAttempt()
	}
	return &valuesFrom{s.context.Context, parent}
}

func hasEnded(member *membership.Member) bool { return member.Fate() != membership.Alive }

// loseInStep takes the news that a member has ended. Only an intercommunicator's attempt can succeed without it.
func (c *Comm) loseInStep() {
	if c.step.running && !c.isInter() {
		c.failAttempt()
	}
}

// failAttempt acts on a failed attempt. Each process passes the news on, in case the first teller dies.
func (c *Comm) failAttempt() {
	w := c.self.world
	if c.scope.Closed {
		return
	}
	c.self.Engine.Report() // a call that needed a failed member keeps that error
	if !c.step.failed {
		c.step.failed = true
		w.spreadFailedAttempt(c.family.id)
		if c.formed && !c.family.failureTold.Swap(true) {
			c.family.revokeTold.Store(true)
			w.node.Monitor.Tell(c.processes, c.revokeNotice())
		}
	}
	c.applyRevoke()
	if c.step.running {
		c.abandonStep()
	}
	c.self.Engine.Report()
}

// spreadFailedAttempt gives the news to this process's members, once.
func (w *World) spreadFailedAttempt(id familyID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f := w.families[id]
	if f == nil {
		w.rememberRevoke(revocation{id, true})
		return
	}
	if !f.attemptFailed {
		f.attemptFailed = true
		for _, c := range f.sortedHandles() {
			c.self.Endpoint.Post(c.failAttempt)
		}
	}
}

// abandonStep cancels the context last, so that the calls on revoked communicators give ErrRevoked.
func (c *Comm) abandonStep() {
	for _, derived := range c.descendants() {
		derived.applyRevoke()
	}
	c.self.Engine.Report()
	if c.step.context != nil {
		c.step.context.cancel(faults.ErrRevoked)
	}
}

// clearUpAfterStep closes what a failed attempt has made, which the step had no way to hand over.
func (c *Comm) clearUpAfterStep() {
	c.abandonStep()
	for _, derived := range c.descendants() {
		// One that the program has yet to get belongs to the call that is making it.
		if derived.birth >= c.step.firstBirth && derived.formed && !derived.prospective && !derived.scope.Closing {
			derived.closeRevoked()
		}
	}
}

// maxStepContexts bounds those that a rank keeps for reuse.
const maxStepContexts = 64

// stepContext serves a communicator's steps until one is abandoned. It can't be cancelled when a
// step succeeds, since requests may outlive the step, and a new one for each would pile up in its parent.
type stepContext struct {
	context.Context
	cancel     context.CancelCauseFunc
	parentDone <-chan struct{} // contexts that differ only in their values share it
	user       *Comm
}

func (c *Comm) stepContextFor(parent context.Context) *stepContext {
	r, done := c.self, parent.Done()
	r.stepContexts = slices.DeleteFunc(r.stepContexts, func(old *stepContext) bool { return old.Err() != nil })
	for _, old := range r.stepContexts {
		if old.parentDone == done && (old.user == c || old.user.scope.Closed && old.user.step.context == nil) {
			old.user = c
			return old
		}
	}
	fresh := &stepContext{parentDone: done, user: c}
	fresh.Context, fresh.cancel = context.WithCancelCause(parent)
	r.stepContexts = append(r.stepContexts[max(0, len(r.stepContexts)-maxStepContexts+1):], fresh)
	return fresh
}

// cancelContexts ends the contexts that a rank which is ending has given to its program.
func (r *Rank) cancelContexts() {
	for _, c := range r.comms {
		if c.step.context != nil {
			c.step.context.cancel(r.ending)
		}
	}
	for _, old := range r.stepContexts {
		old.cancel(r.ending)
	}
	r.stepContexts = nil
}

// valuesFrom is a context with the values of another.
type valuesFrom struct {
	context.Context
	values context.Context
}

func (v *valuesFrom) Value(key any) any {
	// Package context finds a context's cause, and whom to register a child with, by a key whose value is that context.
	if own := v.Context.Value(key); own == any(v.Context) {
		return own
	}
	return v.values.Value(key)
}
