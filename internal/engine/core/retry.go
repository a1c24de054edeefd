package core

import (
	"context"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/engine/recovery"
	"github.com/troupe/troupe/internal/engine/recovery/agree"
	"github.com/troupe/troupe/internal/network/membership"
)

// An attempt of Retry is one agreement. Unless it succeeds undisturbed, it ends
// in a successor, since the members' steps may have made different numbers of calls.
//
// An attempt can be given up before a member's program has come to it, and the
// others may then send to that member in the successor. So its mailbox opens the
// successor as soon as it hears of the decision, and each member tells a partner
// of the decision before its first frame there.

// agreements is a communicator's series, with what Retry keeps beside it.
type agreements struct {
	*recovery.Series
	punctuality
	comm      *Comm
	stepping  int64 // the attempt that is under way, or 0
	opened    int64 // the latest attempt whose successor has been opened
	unclaimed *Comm // that successor, until the program comes to its attempt
}

func (c *Comm) openAgreements() *agreements {
	s := &agreements{Series: c.self.votes.Open(recovery.SeriesID{Context: c.context.ID}, &c.scope), comm: c}
	s.Retried = s.followGivenUpAttempts
	return s
}

// followGivenUpAttempts acts on the latest attempt that was given up. Only its successor is of any use.
func (s *agreements) followGivenUpAttempts(number int64) {
	if number <= s.opened || s.comm.scope.Closing {
		return
	}
	s.dropUnclaimed()
	s.opened, s.unclaimed = number, s.openProspective(number)
	s.unclaimed.formLike(s.comm)
	if s.stepping != 0 {
		s.comm.failAttempt() // the step may be waiting for members that have gone on
	}
}

// openProspective opens an attempt's successor. That is to take the communicator's place, and so is its sibling.
func (s *agreements) openProspective(number int64) *Comm {
	child := s.openSuccessor(number)
	child.leaveParent()
	s.comm.parent.adopt(child)
	child.birth, child.prospective = s.comm.birth, true
	return child
}

func (s *agreements) dropUnclaimed() {
	if unclaimed := s.unclaimed; unclaimed != nil {
		s.unclaimed = nil
		unclaimed.discard()
	}
}

// claimSuccessor returns the successor of the attempt that the program has come to.
func (s *agreements) claimSuccessor(number int64) (child *Comm) {
	if s.opened == number && s.unclaimed != nil {
		child, s.unclaimed = s.unclaimed, nil
		return child
	}
	child = s.openProspective(number)
	if s.Outcome(number) == agree.Decided {
		child.applyRevoke() // a later attempt has been given up as well, and what was sent in this one is lost
	}
	s.opened = max(s.opened, number)
	return child
}

// formLike gives c the members of its predecessor.
func (c *Comm) formLike(old *Comm) {
	if !c.formed {
		c.form(func() []*membership.Member { return old.members })
		c.setGroups(old.local, old.remote)
	}
}

// Attempt is how one attempt of Retry has ended.
type Attempt struct {
	Next      *Comm // the communicator to go on with
	Succeeded bool
	Shrunk    bool  // ranks were lost, so the step is to be repeated
	Failure   error // of the step on this rank
	// Interrupted says that the step's context was cancelled before it returned, for a failure elsewhere.
	Interrupted bool
}

// Attempt runs a step on this rank, and agrees on the outcome. If Next is not c, then c is closed.
func (c *Comm) Attempt(ctx context.Context, step func(context.Context) error) (Attempt, error) {
	calls.RequireContext(ctx)
	result := Attempt{Next: c}
	var note calls.Note
	c.Begin(&note, "Retry", faults.None, faults.None)
	note.SetContext(ctx)
	if note.Refusal() != nil {
		return result, c.End(&note, note.Refusal())
	}
	number, stepCtx, err := c.beginAttempt(ctx)
	if err != nil {
		return result, c.End(&note, err)
	}
	if stepCtx != nil {
		result.Failure = c.runStep(stepCtx, step)
	}
	_, err = Do(ctx, c, "Retry", func() (struct{}, error) { return struct{}{}, c.decideAttempt(ctx, number, &result) })
	return result, err
}

