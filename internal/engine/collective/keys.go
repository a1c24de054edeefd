package collective

import (
	"fmt"
	"math"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/network/wire"
)

// useStride spreads the uses of a key over the tags, far from those of the keys next to it.
const useStride = 0x1e3779b97f4a7c15

// keyedID names one use of a key. Each use has a tag of its own, so its messages match no other's.
func keyedID(key int64, use uint32) callID {
	return callID{tag: int64((uint64(key) + uint64(use)*useStride) & math.MaxInt64), use: use, channel: wire.Keyed}
}

// key is the reverse of keyedID.
func (id callID) key() int64 {
	return int64((uint64(id.tag) - uint64(id.use)*useStride) & math.MaxInt64)
}

// usesBefore compares use numbers, which wrap.
func usesBefore(a, b uint32) bool { return int32(a-b) < 0 }

// keyTable numbers the uses of a communicator's keys on one rank. The n-th call
// with a key is its use n on every rank, whether that call succeeds, is
// cancelled or is refused. No rank changes a count by itself in any other way:
// the members realign and forget keys together, as keyretire.go describes.
//
// It belongs to whoever runs the rank's mailbox.
type keyTable struct {
	comm     *Context
	keys     keyStates
	early    earlyUses
	skipped  skippedKeys
	retiring retirement
	deferred []deferredCall // in call order

	sweepAt    time.Time // zero unless a key is being watched for idleness
	announceAt time.Time // zero unless a use that has ended may have left a post unread
	timer      mailbox.Timer
	timerAt    time.Time // zero unless the timer is set
	released   bool
}

// keyState is what a rank knows of one key. The zero value is a key that it has never used.
type keyState struct {
	next   uint32 // the use that this rank's next call is
	missed uint32 // how many uses from next on have expired
	sum    uint64 // the audit's terms for its uses, which differ among ranks after a mismatch

	idleSince int64 // in Unix nanoseconds; 0 until a sweep or a failure notes the time

	troubled bool // a use has failed, so frames and notices about it may be on their way
	aligned  bool // all ranks have set next to one value, and nothing has happened since
	offered  bool // the round in progress may change next, so calls wait for its outcome
	unpaired bool // this rank skipped uses, or is very late for them, and can't tell which
	lost     bool // a round broke off, and some ranks may have changed next
}

// deferredCall is a call that has yet to get its use number, because its key is offered.
type deferredCall struct {
	key int64
	x   *operation // nil once the call has ended, with err; it still takes its turn
	op  string
	err error
}

// keyTable returns c's table, which is made at the first sign of a key.
func (c *Context) keyTable() *keyTable {
	if c.keys == nil {
		c.keys = &keyTable{comm: c}
		c.keys.retiring.limit = fewKeys
	}
	return c.keys
}

// admit gives a keyed call its use, and reports whether it is to be started now.
func (t *keyTable) admit(x *operation) bool {
	if x.tooLate() {
		x.id = keyedID(x.Key, 0)
		return x.begin(nil)
	}
	if t.keys.live >= t.retiring.limit {
		t.startRound()
	}
	entry := t.keys.claim(x.Key)
	if entry.state.offered {
		t.deferCall(x)
		return false
	}
	var refusal error
	x.id, refusal = t.takeTurn(entry)
	begun := x.begin(refusal)
	if begun && x.term != 0 {
		t.keys.entry(x.Key).state.sum += x.term // begin may have moved the entry
	}
	return begun
}

// takeTurn counts a call with a key. It returns the call's id, and why it must fail, if it must.
func (t *keyTable) takeTurn(entry *keyEntry) (id callID, refusal error) {
	key, state := entry.key, &entry.state
	id = keyedID(key, state.next)
	if t.retiring.halted != nil && *state == (keyState{}) && t.keys.live >= t.mostKeys() {
		// The table never shrinks again, so every call with this key ends here.
		return id, fmt.Errorf("too many keys are new since the communicator lost a member: %w", t.retiring.halted)
	}
	if len(t.early.byID) > 0 {
		refusal = t.early.claim(id)
	}
	if t.skipped.take(key) {
		state.unpaired = true
	}
	switch {
	case state.lost:
		refusal = fmt.Errorf("the ranks may have counted this key's uses differently: %w", t.retiring.halted)
	case state.unpaired:
		refusal = fmt.Errorf("%w: rank %d missed a use of this key by far more than key_expiry, so its calls can't be paired "+
			"with the others'; take another key, or leave this one unused for twice key_expiry", faults.ErrAborted, t.comm.messages.Rank)
	case state.missed > 0 && refusal == nil:
		refusal = t.errExpired()
	}
	if state.missed > 0 {
		state.missed--
	}
	state.next++
	state.idleSince, state.aligned = 0, false
	t.keys.keep(entry)
	return id, refusal
}

