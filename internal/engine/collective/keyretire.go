package collective

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"
	"unsafe"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/p2p"
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
)

const (
	// fewKeys are kept without a round, so a program that loops over some keys never has one.
	fewKeys = 1024
	// shortestSweepGap keeps a tiny key_expiry from making a busy loop.
	shortestSweepGap = 5 * time.Millisecond
)

// retirement is the state of the rounds in which the members forget keys.
//
// A rank that forgot a key by itself would count from 0 while others count on.
// So a rank whose table has grown starts a round: an allreduce over a tree, which
// the other ranks' mailboxes join without their programs. Each offers the keys
// that it isn't using, and defers its calls with those until it has the result.
// All get the same result, and do the same with each key that all have offered:
//
//   - They forget it if they have all made the same calls with it, and no frame
//     about those can be on its way.
//   - They realign it if it has been idle everywhere for key_expiry: each takes
//     the highest count. Its late frames are then known as such, and a later
//     round forgets it.
//
// A rank that closes stays until its round has ended, and declines any other. So
// a round that fails with ErrClosed has changed nothing anywhere. After any other
// failure some ranks may have the result, and the offered keys are lost. Either
// way a member is gone, and there are no more rounds.
type retirement struct {
	limit     int        // the table's size at which the next round starts
	concluded int64      // how many rounds have ended here; the next has that tag
	round     *operation // nil between rounds
	busy      bool       // a round is running, or its deferred calls are being resumed
	invited   int64      // how many rounds other members are known to have started
	halted    error      // why there will be no more rounds
}

// keyOffer is one key in a round, as one rank or several have it. It travels as raw memory.
type keyOffer struct {
	key   int64
	sum   uint64
	next  uint32 // the highest
	ranks uint32 // how many offer it
	flags uint32 // those that hold for all of them
	place int32  // in the table of one of them; ranks that call in one order have the same
}

// unitingOffers stands for mergeOffers in a round's signature and plan.
var unitingOffers = &kernel.Operator{Name: "keys", Commutative: true}

const offerBytes = int(unsafe.Sizeof(keyOffer{}))

const (
	offerSettled = 1 << iota // the ranks agree on next and sum, and expect no frame about it
	offerIdle                // it has not been used for key_expiry
)

// mostKeys bounds a table that can't shrink. It leaves room for all the uses
// that a member may have run ahead by, on credit, before it finished.
func (t *keyTable) mostKeys() int { return 1<<16 + t.comm.self.Settings.Credit/16 }

// isIdle reports whether a key has rested for key_expiry.
func (t *keyTable) isIdle(state *keyState, now int64) bool {
	return state.idleSince != 0 && time.Duration(now-state.idleSince) >= t.comm.self.Settings.KeyExpiry
}

// isSettled reports whether no frame or notice about a key's past uses can still come.
// One that has been on its way for peer_timeout is from a rank that counts as failed.
func (t *keyTable) isSettled(state *keyState, now int64) bool {
	return !state.troubled ||
		state.aligned && state.idleSince != 0 && time.Duration(now-state.idleSince) >= 2*t.comm.self.Settings.PeerTimeout
}

func (t *keyTable) planSweep(now time.Time) {
	if t.sweepAt.IsZero() && t.retiring.halted == nil {
		t.sweepAt = now.Add(max(t.comm.self.Settings.KeyExpiry/4, shortestSweepGap))
		t.wakeBy(t.sweepAt)
	}
}

// sweep starts a round if a troubled key is ready to be realigned or forgotten.
// It also notes the time for the keys that were used since the last sweep, so that calls needn't.
func (t *keyTable) sweep(now time.Time) {
	t.sweepAt = time.Time{}
	due := false
	for _, state := range t.keys.all {
		if state.idleSince == 0 {
			state.idleSince = now.UnixNano()
		}
		if state.troubled {
			due = due || t.isIdle(state, now.UnixNano()) && (!state.aligned || t.isSettled(state, now.UnixNano()))
			t.planSweep(now)
		}
	}
	if due {
		t.startRound()
	}
}

