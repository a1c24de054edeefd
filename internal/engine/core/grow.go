package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/recovery/agree"
)

// The old members alone decide whether they grow, by the quorum of their own communicator. If the
// newcomers had a say in that, enough of them could go on as the job while the old members went on without them.
//
//  1. Both groups agree on whether all have merged.
//  2. The old members commit.
//  3. Those that have committed tell the newcomers, in another agreement of both groups. The rest only close.

// Grow takes in the next group that calls GrowInto at the root's port.
func (c *Comm) Grow(ctx context.Context, name string, root int) (*Comm, error) {
	var merged *Comm
	inter, err := c.Accept(ctx, name, root)
	if err == nil {
		defer inter.Close(ctx)
		merged, err = inter.mergeAll(ctx)
	}
	if errors.Is(err, faults.ErrNoQuorum) { // that was both groups' quorum, and c may well have its own
		err = fmt.Errorf("%w: most members of the two groups are out of reach", faults.ErrProcFailed)
	}
	c.self.Enter()
	decision, err := c.commit(ctx, "Grow", err)
	c.self.Leave()
	if err == nil && decision.OK {
		_, _ = inter.confirm(ctx, true) // newcomers that miss it are like any member that fails
	} else {
		err = cmp.Or(err, c.notGrown(decision))
	}
	return c.keepOrClose(ctx, merged, err)
}

// GrowInto is the newcomers' side of Grow. They take the other group's netmod for their own links too.
func (c *Comm) GrowInto(ctx context.Context, name string, root int) (*Comm, error) {
	m := &meeting{ctx: ctx, comm: c, root: root, role: connects}
	defer m.releaseRoute()
	inter, err := m.connect(name)
	if err != nil {
		return nil, err
	}
	defer inter.Close(ctx)
	merged, err := inter.mergeAll(ctx)
	if err != nil {
		return nil, err
	}
	decision, err := inter.confirm(ctx, true)
	// The old members come first, and Gone is sorted.
	if old := inter.remote.count; err == nil && len(decision.Gone) >= old && decision.Gone[old-1] == old-1 {
		err = inter.notGrown(decision)
	}
	if err == nil {
		m.adoptRoute()
	}
	return c.keepOrClose(ctx, merged, err)
}

// mergeAll merges a new intercommunicator, and fails unless all the members that are left have.
func (c *Comm) mergeAll(ctx context.Context) (*Comm, error) {
	merged, failure := c.Merge(ctx, false)
	decision, err := c.confirm(ctx, failure == nil)
	if err == nil && decision.OK {
		return merged, nil
	}
	return c.keepOrClose(ctx, merged, cmp.Or(failure, err, c.notGrown(decision)))
}

// confirm agrees on a new intercommunicator. Each member comes here or discards it, so the wait ends by itself.
func (c *Comm) confirm(ctx context.Context, ok bool) (agree.Value, error) {
	c.self.Enter()
	defer c.self.Leave()
	if err := c.refusesAgreement(); err != nil {
		return agree.Value{}, err
	}
	// agree_timeout doesn't apply: the old members may be waiting for a verdict.
	return c.agreements.Agree(context.WithoutCancel(ctx), "Agree", c.agreements.Next(), agree.Value{OK: ok, Calls: agree.Agree})
}

// notGrown explains a decision of c's against growing.
func (c *Comm) notGrown(decision agree.Value) error {
	for _, rank := range decision.Gone {
		if member := c.members[rank]; member.Fate().Failed() {
			return member.Err()
		}
	}
	return fmt.Errorf("%w: another member couldn't merge, so none has", faults.ErrAborted)
}

// keepOrClose gives merged c's name, or closes it after an error, if there is one to close.
func (c *Comm) keepOrClose(ctx context.Context, merged *Comm, err error) (*Comm, error) {
	if err == nil {
		merged.SetName(c.Name())
		return merged, nil
	}
	if merged != nil {
		merged.Close(ctx)
	}
	return nil, err
}
