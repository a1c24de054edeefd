package core

import (
	"context"
	"fmt"
	"slices"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/collective"
	"github.com/troupe/troupe/internal/engine/recovery/agree"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/wire"
)

var errInStep = fmt.Errorf("%w: a step of Retry can't call Agree, Shrink or Retry on its own communicator", faults.ErrArgument)

// commit settles whether all members make a change, after a collective in which
// they compared their plans. failure is how that ended here, and is returned.
func (c *Comm) commit(ctx context.Context, op string, failure error) (agree.Value, error) {
	own := agree.Value{OK: failure == nil, Calls: agree.Agree}
	if failure != nil {
		if !c.scope.Closed { // others may wait for this rank's vote, but there is no need to wait for theirs
			c.commits.Contribute(c.commits.Next(), own)
		}
		return agree.Value{}, failure
	}
	if c.scope.Closed {
		return agree.Value{}, c.scope.Unusable
	}
	// Every member has entered the call, so the wait ends by itself.
	decision, err := c.commits.Agree(context.WithoutCancel(ctx), op, c.commits.Next(), own)
	// A member that is missing may only have closed c, as Retry does. It goes on in the successor, without the change.
	decision.OK = decision.OK && len(decision.Gone) == 0
	return decision, err
}

// refusesAgreement says why Agree, Shrink or Retry can't start, if it can't.
func (c *Comm) refusesAgreement() error {
	switch {
	case c.scope.Closing:
		return c.scope.Unusable
	case c.agreements.stepping != 0:
		// A member whose step fails early would skip the call, so the others' would meet its next one.
		return errInStep
	}
	return nil
}

// decide is the program's part in an agreement.
func (s *agreements) decide(ctx context.Context, op string, number int64, own agree.Value) (agree.Value, error) {
	s.arrive(number)
	return s.Agree(ctx, op, number, own)
}

// Agree returns the AND of the flags of the members that took part.
func (c *Comm) Agree(ctx context.Context, ok bool) (bool, error) {
	calls.RequireContext(ctx)
	c.self.Enter()
	defer c.self.Leave()
	if err := c.refusesAgreement(); err != nil {
		return false, err
	}
	value, err := c.agreements.decide(ctx, "Agree", c.agreements.Next(), agree.Value{OK: ok, Calls: agree.Agree})
	return value.OK && err == nil, err
}

// Shrink makes a communicator of the members that are agreed to be left.
func (c *Comm) Shrink(ctx context.Context) (*Comm, error) {
	calls.RequireContext(ctx)
	r := c.self
	if c.isInter() {
		return nil, collective.ErrInter
	}
	if c.isView() {
		return nil, errGroupOwns
	}
	r.Enter()
	if err := c.refusesAgreement(); err != nil {
		r.Leave()
		return nil, err
	}
	number := c.agreements.Next()
	child := c.agreements.openSuccessor(number)
	value, err := c.agreements.decide(ctx, "Shrink", number, agree.Value{OK: true, Calls: agree.Shrink})
	if child != nil {
		child.collectives.Inherit(&c.collectives)
	}
	r.Leave()
	if err == nil {
		c.reportLeftBehind(value.Gone)
	}
	return child.complete(ctx, err, c.survivors(value))
}

// openSuccessor opens the communicator that an agreement may decide on. A member does
// so before it contributes, so after a complete agreement it is open everywhere.
func (s *agreements) openSuccessor(number int64) *Comm {
	c := s.comm
	child := c.self.newComm(familyID{wire.Mix(s.ID.Context, ^uint64(number)), c.family.id.group}, c)
	child.scope.Name = c.scope.Name
	return child
}

func (c *Comm) survivors(decision agree.Value) func() []*membership.Member {
	return func() []*membership.Member {
		return slices.DeleteFunc(slices.Clone(c.members), func(member *membership.Member) bool {
			_, gone := slices.BinarySearch(decision.Gone, c.rankOf[member])
			return gone
		})
	}
}
