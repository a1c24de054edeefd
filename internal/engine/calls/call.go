// Package calls keeps the calls that a rank's program has made and that have not
// ended: their requests and waits, their errors, the observers that see them, and
// the watchdog that looks after those which last. It knows what a call does only
// through [Work].
//
// A [Table] is a rank's, a [Scope] is a communicator's part of it, and a [Call] is
// one entry. All three belong to the goroutine that holds the rank's mailbox, and
// methods expect it to be held unless they say otherwise. The only other lock
// guards the observers' queue. It is taken with or without the mailbox, and
// nothing is taken under it. Observers and error handlers run with neither held.
package calls

import (
	"context"
	"errors"

	"golang.org/x/sys/cpu"

	"github.com/troupe/troupe/internal/engine/mailbox"
)

// Kind is what sort of work a call does.
type Kind uint8

// The kinds. Closing waits for nonblocking sends and collectives, and cancels the rest.
const (
	Send Kind = iota
	Receive
	Collective
	Other // such as an agreement
)

// IsTransfer reports whether the call moves one message of the user's.
func (k Kind) IsTransfer() bool { return k <= Receive }

// Work is what a pending call does. It ends the call with [Call.Finish].
type Work interface {
	// Cancel finishes the call with a cause, now or as soon as its buffers are free.
	// The caller runs Engine.Report afterwards.
	Cancel(cause error)
	// Awaits returns the ranks that the work itself waits for, and those that it waits for
	// in the end, by way of them. partners has those of the engine's pending operations
	// that the work owns, if it is a message.Owner.
	Awaits(partners []int) (direct, ultimate []int)
	// Inquire asks the ranks that are awaited directly whether the wait can still end.
	// The watchdog calls it at growing intervals, but never for a transfer.
	Inquire(awaited []int)
}

// Call is a call in progress. A blocking call is one that has no request.
type Call struct {
	_ cpu.CacheLinePad
	// Work must be set before the call can wait or be cancelled.
	Work   Work
	Scope  *Scope
	Ctx    context.Context
	Signal mailbox.Signal // raised once it has finished
	Err    error
	Note   Note
	Kind   Kind

	indexed   bool // it is in its scope's list too
	handled   bool // the error handler has had its error
	cancelled bool // the program cancelled it before it began to close the communicator
	inBacklog bool // its closing communicator waits for it
	waiters   int32

	inTable  link     // among the pending; next also links the free
	pool     *Pool    // where Recycle puts it; never changes
	request  *Request // nil if it blocks
	progress progress // the request's, unless it has succeeded
	done     chan struct{}

	// Only a call that lasts or fails touches the rest.
	inScope link
	watch   watch
	group   *failureGroup // where its failure is counted, until a wait returns it
	_       cpu.CacheLinePad
}

type link struct{ previous, next *Call }

// NewCall lists a call whose work is kept elsewhere.
func (s *Scope) NewCall(ctx context.Context, note *Note, kind Kind) *Call {
	pool := &s.table.spare
	k := pool.Get()
	if k == nil {
		k = new(Call)
		k.Init(s.table, pool, nil)
	}
	s.Add(ctx, k, note, kind)
	return k
}

// Init readies a call that is part of its work's memory, so that one pool keeps both.
func (k *Call) Init(t *Table, pool *Pool, work Work) {
	k.Work, k.pool, k.progress = work, pool, progress{table: t, call: k}
}

// Add lists a call that Init or Pool.Get has given.
func (s *Scope) Add(ctx context.Context, k *Call, note *Note, kind Kind) {
	t := s.table
	newest := t.newest
	k.Note, k.Kind, k.Signal.Raised = *note, kind, false
	k.Scope, k.Ctx, k.inTable = s, ctx, link{previous: newest}
	if newest != nil {
		newest.inTable.next = k
	} else {
		t.oldest = k
	}
	t.newest = k
	s.pending++
}

// Status is what a call that has finished says of its message. Its work sets it.
func (k *Call) Status() *Status { return &k.progress.status }

// Blocks reports whether the call has no request.
func (k *Call) Blocks() bool { return k.request == nil }

// InBacklog reports whether the call's communicator is closing, and waits for it.
func (k *Call) InBacklog() bool { return k.inBacklog }

// outgoing reports whether others depend on a call whose request the program may have dropped.
func (k *Call) outgoing() bool { return k.request != nil && (k.Kind == Send || k.Kind == Collective) }

// Finish ends a call. A blocking one is then its caller's to recycle.
func (k *Call) Finish(err error) {
	s := k.Scope
	t := s.table
	previous, next := k.inTable.previous, k.inTable.next
	if previous != nil {
		previous.inTable.next = next
	} else {
		t.oldest = next
	}
	if next != nil {
		next.inTable.previous = previous
	} else {
		t.newest = previous
	}
	k.inTable, k.Err = link{}, err
	s.pending--
	if k.indexed {
		k.unindex()
	}
	t.box.Raise(&k.Signal)
	if k.request != nil {
		k.finishRequest()
	} else if err != nil {
		k.seen()
	}
}

// Recycle keeps a call that has finished for reuse. Nobody may refer to it any more.
func (k *Call) Recycle() {
	pool := k.pool
	if pool.size == maxSpare {
		return
	}
	if pool == &k.Scope.table.spare {
		k.Work, k.progress.status = nil, Status{}
	}
	k.Scope, k.Ctx, k.request, k.done, k.cancelled = nil, nil, nil, nil, false
	k.inTable.next, pool.first = pool.first, k
	pool.size++
}

// Cancel ends the call with a cause, now or as soon as its buffers are free. Engine.Report must follow.
func (k *Call) Cancel(cause error) {
	k.Ctx = context.Background() // from now on a wait is for the buffers
	if k.outgoing() && !k.Scope.Closing && errors.Is(cause, context.Canceled) {
		k.cancelled = true
	}
	if !k.Signal.Raised {
		k.Work.Cancel(cause)
	}
}

// Await returns when the call has finished, and cancels it if its context ends first. Others may enter meanwhile.
func (k *Call) Await() {
	box := k.Scope.table.box
	for !k.Signal.Raised {
		err := box.Await(k.Ctx, &k.Signal, nil)
		if err != nil {
			k.Cancel(err)
		}
		box.Engine.Report()
	}
}

// A pool keeps at most maxSpare calls. Up to fewSpare are not worth a timer to trim them.
const (
	maxSpare = 64
	fewSpare = 32
)

// Pool keeps calls for reuse. The zero value is empty.
type Pool struct {
	first *Call
	size  int
}

// Get returns a call to be given to [Scope.Add], or nil.
func (p *Pool) Get() *Call {
	k := p.first
	if k != nil {
		p.first = k.inTable.next
		p.size--
	}
	return k
}

// Oversized reports whether the pool keeps more than light traffic needs.
func (p *Pool) Oversized() bool { return p.size > fewSpare }

// Trim empties the pool. It unlinks the calls, so that a stale pointer to one doesn't keep the rest.
func (p *Pool) Trim() {
	for p.first != nil {
		p.Get().inTable.next = nil
	}
}

// RequireContext panics on a nil context while that still leaves the rank's state whole.
func RequireContext(ctx context.Context) {
	if ctx == nil {
		panic("troupe: nil context")
	}
}
