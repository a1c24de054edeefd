package p2p

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe/faults"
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
func (c *Context) refusesWildcard() error {
	w := &c.wildcards
	if !w.following {
		w.following = true
		c.box.Endpoint.Follow(c.scope.Peers)
	}
	for ; w.reviewed < len(c.rank.Failed); w.reviewed++ {
		member := c.rank.Failed[w.reviewed]
		index, among := c.indexOf[member]
		if among && index >= c.firstPeer && index < c.firstPeer+c.peers && !w.acknowledged[member] {
			return fmt.Errorf("%w; until AckFailed, a receive from any source doesn't wait", member.Err())
		}
	}
	for ; w.watched < c.peers; w.watched++ {
		if index := c.firstPeer + w.watched; index != c.Rank && c.Partner(index).Gone() == nil {
			c.box.Engine.Watch(&c.Context, c.Partner(index))
			return nil
		}
	}
	if len(c.scope.Members) == 1 {
		return nil // another goroutine of this rank may send
	}
	return fmt.Errorf("%w: no other rank is left to send", faults.ErrClosed)
}

// ReviewWildcards ends the receives from any source if a member's end forbids them to wait. Engine.Report must follow.
func (c *Context) ReviewWildcards() {
	if !c.wildcards.following || c.scope.Pending() == 0 {
		return
	}
	err := c.refusesWildcard()
	if err != nil {
		c.box.Engine.CancelReceives(&c.Context, nil, err)
	}
}

// AckFailed lets receives from any source wait in spite of the failures known so far.
func (c *Context) AckFailed() {
	w := &c.wildcards
	if w.acknowledged == nil {
		w.acknowledged = map[*membership.Member]bool{}
	}
	for _, member := range c.scope.Peers {
		if member.Fate().Failed() {
			w.acknowledged[member] = true
		}
	}
}

// ForgetFailed drops the chosen members from the rank's list. contexts must have all that are open.
func (r *Rank) ForgetFailed(contexts []*Context, chosen func(*membership.Member) bool) {
	r.Failed = slices.DeleteFunc(r.Failed, chosen)
	for _, c := range contexts {
		c.wildcards.reviewed = 0
	}
}
