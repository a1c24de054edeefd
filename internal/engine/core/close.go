package core

import (
	"context"
	"fmt"
	"slices"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/mailbox"
)

// A communicator closes in three steps, by Close or with its rank:
//
//  1. beginClose refuses new calls, and cancels all but the nonblocking sends and
//     collectives. Those are its backlog: the program may have dropped their requests.
//  2. Once only sends are left, closeContext refuses the members' messages, and tells
//     the members that no more will come. The sends' offers are ahead of that news.
//  3. The sends end, as each is received or refused.
//
// A rank refuses messages before it waits for anything. So ranks that close with
// sends to each other end each other's waits.

// Close says that this rank is done with c. The last one ends a rank that has no body.
// It returns an error if messages were not delivered, and no other call has said so.
func (c *Comm) Close(ctx context.Context) error {
	calls.RequireContext(ctx)
	r := c.self
	r.Enter()
	if c.scope.Closing || c.isView() {
		r.Leave()
		return nil
	}
	c.beginClose(errCommClosed)
	var err error
	if len(r.comms) > 1 || r.driven {
		err = c.finishClose(ctx)
	}
	last := !r.driven && (len(r.comms) == 0 || len(r.comms) == 1 && r.comms[c.context.ID] == c)
	r.Leave()
	if !last {
		return err
	}
	r.end(ctx, nil)
	return calls.JoinCauses(err, r.cause)
}

// beginClose is the first step of closing. cause is what calls get from now on.
func (c *Comm) beginClose(cause error) {
	r := c.self
	if c.scope.Closing {
		return
	}
	c.scope.BeginClose(cause)
	if c.agreements.comm == c {
		c.agreements.dropUnclaimed()
	}
	c.scope.Closed = !c.scope.AwaitsCollectives()
	if !c.scope.Closed {
		r.Engine.RefuseOffers(&c.context.Context)
	}
	c.scope.CancelAllButBacklog(cause)
}

// finishClose closes a communicator whose rank may live on.
func (c *Comm) finishClose(ctx context.Context) error {
	r := c.self
	idle := mailbox.When(func() bool { return c.scope.Pending() == 0 })
	err := r.drain(ctx, []*Comm{c}, idle)
	if err != nil {
		c.stop(fmt.Errorf("%w: Close stopped waiting: %w", faults.ErrClosed, err))
		var never mailbox.Signal
		_ = r.Await(context.Background(), &never, idle) // matched transfers complete
		c.closeContext(ctx)
	}
	c.scope.Reported = true
	return calls.JoinCauses(r.calls.TakeUnseen(func(s *calls.Scope) bool { return s == &c.scope }), c.mismatchAtClose)
}

// drainAll closes the communicators of a rank that is finishing, and waits for their backlogs until ctx ends.
func (r *Rank) drainAll(ctx context.Context) {
	comms := r.openComms()
	for _, c := range comms {
		c.beginClose(errRankDone)
	}
	if !r.calls.HasBacklog() {
		return // the news of the rank's end serves for all its communicators
	}
	ctx = r.world.config.Platform.Draining(ctx, r.member.ID.Rank)
	err := r.drain(ctx, comms, func() bool { return !r.calls.HasBacklog() })
	r.gaveUp = ctx.Err() != nil // the calls often have the same context, and may have noticed first
	if err != nil {
		cause := fmt.Errorf("%w: this rank stopped waiting at its end: %w", faults.ErrProcFailed, err)
		r.calls.CancelBacklog(cause)
	}
}

// drain takes closing communicators through the second step, each as soon as it is
// ready, and then waits until done. It returns ctx's error if that ends first.
func (r *Rank) drain(ctx context.Context, comms []*Comm, done mailbox.When) error {
	var never mailbox.Signal
	onlySends := func(c *Comm) bool { return c.scope.OnlySendsLeft() }
	for open := slices.Clone(comms); len(open) > 0; {
		ready := -1
		err := r.Await(ctx, &never, mailbox.When(func() bool {
			ready = slices.IndexFunc(open, onlySends)
			return ready >= 0
		}))
		if err != nil {
			return err
		}
		open[ready].closeContext(ctx)
		open = slices.Delete(open, ready, ready+1)
	}
	return r.Await(ctx, &never, done)
}

// closeContext is the second step of closing. It may leave the mailbox for a while.
func (c *Comm) closeContext(ctx context.Context) {
	r := c.self
	c.scope.Closed = true
	if r.ending != nil || r.comms[c.context.ID] != c {
		return
	}
	if c.repeatNotices() {
		// The members must hear why this rank left before they hear that it has.
		r.Leave()
		ctx, cancel := withGrace(ctx)
		_ = r.world.node.Monitor.Flush(ctx)
		cancel()
		r.Enter()
	}
	if r.ending == nil {
		c.discard()
	}
}

// discard closes a communicator that has no calls, other than the sends of its backlog.
func (c *Comm) discard() {
	if !c.scope.Closed {
		c.stop(errCommClosed)
	}
	if c.self.ending == nil {
		c.self.Engine.Close(&c.context.Context)
	}
	c.release()
}

// stop refuses new calls and cancels all those in progress.
func (c *Comm) stop(cause error) {
	if !c.scope.Closing {
		c.scope.Unusable = cause
	}
	c.scope.Closing, c.scope.Closed = true, true
	c.scope.CancelAll(cause)
}

// release frees what a closed communicator still has. Its backlog needs none of that.
func (c *Comm) release() {
	if c.self.comms[c.context.ID] == c {
		delete(c.self.comms, c.context.ID)
		c.closeCollectives()
		c.self.world.leave(c.family, c)
		c.passChildrenTo(c.parent)
		c.leaveParent()
		c.commits.Close()
		if c.agreements.comm == c {
			c.agreements.withdraw()
			c.agreements.Close()
		}
	}
}
