package collective

import (
	"slices"
	"time"

	"github.com/troupe/troupe/internal/board"
	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/network/wire"
)

const (
	// mostPolled calls are each looked at in every poll. Further ones are found through the slots that they await.
	mostPolled = 32
	// A post waits for another call's slot only while the rank is polling anyway, and at most this long.
	longestRoomWait = 2 * time.Millisecond
	pollsPerClock   = 32
)

// What a call waits for on a board.
const (
	forNothing = iota
	forPost    // a member's
	forReaders // of its own posts
	forRoom    // that other calls' posts hold; it gives up rather than sleep
)

// wait is a call's wait for a word of a board.
type wait struct {
	kind    int
	rank    int // that it waits for
	peer    *board.Peer
	at      board.Address
	slots   board.Slots
	indexed bool // it is not among the polled

	// partner is nil until the wait has lasted, so that a collective opens no link that it doesn't need.
	partner *message.Partner
	left    bool // the partner has said that it has left the collective

	polls   int
	since   time.Time
	givenUp bool // the wait for room
}

// waiters is a rank's calls that wait on boards. The rank's endpoint polls it along with its links.
type waiters struct {
	polled  []*operation
	indexed map[awaitedPost]*operation
	slots   map[awaitedSlot]*slotWatch
}

type awaitedPost struct {
	partner *message.Partner
	at      board.Address
}

type awaitedSlot struct {
	partner *message.Partner
	slot    board.Slots
}

type slotWatch struct {
	peer  *board.Peer
	at    board.Address // any in the slot
	calls int
}

func (x *operation) awaitPost(member int, at board.Address) {
	x.wait.peer, x.wait.at = x.team.peers[member], at
	x.suspend(forPost, x.rankOf(member))
}

// awaitReaders waits until one of the posts in some of the call's own slots has been read, by this reader among others.
func (x *operation) awaitReaders(own board.Slots, reader *board.Peer) {
	x.wait.peer, x.wait.slots = reader, own
	x.suspend(forReaders, x.rankOf(slices.Index(x.team.peers, reader)))
}

// awaitRoom waits until a post may find room. It reports false if the post is to go by message instead.
//
// Its own call's posts will be read, or else the call fails. Another call's may never be: that one
// can have a key, a frozen reader, or another communicator. So a call never sleeps for those.
func (x *operation) awaitRoom(obstacles board.Slots) bool {
	poster, w := x.team.poster, &x.wait
	own := poster.Of(&x.name, obstacles)
	if _, reader := poster.Unread(own); reader != nil {
		x.awaitReaders(own, reader)
		return true
	}
	if !w.givenUp && len(x.self.waiters.polled) < mostPolled && poster.Clearing(obstacles) {
		w.slots = obstacles
		x.suspend(forRoom, x.comm.messages.Rank)
		return true
	}
	w.givenUp = false
	poster.GiveUp(obstacles)
	return false
}

// suspend has the call advanced again when its wait may be over. It fails the call if the rank has gone.
func (x *operation) suspend(kind, rank int) {
	w, r := &x.wait, x.self
	switch {
	case w.partner == nil:
	case w.partner.Rank != rank:
		w.partner, w.left = nil, false
	case w.partner.Gone() != nil:
		x.fail(w.partner.Gone())
		return
	case w.left:
		x.fail(wire.Left(rank))
		return
	}
	w.kind, w.rank, w.polls = kind, rank, 0
	r.waiters.add(x)
	if x.inline || r.Attended() {
		return
	}
	x.sleep() // nobody is about to poll
	if x.ready() {
		x.wake()
	}
}

// watchPartner makes sure that the call hears if the rank that it waits for goes.
func (x *operation) watchPartner() {
	if c, w := x.comm, &x.wait; w.partner == nil {
		w.partner = c.messages.Partner(w.rank)
		c.self.Engine.Watch(&c.messages.Context, w.partner)
	}
}

// sleep arranges for the mailbox to have work when the wait is over. Check ready after it.
func (x *operation) sleep() {
	switch w := &x.wait; w.kind {
	case forPost:
		x.watchPartner()
		w.peer.Sleep()
	case forReaders:
		x.watchPartner()
		x.team.poster.Sleep()
	default:
		w.givenUp = true
	}
}