func (t *keyTable) errExpired() error {
	return fmt.Errorf("%w: rank %d didn't call the collective within key_expiry, which is %v",
		faults.ErrAborted, t.comm.messages.Rank, t.comm.self.Settings.KeyExpiry)
}

// deferCall keeps a call until the round in progress has ended.
func (t *keyTable) deferCall(x *operation) {
	x.deferred = len(t.deferred) + 1
	t.deferred = append(t.deferred, deferredCall{key: x.Key, x: x})
	if x.Invalid != nil {
		x.fail(x.Invalid)
	} else if err := x.call.Ctx.Err(); err != nil {
		x.fail(err)
	}
}

// dropDeferred ends a deferred call. The members hear of that once its use is known.
func (t *keyTable) dropDeferred(x *operation, cause error) {
	t.deferred[x.deferred-1] = deferredCall{key: x.Key, op: x.Op, err: cause}
	x.deferred, x.err = 0, cause
	x.release()
}

// resumeDeferred gives the deferred calls their turns.
func (t *keyTable) resumeDeferred() {
	c := t.comm
	// A call that starts may end others, which then rewrite their entries.
	for i := range t.deferred {
		call := t.deferred[i]
		if x := call.x; x != nil {
			x.deferred = 0
			if t.admit(x) {
				x.buildFirst()
				x.advance() // not start: this goroutine is not the caller's, and may not run its operator
			}
			continue
		}
		id, _ := t.takeTurn(t.keys.claim(call.key)) // the call has an error of its own
		c.audit.enterFailed(id)
		_ = c.abort(id, call.op, call.err) // its caller has had the error
		c.dropStrays(id)
		t.trouble(call.key)
	}
	t.deferred = nil
}

// trouble notes that a use of a known key has failed on some rank.
func (t *keyTable) trouble(key int64) {
	state, known := t.keys.lookup(key)
	if !known || t.released {
		return
	}
	now := time.Now()
	state.troubled, state.aligned, state.idleSince = true, false, now.UnixNano()
	t.keys.set(key, state)
	t.planSweep(now)
}

// isPast reports whether this rank has called a use that isn't running, or has let it expire.
// While the key is offered that is open, since the sender may have forgotten the key already.
func (t *keyTable) isPast(id callID) bool {
	state := t.keys.get(id.key())
	return !state.offered && usesBefore(id.use, state.next+state.missed)
}

// expects reports whether to keep a message for a use that isn't running.
func (t *keyTable) expects(id callID) bool {
	return !t.isPast(id) && t.noteEarly(id, nil) == nil
}

// aborted takes the news that another rank has left a use that isn't running here.
func (t *keyTable) aborted(id callID, cause error) {
	if t.isPast(id) {
		t.trouble(id.key())
		return
	}
	_ = t.noteEarly(id, cause) // the first cause stays
}

// wakeBy has wake run no later than a deadline.
func (t *keyTable) wakeBy(deadline time.Time) {
	r := t.comm.self
	if t.released || !t.timerAt.IsZero() && !t.timerAt.After(deadline) {
		return
	}
	if t.timer == nil {
		t.timer = r.Clock.AfterFunc(time.Hour, func() { r.Endpoint.Post(t.wake) })
	}
	t.timerAt = deadline
	t.timer.Reset(time.Until(deadline))
}

func (t *keyTable) wake() {
	if t.released {
		return
	}
	now := time.Now()
	t.timerAt = time.Time{}
	t.expire(now)
	if !t.sweepAt.IsZero() && !now.Before(t.sweepAt) {
		t.sweep(now)
	}
	if !t.sweepAt.IsZero() {
		t.wakeBy(t.sweepAt)
	}
	t.announceIfDue(now)
}

// release frees the table of a communicator that has no calls.
func (t *keyTable) release() {
	if t.timer != nil {
		t.timer.Stop()
	}
	*t = keyTable{comm: t.comm, released: true}
}
