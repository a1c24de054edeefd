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
	s.opened, s.unclaimed = number, s.openSuccessor(number)
	s.unclaimed.formLike(s.comm)
	if s.stepping != 0 {
		s.comm.applyRevoke() // the step may be waiting for members that have gone on
	}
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
	child = s.openSuccessor(number)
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
}

// Attempt runs a step on this rank, and agrees on the outcome. If Next is not c, then c is closed.
func (c *Comm) Attempt(ctx context.Context, step func() error) (Attempt, error) {
	calls.RequireContext(ctx)
	result := Attempt{Next: c}
	var note calls.Note
	c.Begin(&note, "Retry", faults.None, faults.None)
	if note.Refusal() != nil {
		return result, c.End(&note, note.Refusal())
	}
	number, isOver, err := c.beginAttempt()
	if err != nil {
		return result, c.End(&note, err)
	}
	if !isOver && ctx.Err() == nil {
		result.Failure = c.runStep(step)
	}
	_, err = Do(c, "Retry", func() (struct{}, error) { return struct{}{}, c.decideAttempt(ctx, number, &result) })
	return result, err
}

// beginAttempt counts an attempt, and reports whether it has an outcome already.
func (c *Comm) beginAttempt() (number int64, isOver bool, err error) {
	c.self.Enter()
	defer c.self.Leave()
	if err := c.refusesAgreement(); err != nil {
		return 0, false, err
	}
	s := c.agreements
	s.stepping = s.Next()
	return s.stepping, s.Outcome(s.stepping) != agree.Pending, nil
}

// runStep takes the attempt back if the step panics. The rank then fails, and
// the others go on without it; or its program recovers, and its next attempt is the one that they wait for.
func (c *Comm) runStep(step func() error) error {
	returned := false
	defer func() {
		if !returned {
			c.Revoke()
			c.self.Enter()
			defer c.self.Leave()
			c.agreements.stepping = 0
			c.agreements.Retract()
		}
	}()
	err := step()
	returned = true
	return err
}

func (c *Comm) decideAttempt(ctx context.Context, number int64, result *Attempt) error {
	r, s := c.self, c.agreements
	r.Enter()
	if c.scope.Closing {
		defer r.Leave()
		s.stepping = 0
		return c.scope.Unusable
	}
	if result.Failure != nil {
		c.applyRevoke() // others may be waiting for this rank
		r.Engine.Report()
	}
	child := s.claimSuccessor(number)
	value, err := s.Agree(ctx, "Retry", number, agree.Value{OK: result.Failure == nil, Calls: agree.Retry, Revoked: c.scope.Revoked})
	s.stepping = 0
	if c.scope.Closing {
		value, err = agree.Value{}, c.scope.Unusable
	}
	// Even a step that has succeeded on all that are left is repeated without
	// those that are gone: one of them may have revoked c before it went.
	result.Shrunk = err == nil && value.Shrinks() && !c.isInter()
	result.Succeeded = err == nil && value.OK && !result.Shrunk
	if err != nil && !value.GivenUp || result.Succeeded && !value.Revoked {
		r.Leave()
		_, _ = child.complete(ctx, errCommClosed, nil) // it is not needed
		return err
	}
	c.handOver(child, number, value, result.Shrunk)
	r.Leave()
	result.Next = child
	return err
}

// handOver closes c in favour of the successor that an attempt has decided on.
func (c *Comm) handOver(child *Comm, number int64, decision agree.Value, shrinks bool) {
	r, s := c.self, c.agreements
	child.scope.Name = c.scope.Name
	child.inherit(c)
	child.collectives.Inherit(&c.collectives)
	if shrinks {
		child.form(c.survivors(decision))
	} else {
		child.formLike(c)
		r.votes.Drop(child.agreements.Series)
		child.agreements, s.comm, s.Scope = s, child, &child.scope
	}
	if decision.GivenUp {
		child.givenUpIn = number
	}
	// Unlike Close, this doesn't wait for sends or for the news to be heard, since a member may be frozen.
	c.applyRevoke()
	c.beginClose(errCommClosed)
	var never mailbox.Signal
	_ = r.Await(context.Background(), &never, mailbox.When(func() bool { return c.scope.OnlySendsLeft() }))
	if r.ending == nil {
		c.scope.Closed, c.scope.Reported = true, true
		c.discard()
	}
}
