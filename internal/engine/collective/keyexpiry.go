package collective

import (
	"slices"
	"time"

	"github.com/troupe/troupe/internal/board"
	"github.com/troupe/troupe/internal/network/wire"
)

// mostSkippedKeys is how many keys a rank remembers having missed a use of.
const mostSkippedKeys = 1024

// voidExpiries may be kept beyond one for each that counts.
const voidExpiries = 16

// earlyUses are the uses that other ranks have begun or aborted, and this one has yet to call.
type earlyUses struct {
	byID     map[callID]earlyUse
	expiries []expiry // soonest first; one is void unless its time is its use's
}

type earlyUse struct {
	err     error // why it was aborted, if it was
	expires time.Time
}

type expiry struct {
	id callID
	at time.Time
}

// noteEarly records an early use, and the cause of its abort if that is not nil. It returns the error that awaits the call.
func (t *keyTable) noteEarly(id callID, cause error) error {
	if t.comm.scope.Closed {
		return t.comm.scope.Unusable
	}
	use, seen := t.early.byID[id]
	if use.err != nil || seen && cause == nil {
		return use.err
	}
	t.awaitCall(id, cause)
	if cause != nil {
		t.comm.dropStrays(id)
	}
	return cause
}

// awaitCall gives this rank key_expiry from now to call a use.
func (t *keyTable) awaitCall(id callID, cause error) {
	e, expires := &t.early, time.Now().Add(t.comm.self.Settings.KeyExpiry)
	if e.byID == nil {
		e.byID = map[callID]earlyUse{}
	}
	e.byID[id] = earlyUse{cause, expires}
	e.expiries = append(e.expiries, expiry{id, expires})
	t.wakeBy(expires)
}

// claim forgets a use that this rank is calling, and returns the error that awaits it, if any.
func (e *earlyUses) claim(id callID) error {
	err := e.byID[id].err
	delete(e.byID, id)
	// A void expiry needn't wait for its time.
	if len(e.expiries) > 2*len(e.byID)+voidExpiries {
		e.expiries = slices.DeleteFunc(e.expiries, func(due expiry) bool { return e.byID[due.id].expires != due.at })
	}
	return err
}

// expire gives up the uses that this rank has not called in time. Each still
// takes the turn of one call, so a rank that was only late stays in step.
func (t *keyTable) expire(now time.Time) {
	e := &t.early
	for len(e.expiries) > 0 && !e.expiries[0].at.After(now) {
		due := e.expiries[0]
		e.expiries = e.expiries[1:]
		if use := e.byID[due.id]; use.expires.Equal(due.at) {
			t.expireUse(due.id, use.err)
		}
	}
	if len(e.expiries) > 0 {
		t.wakeBy(e.expiries[0].at)
	} else {
		*e = earlyUses{} // a map never shrinks
	}
}

func (t *keyTable) expireUse(id callID, abortedBy error) {
	key := id.key()
	state := t.keys.get(key)
	if state.offered {
		t.awaitCall(id, abortedBy) // the call may be among the deferred
		return
	}
	delete(t.early.byID, id)
	if abortedBy == nil {
		_ = t.comm.abort(id, "", t.errExpired()) // a late call makes the error anew
	}
	t.comm.dropStrays(id)
	if t.retiring.halted != nil && state == (keyState{}) && t.keys.live >= t.mostKeys() {
		return // takeTurn refuses the key
	}
	if !usesBefore(id.use, state.next+state.missed) {
		state.missed = id.use - state.next + 1
	}
	t.keys.set(key, state)
	t.trouble(key)
}

// dropPastUses forgets the early uses that a round has shown to be past.
func (t *keyTable) dropPastUses() {
	for id := range t.early.byID {
		if t.isPast(id) {
			delete(t.early.byID, id)
			t.comm.dropStrays(id)
		}
	}
}

// skippedKeys are the latest keys that were realigned while this rank had made fewer calls
// than another. Its next call with one may be meant for an old use or for the next.
type skippedKeys struct {
	places map[int64]int // in order
	order  []int64       // a ring
	added  int
}

func (s *skippedKeys) add(key int64) {
	if s.places == nil {
		s.places, s.order = map[int64]int{}, make([]int64, mostSkippedKeys)
	}
	place := s.added % mostSkippedKeys
	if oldest := s.order[place]; s.places[oldest] == place {
		delete(s.places, oldest)
	}
	s.order[place], s.places[key] = key, place
	s.added++
}

// take removes a key, and reports whether it was there.
func (s *skippedKeys) take(key int64) bool {
	if len(s.places) == 0 {
		return false
	}
	_, found := s.places[key]
	delete(s.places, key)
	return found
}

// planAnnouncement is for a use that has posted on the board, and has ended without hearing from its readers.
// A post tells nobody that it is there, so a member that never calls would never let the use expire.
func (t *keyTable) planAnnouncement() {
	const longestDelay = 100 * time.Millisecond
	if t.announceAt.IsZero() {
		t.announceAt = time.Now().Add(min(longestDelay, t.comm.self.Settings.KeyExpiry/16))
		t.wakeBy(t.announceAt)
	}
}

func (t *keyTable) announceIfDue(now time.Time) {
	switch c := t.comm; {
	case t.announceAt.IsZero():
	case now.Before(t.announceAt):
		t.wakeBy(t.announceAt)
	default:
		t.announceAt = time.Time{}
		c.team.poster.Announce(func(call *board.Call) bool { return call.Context == c.messages.ID && call.Channel == wire.Keyed })
	}
}
