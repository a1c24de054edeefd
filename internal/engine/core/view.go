package core

import (
	"context"
	"fmt"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/mailbox"
)

var errGroupOwns = fmt.Errorf("%w: a service's group chooses its own members and their links", faults.ErrArgument)

// view is the communicator of one view of a service's group. That and all that is derived from it end with the view.
type view struct {
	root    *Comm
	revoked chan struct{} // closed once root is, which is how every change of view begins
	told    bool          // it has been closed
	ended   bool
}

func newView(root *Comm) *view {
	root.view = &view{root: root, revoked: make(chan struct{})}
	if root.scope.Revoked {
		root.view.announceRevoke()
	}
	return root.view
}

// isView needs no mailbox.
func (c *Comm) isView() bool { return c.view != nil && c.view.root == c }

// belongsToGroup reports whether a group would be surprised if c met another job, or changed its netmod.
func (c *Comm) belongsToGroup() bool { return c.isView() || c.self.world.replica != nil }

func (v *view) announceRevoke() {
	if !v.told {
		v.told = true
		close(v.revoked)
	}
}

// refusal is the error of a communicator that is being derived in v, which may be nil.
func (v *view) refusal() error {
	if v != nil && v.ended {
		return faults.ErrRevoked
	}
	return nil
}

// end revokes and frees the view's communicators. One that the program has yet to get is freed by the call that is making it.
func (v *view) end() {
	if v.ended {
		return
	}
	v.ended = true
	v.announceRevoke()
	all := append(v.root.descendants(), v.root)
	for _, c := range all {
		c.applyRevoke()
	}
	v.root.self.Engine.Report()
	for _, c := range all {
		if c == v.root || c.formed && !c.prospective {
			c.free(faults.ErrRevoked)
		}
	}
}

// free closes c without waiting, although a transfer with a frozen member may go on for long. cause is what its calls get.
func (c *Comm) free(cause error) {
	r := c.self
	if c.scope.Closing {
		return
	}
	c.beginClose(cause)
	c.scope.Reported = true
	if c.scope.OnlySendsLeft() {
		c.scope.Closed = true
		c.discard()
		return
	}
	go func() {
		r.Enter()
		var never mailbox.Signal
		_ = r.Await(context.Background(), &never, mailbox.When(c.scope.OnlySendsLeft))
		c.scope.Closed = true
		r.Leave()
		_, _ = c.complete(context.Background(), cause, nil)
	}()
}
