package calls

import (
	"iter"
	"log/slog"

	"github.com/troupe/troupe/internal/engine/mailbox"
)

// Host is the rank that a table belongs to.
type Host interface {
	// CallbackFailed begins to fail the rank, since the user's code has not returned.
	// It gives the error for the call that ran that code. The mailbox is not held.
	CallbackFailed(who string, recovered any) error
	// AwaitFailure returns once the rank has ended after CallbackFailed. The mailbox is not held.
	AwaitFailure()
	// Oversized reports whether the rank keeps much more memory for reuse than light traffic needs.
	Oversized() bool
	// Trim frees that memory.
	Trim()
}

// Config is what a table is made with.
type Config struct {
	Host      Host
	WorldRank int
	Logger    *slog.Logger
	AskedFor  *slog.Logger  // takes the slow calls instead, if the user has set slow_call
	Unmatched func() string // if set, describes the messages that no receive has matched
	Observers []func(Record)
	Failed    func(cause error) // if set, hears of each call's error before the program does
}

// Table lists one rank's pending calls.
type Table struct {
	box      *mailbox.Mailbox
	observed bool // never changes, so it needs no mailbox

	oldest, newest *Call
	spare          Pool
	requests       requests
	backlog        int // the calls in the backlogs of all its scopes

	config   Config
	watchdog watchdog
	observer observerQueue
	unseen   unseen
}

// Init readies the table of the rank with this mailbox.
func (t *Table) Init(box *mailbox.Mailbox, config Config) {
	t.box, t.config, t.observed = box, config, len(config.Observers) > 0
	if t.observed {
		t.observer.turn = make(chan struct{}, 1)
	}
}

// Empty reports whether no call is pending.
func (t *Table) Empty() bool { return t.oldest == nil }

// All yields the pending calls, oldest first. The loop may finish the one it is given.
func (t *Table) All() iter.Seq[*Call] {
	return func(yield func(*Call) bool) {
		for k := t.oldest; k != nil; {
			next := k.inTable.next
			if !yield(k) {
				return
			}
			k = next
		}
	}
}

// CancelAll cancels every pending call.
func (t *Table) CancelAll(cause error) {
	for k := range t.All() {
		k.Cancel(cause)
	}
	t.box.Engine.Report()
}

// CancelExpired cancels the calls whose contexts have ended, without waiting for the watchdog.
func (t *Table) CancelExpired() {
	for k := range t.All() {
		err := k.Ctx.Err()
		if err != nil {
			k.Cancel(err)
		}
	}
	t.box.Engine.Report()
}

// index adds the newest calls to their scopes' lists. Most calls finish before anybody asks
// for such a list, and so never pay for it. The calls that are not indexed are always the newest.
func (t *Table) index() {
	var first *Call
	for k := t.newest; k != nil && !k.indexed; k = k.inTable.previous {
		first = k
	}
	for k := first; k != nil; k = k.inTable.next {
		s := k.Scope
		k.indexed, k.inScope = true, link{previous: s.newest}
		if s.newest != nil {
			s.newest.inScope.next = k
		} else {
			s.oldest = k
		}
		s.newest = k
	}
}

func (k *Call) unindex() {
	s, previous, next := k.Scope, k.inScope.previous, k.inScope.next
	if previous != nil {
		previous.inScope.next = next
	} else {
		s.oldest = next
	}
	if next != nil {
		next.inScope.previous = previous
	} else {
		s.newest = previous
	}
	if k.watch.stop != nil {
		k.watch.stop()
	}
	if k.watch.waiter != nil {
		s.table.box.Forget(&k.Signal)
	}
	k.indexed, k.inScope, k.watch = false, link{}, watch{}
}