// startRound starts the next round, unless one is running or there can be none.
func (t *keyTable) startRound() {
	c, r := t.comm, &t.retiring
	if r.busy || r.halted != nil || t.released || c.Placement == nil {
		return
	}
	id := callID{tag: r.concluded, channel: wire.Retiring}
	if c.scope.Unusable != nil {
		r.halted = c.abort(id, "", c.scope.Unusable)
		return
	}
	d := Internal(sched.Allreduce, wire.ForKeys)
	d.Algorithm, d.Operator, d.Element.Size = treeAllreduce.Name, unitingOffers, 1
	d.Blocks = &Blocks{Src: make([][]byte, 1), Dst: make([][]byte, 1), appends: true}
	x := c.newOperation(c.scope.NewCall(context.Background(), &d.Note, calls.Collective), d, wire.Nonblocking)
	// The lists are in the rank's pool. As garbage they would cost more than the calls whose keys they hold.
	room := func(offers int) []keyOffer { return p2p.Elements[keyOffer](x.hold(offers * offerBytes))[:0] }
	d.Blocks.Src[0], d.Blocks.Dst[0] = p2p.Bytes(t.offer(room(t.keys.live), time.Now().UnixNano())), x.hold(t.keys.live*offerBytes)
	d.Blocks.Merge = func(first, second []byte, _ kernel.Weights) ([]byte, error) {
		a, b := p2p.Elements[keyOffer](first), p2p.Elements[keyOffer](second)
		return p2p.Bytes(mergeOffers(room(len(a)+len(b)), a, b)), nil
	}
	x.id, r.round, r.busy = id, x, true
	if !x.begin(nil) {
		return
	}
	x.checking = false
	x.buildChosen()
	for _, step := range x.plan.Steps {
		if step.Action == sched.Recv {
			x.ask(step.Peer) // that invites it
		}
	}
	x.advance()
	c.self.Engine.Report()
}

// advanceRound lets the round in progress, if any, have its messages. Calls that find their posts
// on boards never poll, so in a loop of those the table would grow meanwhile. t may be nil.
func (t *keyTable) advanceRound() {
	if t != nil && t.retiring.round != nil {
		t.comm.self.CatchUp()
	}
}

// offer appends the keys that are not in use, in order, and marks them as offered.
func (t *keyTable) offer(offers []keyOffer, now int64) []keyOffer {
	for i := range t.keys.entries {
		e := &t.keys.entries[i]
		e.state.offered = !e.removed
	}
	for x := range t.comm.running {
		if x.id.channel == wire.Keyed {
			t.keepBack(x.id.key())
		}
	}
	for id := range t.early.byID {
		t.keepBack(id.key())
	}
	sorted, previous := true, int64(0) // keys from a counter need no sorting
	for i := range t.keys.entries {
		key, state := t.keys.entries[i].key, &t.keys.entries[i].state
		if !state.offered {
			continue
		}
		var flags uint32
		if t.isSettled(state, now) {
			flags |= offerSettled
		}
		if t.isIdle(state, now) {
			flags |= offerIdle
		}
		state.idleSince = cmp.Or(state.idleSince, now)
		offers = append(offers, keyOffer{key: key, sum: state.sum, next: state.next, ranks: 1, flags: flags, place: int32(i)})
		sorted, previous = sorted && previous <= key, key
	}
	if !sorted {
		slices.SortFunc(offers, func(a, b keyOffer) int { return cmp.Compare(a.key, b.key) })
	}
	return offers
}

func (t *keyTable) keepBack(key int64) {
	if e := t.keys.entry(key); e != nil {
		e.state.offered = false
	}
}

