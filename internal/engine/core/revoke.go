package core

import (
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/membership"
)

func (c *Comm) revokeNotice() membership.Notice {
	return membership.Notice{Context: c.family.id.context, Group: c.family.id.group, Revoke: true, FailedAttempt: c.step.failed}
}

// Revoke makes every member's calls on c fail, but for Agree and Shrink.
func (c *Comm) Revoke() {
	c.self.Enter()
	defer c.self.Leave()
	if !c.scope.Closed {
		c.applyRevoke()
		c.self.Engine.Report()
	}
}

// Unusable says why c takes no more calls, if it doesn't.
func (c *Comm) Unusable() error { return inspect(c.self, func() error { return c.scope.Unusable }) }

// applyRevoke revokes c on this rank. Each process passes the news on, in case the first teller dies.
func (c *Comm) applyRevoke() {
	r, w := c.self, c.self.world
	if c.context.Revoked() || c.scope.Closed {
		return
	}
	c.scope.Revoked, c.scope.Unusable = true, faults.ErrRevoked
	w.spread(c.revokeNotice())
	if c.formed && !c.family.revokeTold.Swap(true) {
		w.node.Monitor.Tell(c.processes, c.revokeNotice())
	}
	r.Engine.Revoke(&c.context.Context)
	c.collectives.Revoke()
	if c.isView() {
		c.view.announceRevoke()
	}
}
