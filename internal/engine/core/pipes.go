package core

import (
	"context"

	"github.com/troupe/troupe/internal/engine/pipe"
	"github.com/troupe/troupe/internal/network/membership"
)

// Pipes returns the pipes of c's rank, which outlive c. It returns nil for a simulated rank, which can't run their workers.
func (c *Comm) Pipes() *pipe.Set {
	if !c.self.Concurrent() {
		return nil
	}
	return &c.self.pipes
}

// DrainPipes is [pipe.Set.Drain]. c may be closed.
func (c *Comm) DrainPipes(ctx context.Context, chosen func(*pipe.Pipe) bool) error {
	return held(c, func() error { return c.self.pipes.Drain(ctx, chosen) })
}

// drainPipes is for a rank that is finishing. What is left when ctx ends goes back to the pipes' readers.
func (r *Rank) drainPipes(ctx context.Context) {
	_ = r.pipes.Drain(ctx, func(*pipe.Pipe) bool { return true })
}

// Known returns any member that c's process has met and not forgotten, or nil. It needs no mailbox.
func (c *Comm) Known(id membership.MemberID) *membership.Member {
	return c.self.world.node.Monitor.Member(id)
}
