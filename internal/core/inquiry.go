package core

import "github.com/troupe/troupe/internal/network/wire"

// inquire sends a collective's signature to those it awaits. One that has called something
// else, or has left, says so, and the wait ends in an error instead of a hang.
func (k *call) inquire(awaited []int) {
	c, x := k.comm, k.collective
	if k.agreement != nil {
		k.agreement.inquire()
		return
	}
	if x == nil {
		c.watchAll()
		return
	}
	for _, index := range awaited {
		header := wire.Header{Kind: wire.Inquiry, Context: c.context.ID, Channel: x.id.channel, Tag: x.id.tag}
		c.self.Engine.Tell(c.partner(index).Peer, header, wire.Bytes(&x.signature))
	}
}

func (c *Comm) answerInquiry(from int, f *wire.Frame) {
	var theirs wire.Signature
	copy(wire.Bytes(&theirs), f.Payload)
	id := callID{f.Channel, f.Tag}
	expected := c.expects(id, from, &theirs)
	if c.find(id) != nil {
		return
	}
	if expected || id.channel == wire.Ordered && id.tag > c.sequence {
		if expected && theirs.NeedsAll() {
			c.abortIfShorthanded(id)
		}
		return
	}
	var ours []byte
	if past := &c.history[id.tag&7]; id.channel == wire.Ordered && past.sequence == id.tag {
		ours = wire.Bytes(&past.signature)
	}
	header := wire.Header{Kind: wire.Passed, Context: c.context.ID, Channel: id.channel, Tag: id.tag}
	c.self.Engine.Tell(c.partner(from).Peer, header, ours)
}

// abortIfShorthanded ends a collective that needs all the members if one has ended, although this
// rank has yet to call it. Those who wait for this rank would else never get to wait for that one.
func (c *Comm) abortIfShorthanded(id callID) {
	for _, member := range c.members {
		// This rank forgets the keys that it is done with, so a member may have finished after such a call.
		if err := member.Err(); err != nil && (id.channel == wire.Ordered || member.Fate().Failed()) {
			c.foresee(id, c.abort(id, "", err))
			return
		}
	}
}

// passed takes a member's word that it has left a collective. All that it sent for it has come by now.
func (c *Comm) passed(from int, f *wire.Frame) {
	x := c.find(callID{f.Channel, f.Tag})
	if x == nil {
		return
	}
	theirs := x.signature
	if copy(wire.Bytes(&theirs), f.Payload); theirs != x.signature {
		x.fail(wire.Mismatch(c.context.Rank, &x.signature, from, &theirs))
		return
	}
	stuck := x.onBoard && x.awaited == from && !c.seat.Met()
	for op := range c.self.Engine.Pending() {
		stuck = stuck || op.Owner == x && op.Unmatched() && op.Partner.Rank == from
	}
	if stuck {
		x.fail(wire.Left(from))
	}
}