// beginAttempt counts an attempt, and returns the context for its step. That is nil if the attempt is given up, or is about to be.
func (c *Comm) beginAttempt(ctx context.Context) (number int64, stepCtx context.Context, err error) {
	if c.isView() {
		return 0, nil, errGroupOwns
	}
	c.self.Enter()
	defer c.self.Leave()
	if err := c.refusesAgreement(); err != nil {
		return 0, nil, err
	}
	s := c.agreements
	s.stepping, c.step.firstBirth = s.Next(), c.self.births+1
	if s.Outcome(s.stepping) != agree.Pending || ctx.Err() != nil {
		return s.stepping, nil, nil
	}
	return s.stepping, c.beginStep(ctx), nil
}

// runStep takes the attempt back if the step panics. The rank then fails, and
// the others go on without it; or its program recovers, and its next attempt is the one that they wait for.
func (c *Comm) runStep(ctx context.Context, step func(context.Context) error) error {
	returned := false
	defer func() {
		if !returned {
			c.self.Enter()
			defer c.self.Leave()
			c.failAttempt()
			c.agreements.stepping, c.step.running, c.step.context = 0, false, nil
			c.agreements.Retract()
		}
	}()
	err := step(ctx)
	returned = true
	return err
}

func (c *Comm) decideAttempt(ctx context.Context, number int64, result *Attempt) error {
	r, s := c.self, c.agreements
	r.Enter()
	if c.scope.Closing {
		defer r.Leave()
		s.stepping, c.step.running, c.step.context = 0, false, nil
		return c.scope.Unusable
	}
	result.Interrupted = c.step.failed
	if result.Failure != nil {
		c.failAttempt() // others may be waiting for this rank
	}
	c.step.running = false
	child := s.claimSuccessor(number)
	value, err := s.decide(ctx, "Retry", number, agree.Value{OK: result.Failure == nil, Calls: agree.Retry, Revoked: c.scope.Revoked})
	s.stepping = 0
	// Even a step that has succeeded on all that are left is repeated without
	// those that are gone: one of them may have revoked c before it went.
	shrinks := value.Shrinks() && !c.isInter()
	if err == nil && (shrinks || !value.OK) || err != nil && (value.GivenUp || c.step.failed) {
		c.clearUpAfterStep() // others may enter meanwhile
	}
	c.step.context = nil
	if c.scope.Closing {
		value, err = agree.Value{}, c.scope.Unusable
	}
	result.Shrunk, result.Succeeded = err == nil && shrinks, err == nil && value.OK && !shrinks
	if err != nil && !value.GivenUp || result.Succeeded && !value.Revoked {
		r.Leave()
		_, _ = child.complete(ctx, errCommClosed, nil) // it is not needed
		return err
	}
	c.handOver(child, number, value, result.Shrunk)
	r.Leave()
	if result.Shrunk {
		c.reportLeftBehind(value.Gone)
	}
	result.Next = child
	return err
}

// handOver closes c in favour of the successor that an attempt has decided on.
func (c *Comm) handOver(child *Comm, number int64, decision agree.Value, shrinks bool) {
	r, s := c.self, c.agreements
	child.scope.Name = c.scope.Name
	child.inherit(c)
	child.prospective = false
	c.passChildrenTo(child)
	child.collectives.Inherit(&c.collectives)
	if shrinks {
		child.form(c.survivors(decision))
	} else {
		child.formLike(c)
		child.agreements.withdraw()
		r.votes.Drop(child.agreements.Series)
		child.agreements, s.comm, s.Scope = s, child, &child.scope
	}
	if decision.GivenUp {
		child.givenUpIn = number
	}
	c.closeRevoked()
}

// closeRevoked revokes and closes c. Unlike Close, it doesn't wait for sends or for the news to be heard, since a member may be frozen.
func (c *Comm) closeRevoked() {
	r := c.self
	c.applyRevoke()
	c.beginClose(errCommClosed)
	var never mailbox.Signal
	_ = r.Await(context.Background(), &never, mailbox.When(func() bool { return c.scope.OnlySendsLeft() }))
	if r.ending == nil {
		c.scope.Closed, c.scope.Reported = true, true
		c.discard()
	}
}
