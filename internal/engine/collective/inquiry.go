package collective

import (
	"maps"
	"slices"

	"github.com/troupe/troupe/internal/engine/p2p"
	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/network/wire"
)

// mostNamedRanks bounds the ranks in one Waiting frame.
const mostNamedRanks = 64

// inquiries is what a collective that has waited a while has learnt, and whom it keeps informed.
type inquiries struct {
	// behind has, for each member that was asked, the ranks that it waits for in the end.
	// One that has not called the collective doesn't answer, and stands for itself.
	behind map[int][]int
	askers []int
	// cleared has the ranks that were taken off those lists since this rank last asked, and so have called.
	// Members that wait for each other would else pass such a name round between them for ever.
	cleared map[int]bool
}

// Awaits implements calls.Work.
func (x *operation) Awaits([]int) (direct, ultimate []int) {
	return x.neighbours(), x.awaitedInTheEnd()
}

// Inquire sends a collective's signature to those it awaits. One that has called something
// else, or has left, says so, and the wait ends in an error instead of a hang.
func (x *operation) Inquire(awaited []int) {
	clear(x.cleared)
	for _, index := range awaited {
		x.ask(index)
	}
}

func (x *operation) ask(index int) {
	c := x.comm
	if x.behind == nil {
		x.behind, x.cleared = map[int][]int{}, map[int]bool{}
	}
	if x.behind[index] == nil {
		x.behind[index] = []int{index}
	}
	header := wire.Header{Kind: wire.Inquiry, Context: c.messages.ID, Channel: x.id.channel, Tag: x.id.tag}
	if c.keys != nil {
		header.Element = uint32(c.keys.retiring.concluded)
	}
	c.self.Engine.Tell(c.messages.Partner(index).Peer, header, wire.Bytes(&x.signature))
}

// answer sends a frame about a collective that a member has asked about.
func (c *Context) answer(to int, kind wire.Kind, id callID, payload []byte) {
	header := wire.Header{Kind: kind, Context: c.messages.ID, Channel: id.channel, Tag: id.tag, Element: id.use}
	c.self.Engine.Tell(c.messages.Partner(to).Peer, header, payload)
}

func answeredID(f *wire.Frame) callID { return callID{tag: f.Tag, use: f.Element, channel: f.Channel} }

func (c *Context) answerInquiry(from int, f *wire.Frame) {
	var theirs wire.Signature
	copy(wire.Bytes(&theirs), f.Payload)
	id := idOf(&f.Header, &theirs)
	if id.channel == wire.Keyed && c.find(id) == nil && usesBefore(f.Element, uint32(c.keyTable().retiring.concluded)) {
		return // it may be about a use that has since been forgotten; if not, the member asks again
	}
	expected := c.expects(id, from, &theirs)
	switch x := c.find(id); {
	case x != nil:
		x.inform(from)
	case expected:
		if theirs.NeedsAll() && id.channel != wire.Retiring {
			c.abortIfShorthanded(id)
		}
	case id.channel == wire.Ordered && id.tag > c.sequence: // the member gets the notice that this rank has
	default:
		var ours []byte
		if signature := c.audit.signatureOf(id); signature != nil {
			ours = wire.Bytes(signature)
		}
		c.answer(from, wire.Passed, id, ours)
	}
}

// abortIfShorthanded ends a collective that needs all the members if one has ended, although this
// rank has yet to call it. Those who wait for this rank would else never get to wait for that one.
func (c *Context) abortIfShorthanded(id callID) {
	if id.channel == wire.Keyed && c.keys.keys.get(id.key()).offered {
		return // this rank may have called it
	}
	for _, member := range c.scope.Members {
		if err := member.Err(); err != nil {
			c.noteAborted(id, c.abort(id, "", err))
			return
		}
	}
}

// passed takes a member's word that it has left a collective. All that it sent for it has come by now.
func (c *Context) passed(from int, f *wire.Frame) {
	x := c.find(answeredID(f))
	if x == nil {
		return
	}
	theirs := x.signature
	copy(wire.Bytes(&theirs), f.Payload)
	if !theirs.Matches(&x.signature) {
		x.fail(wire.Mismatch(c.messages.Rank, &x.signature, from, &theirs))
		return
	}
	if slices.ContainsFunc(x.ops, func(op *message.Op) bool { return op.Owner == x && op.Unmatched() && op.Partner.Rank == from }) {
		x.fail(wire.Left(from))
	} else if rank, waits := x.boardRank(); waits && rank == from {
		x.watchPartner()
		x.wait.left = true // it fails unless the board has what it needs
		x.wake()
	}
}

// inform tells a member that waits for this rank whom this rank waits for, and asks those in turn.
func (x *operation) inform(asker int) {
	if x.err != nil {
		return
	}
	if !slices.Contains(x.askers, asker) {
		x.askers = append(x.askers, asker)
	}
	for _, index := range x.neighbours() {
		if x.behind[index] == nil {
			x.ask(index)
		}
	}
	x.tellAwaited(asker)
}

func (x *operation) tellAwaited(askers ...int) {
	ranks := x.awaitedInTheEnd()
	payload := make([]int32, min(len(ranks), mostNamedRanks))
	for i := range payload {
		payload[i] = int32(ranks[i])
	}
	for _, asker := range askers {
		x.comm.answer(asker, wire.Waiting, x.id, p2p.Bytes(payload))
	}
}

// waiting takes a member's word that it is in a collective too, and waits for others.
func (c *Context) waiting(from int, f *wire.Frame) {
	x := c.find(answeredID(f))
	if x == nil || x.behind[from] == nil {
		return
	}
	named := make([]int32, len(f.Payload)/4)
	copy(p2p.Bytes(named), f.Payload)
	ranks := []int{} // never nil, which stands for a member that wasn't asked
	for _, rank := range named {
		if rank >= 0 && int(rank) < len(c.scope.Members) && int(rank) != c.messages.Rank && !x.cleared[int(rank)] {
			ranks = append(ranks, int(rank))
		}
	}
	before := x.awaitedInTheEnd()
	x.behind[from] = ranks
	after := x.awaitedInTheEnd()
	for _, rank := range before {
		if _, kept := slices.BinarySearch(after, rank); !kept {
			x.cleared[rank] = true
		}
	}
	if !slices.Equal(before, after) {
		x.tellAwaited(x.askers...)
	}
}

// neighbours lists, in order, the members whose messages, answers or slots the collective is waiting for.
func (x *operation) neighbours() []int {
	var ranks []int
	if rank, waits := x.boardRank(); waits {
		ranks = append(ranks, rank)
	}
	for _, op := range x.ops {
		if op.Owner == x && !op.Done { // else it has ended, and may be another call's by now
			ranks = append(ranks, op.Partner.Rank)
		}
	}
	slices.Sort(ranks)
	return slices.Compact(ranks)
}

// awaitedInTheEnd lists the ranks that hold the collective up: those that have not called it,
// as far as the members in between have told, and else its neighbours.
func (x *operation) awaitedInTheEnd() []int {
	if x.deferred != 0 {
		if round := x.comm.keys.retiring.round; round != nil {
			return round.awaitedInTheEnd()
		}
		return nil
	}
	neighbours, awaited := x.neighbours(), map[int]bool{}
	for _, index := range neighbours {
		ranks, asked := x.behind[index]
		if !asked {
			awaited[index] = true
		}
		for _, rank := range ranks {
			awaited[rank] = true
		}
	}
	if len(awaited) == 0 {
		return neighbours
	}
	return slices.Sorted(maps.Keys(awaited))
}
