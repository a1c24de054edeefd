package core

import (
	"context"
	"errors"
	"iter"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/message"
)

const maxSpareCalls = 64

// call is a transfer, a collective or an agreement in progress.
type call struct {
	_      cpu.CacheLinePad
	note   Note
	comm   *Comm
	ctx    context.Context
	signal mailbox.Signal
	err    error

	op         *message.Op // transfer, if the call is one
	room       int         // the length of a receive's buffer, if its elements are sizeless
	collective *collective
	agreement  *agreement

	request  *Request // nil if it blocks
	progress progress // the request's, unless it has succeeded
	waiters  int
	done     chan struct{}
	handled  bool // the error handler has had its error

	// These are for Close, which waits for some nonblocking calls and reports their failures.
	outgoing     bool // it is a nonblocking send or collective
	isCollective bool
	cancelled    bool // the program cancelled it before it began to close the communicator
	inBacklog    bool
	group        *failureGroup // where its failure is counted, until a wait returns it

	watch          *watch // nil until the rank first rests while it is pending
	watching       watch  // its memory
	previous, next *call
	transfer       message.Op
	_              cpu.CacheLinePad
}

// watch is what a call needs once it has lasted a while.
type watch struct {
	since     time.Time
	inquireAt time.Duration // its age when it next asks those it awaits
	logged    bool
	stopGuard func() bool
}

func (c *Comm) newCall(ctx context.Context, note *Note) *call {
	r := c.self
	k := r.spareCall
	if k != nil {
		r.spareCall, k.next = k.next, nil
		r.spareCalls--
	} else {
		k = new(call)
		k.progress = progress{self: r, call: k}
	}
	k.note = *note
	k.comm, k.ctx = c, ctx
	if k.previous = r.newest; k.previous != nil {
		k.previous.next = k
	} else {
		r.oldest = k
	}
	r.newest = k
	c.calls++
	return k
}

// finish ends a call. A blocking one is then its caller's to recycle.
func (k *call) finish(err error) {
	r := k.comm.self
	if k.previous != nil {
		k.previous.next = k.next
	} else {
		r.oldest = k.next
	}
	if k.next != nil {
		k.next.previous = k.previous
	} else {
		r.newest = k.previous
	}
	k.previous, k.next, k.err = nil, nil, err
	k.comm.calls--
	if k.watch != nil {
		r.dropWatch(k)
	}
	r.Raise(&k.signal)
	if k.request != nil {
		k.finishRequest()
	} else if err != nil {
		k.seen()
	}
}

func (k *call) recycle() {
	r := k.comm.self
	if k.op != nil {
		k.op.Reset()
	}
	if r.spareCalls < maxSpareCalls {
		k.comm, k.ctx, k.signal.Raised, k.err = nil, nil, false, nil
		k.op, k.collective, k.request, k.done, k.progress.status = nil, nil, nil, nil, Status{}
		k.outgoing, k.isCollective, k.cancelled = false, false, false
		k.next, r.spareCall = r.spareCall, k
		r.spareCalls++
	}
}

// cancel ends the call with a cause, now or as soon as its buffers are free. Engine.Report must follow.
func (k *call) cancel(cause error) {
	k.ctx = context.Background()
	if k.outgoing && !k.comm.closing && errors.Is(cause, context.Canceled) {
		k.cancelled = true
	}
	switch {
	case k.signal.Raised:
	case k.op != nil:
		k.comm.self.Engine.Cancel(k.op, cause)
	case k.collective != nil:
		k.collective.cancel(cause)
	case k.agreement != nil:
		k.agreement.cancel(cause)
	default:
		k.finish(cause)
	}
}

// await returns when the call has finished.
func (k *call) await() {
	for r := k.comm.self; !k.signal.Raised; r.Engine.Report() {
		if err := r.Await(k.ctx, &k.signal, nil); err != nil {
			k.cancel(err)
		}
	}
}

// pendingCalls yields the calls, oldest first. The loop may finish the one it is given.
func (r *Rank) pendingCalls() iter.Seq[*call] {
	return func(yield func(*call) bool) {
		for k := r.oldest; k != nil; {
			next := k.next
			if !yield(k) {
				return
			}
			k = next
		}
	}
}

func (r *Rank) cancelCalls(cause error, chosen func(*call) bool) {
	for k := range r.pendingCalls() {
		if chosen(k) {
			k.cancel(cause)
		}
	}
	r.Engine.Report()
}
