package core

import (
	"fmt"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/message"
	"github.com/troupe/troupe/internal/network/membership"
)

// wildcards is what a receive from any source needs in order to end without a message.
type wildcards struct {
	following bool
	// Watching one living member is enough to know that somebody could still send.
	watched      int
	acknowledged map[*membership.Member]bool
	reviewed     int // how many of the rank's failed members are acknowledged, or not in this communicator
}

// refusesWildcard says why a receive from any source must not wait, if it must not.
func (c *Comm) refusesWildcard() error {
	r := c.self
	if !c.following {
		c.following = true
		r.Endpoint.Follow(c.Peers())
	}
	for ; c.reviewed < len(r.failed); c.reviewed++ {
		member := r.failed[c.reviewed]
		index, among := c.rankOf[member]
		if index -= c.remote.first; among && index >= 0 && index < c.remote.count && !c.acknowledged[member] {
			return fmt.Errorf("%w; until AckFailed, a receive from any source doesn't wait", member.Err())
		}
	}
	for ; c.watched < c.remote.count; c.watched++ {
		if index := c.remote.first + c.watched; index != c.context.Rank && c.partner(index).Gone() == nil {
			r.Engine.Watch(&c.context, c.partner(index))
			return nil
		}
	}
	if len(c.members) == 1 {
		return nil // another goroutine of this rank may send
	}
	return fmt.Errorf("%w: no other rank is left to send", faults.ErrClosed)
}

func (c *Comm) reviewWildcards() {
	if !c.following || c.calls == 0 {
		return
	}
	if err := c.refusesWildcard(); err != nil {
		c.self.Engine.CancelIf(err, func(op *message.Op) bool { return op.Context == &c.context && op.Partner == nil })
	}
}

// Failed lists the ranks that are known to have failed.
func (c *Comm) Failed() []int {
	c.self.world.node.Monitor.Need(c.Peers()...)
	var failed []int
	for rank, member := range c.Peers() {
		if member.Fate().Failed() {
			failed = append(failed, rank)
		}
	}
	return failed
}

// AckFailed lets receives from any source wait in spite of the failures known so far.
func (c *Comm) AckFailed() {
	c.self.Enter()
	defer c.self.Leave()
	if c.acknowledged == nil {
		c.acknowledged = map[*membership.Member]bool{}
	}
	for _, member := range c.Peers() {
		if member.Fate().Failed() {
			c.acknowledged[member] = true
		}
	}
}
