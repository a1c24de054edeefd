package calls

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/callback"
	"github.com/troupe/troupe/internal/sched"
)

// maxHandlerDepth ends the recursion of an error handler whose own calls fail, long before the stack does.
const maxHandlerDepth = 4

// Why a call is refused before it takes the mailbox.
var (
	ErrNilComm    = fmt.Errorf("%w: the communicator is nil", faults.ErrArgument)
	ErrInCallback = fmt.Errorf("%w: an operator, an observer or middleware may call only getters, since its rank waits for it",
		faults.ErrArgument)
)

// Note is what is known of a user's call, for its error and for observers.
// Between Begin and End, errors are bare causes.
type Note struct {
	Op        string
	Peer, Tag int
	Bytes     int
	Chosen    *sched.Algorithm // of a collective
	unusual   *unusual         // nil unless the call is observed or refused
}

type unusual struct {
	refusal error
	// For observers.
	start time.Time
	ctx   context.Context
	key   string
}

var (
	onNilComm    = &unusual{refusal: ErrNilComm}
	fromCallback = &unusual{refusal: ErrInCallback}
)

// Begin starts a user's call whose note has its Op, Peer and Tag. s may be nil.
// It needs no mailbox, and may be repeated.
func (s *Scope) Begin(note *Note) {
	if note.unusual == nil && (s == nil || s.table.MustBegin()) {
		note.unusual = s.beginUnusual()
	}
}

// MustBegin reports whether Begin has anything to do: there are observers, or the user's code is running. It needs no mailbox.
func (t *Table) MustBegin() bool { return t.observed || t.box.Lent() }

func (s *Scope) beginUnusual() *unusual {
	switch {
	case s == nil:
		return onNilComm
	case s.table.InCallback():
		return fromCallback
	case s.table.observed:
		return &unusual{start: s.table.box.Clock.Now()}
	}
	return nil
}

// Observed reports whether observers will see a call that has begun.
func (n *Note) Observed() bool { return n.unusual != nil && n.unusual.refusal == nil }

// SetContext gives the observers, if any, the context of a call that has begun.
func (n *Note) SetContext(ctx context.Context) {
	if n.Observed() {
		n.unusual.ctx = ctx
	}
}

// SetKey gives the observers a collective's key. The call must be observed.
func (n *Note) SetKey(key string) { n.unusual.key = key }

// Refusal says why a call that has begun must end at once, without the mailbox, if it must.
func (n *Note) Refusal() error {
	if n.unusual == nil {
		return nil
	}
	return n.unusual.refusal
}

// InCallback reports whether the calling goroutine is in an operator, an observer or middleware of
// this rank's. Only while some goroutine is does it look at the stack. It needs no mailbox.
func (t *Table) InCallback() bool {
	return (t.box.Lent() || t.observer.running.Load() > 0) && callback.Inside()
}

// End ends a user's blocking call, and returns its error as the user gets it.
// s may be nil. The mailbox must not be held.
func (s *Scope) End(note *Note, cause error) error {
	if cause == nil && note.unusual == nil {
		return nil
	}
	return s.endUnusual(note, cause)
}

func (s *Scope) endUnusual(note *Note, cause error) error {
	if s == nil {
		return note.failure(faults.None, cause)
	}
	if note.Refusal() != nil { // neither an observer nor the handler sees it, since either may have made it
		return note.failure(s.Rank, note.Refusal())
	}
	t := s.table
	var name string
	var handler func(error)
	t.box.Inspect(func() { name, handler = s.Name, s.Handler })
	err := s.wrap(note, name, cause)
	if note.unusual != nil {
		record := s.record(note, name, err)
		t.ShowQueued()
		failure := t.show(&record)
		if failure != nil {
			t.config.Host.AwaitFailure()
			err = cmp.Or(err, note.failure(s.Rank, failure))
		}
	}
	if cause != nil {
		t.runHandler(handler, err)
	}
	return err
}

// endNonblocking is End for a request. The observers see it later, and the error handler when it is waited for.
func (s *Scope) endNonblocking(note *Note, cause error) error {
	err := s.wrap(note, s.Name, cause)
	if note.unusual != nil {
		record := s.record(note, s.Name, err)
		record.Nonblocking = true
		s.table.showLater(&record)
	}
	return err
}

func (n *Note) failure(rank int, cause error) error {
	return &faults.Error{Op: n.Op, Rank: rank, Peer: n.Peer, Tag: n.Tag, Err: cause}
}

func (s *Scope) wrap(note *Note, name string, cause error) error {
	if cause == nil {
		return nil
	}
	if failed := s.table.config.Failed; failed != nil {
		failed(cause)
	}
	return note.failure(s.Rank, fmt.Errorf("communicator %q: %w", name, cause))
}

// runHandler gives an error to an error handler, if there is one. The mailbox must not be held.
func (t *Table) runHandler(handler func(error), err error) {
	if handler == nil || callback.HandlerDepth() >= maxHandlerDepth {
		return
	}
	returned := false
	defer func() {
		if !returned {
			_ = t.config.Host.CallbackFailed("an error handler", recover()) // the call has an error already
			t.config.Host.AwaitFailure()
		}
	}()
	callback.RunHandler(func() { handler(err) })
	returned = true
}