// ready reports whether the wait may be over.
func (x *operation) ready() bool {
	w := &x.wait
	switch w.kind {
	case forPost:
		if _, found := w.peer.Find(w.at); found {
			return true
		}
	case forReaders:
		unread, reader := x.team.poster.Unread(x.team.poster.Of(&x.name, w.slots))
		if unread != w.slots || reader != w.peer {
			return true
		}
	default:
		unread, _ := x.team.poster.Unread(w.slots)
		return unread != w.slots || w.hasWaitedLong()
	}
	return w.partner != nil && w.partner.Gone() != nil
}

func (w *wait) hasWaitedLong() bool {
	w.polls++
	switch {
	case w.polls%pollsPerClock != 0:
	case w.polls == pollsPerClock:
		w.since = time.Now()
	case time.Since(w.since) >= longestRoomWait:
		w.givenUp = true
	}
	return w.givenUp
}

// wake has a call that waits on a board advanced by the next Engine.Report. That counts as a
// transfer meanwhile, so that nothing else advances or finishes it.
func (x *operation) wake() {
	if x.wait.kind == forNothing {
		return
	}
	r := x.self
	r.waiters.remove(x)
	x.transfers++
	x.wakeUp.Owner = x
	r.Engine.Complete(&x.wakeUp)
}

// wakeFor is wake for a call that waits for a rank, from which a message has come.
func (x *operation) wakeFor(rank int) {
	if x.wait.kind == forPost && x.wait.rank == rank {
		x.wake()
	}
}

// boardRank returns the rank that the call waits for on a board, if there is one.
func (x *operation) boardRank() (rank int, waits bool) {
	return x.wait.rank, x.wait.kind == forPost || x.wait.kind == forReaders
}

func (all *waiters) add(x *operation) {
	w := &x.wait
	w.indexed = len(all.polled) >= mostPolled && w.kind == forPost
	if !w.indexed { // a call that waits for its readers holds a slot, so there are few
		all.polled = append(all.polled, x)
		return
	}
	if all.indexed == nil {
		all.indexed, all.slots = map[awaitedPost]*operation{}, map[awaitedSlot]*slotWatch{}
	}
	x.watchPartner()
	all.indexed[awaitedPost{w.partner, w.at}] = x
	slot := awaitedSlot{w.partner, w.at.Slot()}
	if all.slots[slot] == nil {
		all.slots[slot] = &slotWatch{peer: w.peer, at: w.at}
	}
	all.slots[slot].calls++
}

func (all *waiters) remove(x *operation) {
	w := &x.wait
	w.kind = forNothing
	if !w.indexed {
		last := len(all.polled) - 1
		if all.polled[last] != x {
			at := slices.Index(all.polled, x)
			copy(all.polled[at:], all.polled[at+1:])
		}
		all.polled[last], all.polled = nil, all.polled[:last]
		return
	}
	delete(all.indexed, awaitedPost{w.partner, w.at})
	slot := awaitedSlot{w.partner, w.at.Slot()}
	all.slots[slot].calls--
	if all.slots[slot].calls == 0 {
		delete(all.slots, slot)
	}
	if len(all.indexed) == 0 {
		all.indexed, all.slots = nil, nil // a map never shrinks
	}
}

// Poll implements transport.Watcher. It wakes the calls whose waits may be over.
func (all *waiters) Poll() (worked bool) {
	for i := 0; i < len(all.polled); {
		if x := all.polled[i]; x.ready() {
			x.wake()
			worked = true
		} else {
			i++
		}
	}
	if all.slots == nil {
		return worked
	}
	for slot, watch := range all.slots {
		if x := all.shown(slot, watch); x != nil {
			x.wake()
			worked = true
		} else if slot.partner.Gone() != nil {
			all.wakeThoseAwaiting(slot.partner)
			worked = true
		}
	}
	return worked
}

// shown returns the indexed call whose post is in a slot, if there is one.
func (all *waiters) shown(slot awaitedSlot, watch *slotWatch) *operation {
	if x := all.indexed[awaitedPost{slot.partner, watch.peer.Shows(watch.at)}]; x != nil && x.ready() {
		return x
	}
	return nil
}

func (all *waiters) wakeThoseAwaiting(partner *message.Partner) {
	for post, x := range all.indexed {
		if post.partner == partner {
			x.wake()
		}
	}
}

// Sleep implements transport.Watcher.
func (all *waiters) Sleep() bool {
	for _, x := range all.polled {
		x.sleep()
		if x.ready() {
			return false
		}
	}
	for slot, watch := range all.slots {
		watch.peer.Sleep()
		if all.shown(slot, watch) != nil || slot.partner.Gone() != nil {
			return false
		}
	}
	return true
}