// mergeOffers appends the union of two lists. It leaves out a key that some rank hasn't offered, unless it is idle.
func mergeOffers(merged, a, b []keyOffer) []keyOffer {
	for len(a) > 0 || len(b) > 0 {
		if len(a) == 0 || len(b) > 0 && b[0].key < a[0].key {
			a, b = b, a
		}
		if len(b) > 0 && b[0].key == a[0].key {
			merged = append(merged, a[0])
			merged[len(merged)-1].join(&b[0])
			b = b[1:]
		} else if a[0].flags&offerIdle != 0 {
			merged = append(merged, a[0])
		}
		a = a[1:]
	}
	return merged
}

func (o *keyOffer) join(other *keyOffer) {
	o.ranks += other.ranks
	o.flags &= other.flags
	if o.next != other.next || o.sum != other.sum {
		o.flags &^= offerSettled
	}
	if usesBefore(o.next, other.next) {
		o.next = other.next
	}
}

// endRound releases this rank's round, which has no transfer left, and concludes it.
func (t *keyTable) endRound(x *operation) {
	pool, k, err := &x.self.pool, x.call, x.err
	result := pool.get(len(x.Blocks.Dst[0]))
	copy(result, x.Blocks.Dst[0])
	x.release()
	k.Recycle()
	t.concludeRound(result, err)
	pool.put(result)
}

// concludeRound applies the result of this rank's round, or its failure.
func (t *keyTable) concludeRound(result []byte, err error) {
	c, r := t.comm, &t.retiring
	r.round = nil
	r.concluded++
	if err != nil {
		r.halted = err
	} else {
		t.apply(p2p.Elements[keyOffer](result))
	}
	undecided := err != nil && (!errors.Is(err, faults.ErrClosed) || errors.Is(err, faults.ErrProcFailed))
	r.limit = fewKeys + 2*t.keys.live
	t.keys.compact(r.limit)
	for _, state := range t.keys.all {
		if state.offered {
			state.offered, state.lost = false, undecided
		}
	}
	c.audit.keysRetired(r.concluded)
	t.dropPastUses()
	t.resumeDeferred()
	r.busy = false
	c.self.Engine.Report()
	if r.invited > r.concluded {
		t.startRound()
	}
}

func (t *keyTable) apply(offers []keyOffer) {
	size := len(t.comm.scope.Members)
	for i := range offers {
		offer := &offers[i]
		byAll := int(offer.ranks) == size
		if byAll && offer.flags&offerSettled != 0 {
			t.keys.remove(offer.key, int(offer.place))
		} else if offer.flags&offerIdle != 0 {
			t.applyIdle(offer, byAll)
		}
	}
}

func (t *keyTable) applyIdle(offer *keyOffer, byAll bool) {
	state, known := t.keys.lookup(offer.key)
	switch {
	case byAll:
		if behind := offer.next - state.next; behind > 0 {
			t.skipped.add(offer.key)
			t.comm.audit.enterSkipped(offer.key, behind)
		}
		t.keys.set(offer.key, keyState{next: offer.next, idleSince: state.idleSince, troubled: true, aligned: true})
		t.planSweep(time.Now())
		t.comm.withdrawPosts(offer.key)
	case !known:
		// No frame has told this rank of the key. It has to offer it too, or the others would keep it for good.
		t.keys.set(offer.key, keyState{})
		t.trouble(offer.key)
	}
}

// invite takes another member's word that it has started a round. It reports
// whether that member is to wait, for this rank's part or for a notice.
func (t *keyTable) invite(tag int64) bool {
	r := &t.retiring
	if tag >= r.invited {
		r.invited = tag + 1
		// This is called while a frame is being handled, when the engine can't be entered.
		t.comm.self.Endpoint.Post(t.acceptInvitation)
	}
	return r.halted == nil || errors.Is(r.halted, faults.ErrClosed)
}

func (t *keyTable) acceptInvitation() {
	if t.retiring.invited > t.retiring.concluded {
		t.startRound()
	}
}

// roundAborted takes the news that a member has left, or declined, a round that isn't running here.
func (t *keyTable) roundAborted(tag int64, cause error) {
	if r := &t.retiring; tag >= r.concluded && r.halted == nil {
		r.halted = cause
	}
}
