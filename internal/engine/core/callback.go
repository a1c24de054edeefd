package core

import (
	"context"
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/callback"
	"github.com/troupe/troupe/internal/kernel"
)

// maxHandlerDepth ends the recursion of an error handler whose own calls fail, long before the stack does.
const maxHandlerDepth = 4

var errInCallback = fmt.Errorf("%w: an operator, an observer or middleware may call only getters, since its rank waits for it",
	faults.ErrArgument)

// callbacks is what a rank knows of the user's code that it runs. None of it needs the mailbox.
type callbacks struct {
	observing atomic.Int32 // goroutines that are in an observer
	// doom is why the rank must fail, noted by a goroutine that can't end it on the spot.
	doom atomic.Pointer[doom]
	observations
}

type doom struct {
	cause error
	event string
}

// inCallback reports whether the calling goroutine is in an operator, an observer or
// middleware of this rank's. Only while some goroutine is does it look at the stack.
func (r *Rank) inCallback() bool {
	return (r.Lent() || r.observing.Load() > 0) && callback.Inside()
}

// failSoon fails the rank without waiting for its end. Whoever ends it first gives this cause.
func (r *Rank) failSoon(cause error) {
	first := r.doom.CompareAndSwap(nil, &doom{cause, faults.ProcsDead})
	if first && r.world.config.Simulation == nil { // a simulated rank waits only on its body's goroutine
		go r.failNow()
	}
}

// failNow returns once a doomed rank has ended.
func (r *Rank) failNow() { r.end(hurried(), nil) }

// callbackFailed fails the rank, and returns the error for the call that ran the callback.
func (r *Rank) callbackFailed(who string, recovered any) error {
	cause := callback.Failure(who, recovered)
	r.world.logger.Error("a callback has failed its rank", "rank", r.member.ID.Rank, "cause", cause)
	r.failSoon(cause)
	return failedBy(cause)
}

func failedBy(cause error) error {
	return fmt.Errorf("%w: this rank has failed: %w", faults.ErrProcFailed, cause)
}

// hurried returns a context that has ended, which leaves a rank's end only its grace.
func hurried() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// runHandler gives an error to an error handler, if there is one. The mailbox must not be held.
func (c *Comm) runHandler(handler func(*Comm, error), err error) {
	if handler == nil || callback.HandlerDepth() >= maxHandlerDepth {
		return
	}
	returned := false
	defer func() {
		if !returned {
			_ = c.self.callbackFailed("an error handler", recover()) // the call has an error already
			c.self.failNow()
		}
	}()
	callback.RunHandler(func() { handler(c, err) })
	returned = true
}

// AbortFromCallback is Abort for a callback of the rank's, and reports whether the caller is one.
// The rank ends once the callback has returned.
func (c *Comm) AbortFromCallback(cause error) bool {
	if c == nil || !c.self.inCallback() {
		return false
	}
	c.self.doom.CompareAndSwap(nil, &doom{abortion(cause), faults.ProcsAborted})
	go c.Abort(cause)
	return true
}

// Aside runs a call that has no result, such as Revoke. If the caller is a callback
// of the rank's, that is on another goroutine, which can wait for the callback.
func (c *Comm) Aside(call func()) {
	if c != nil && c.self.inCallback() {
		go call()
	} else {
		call()
	}
}

// userOperator is the state of a collective whose operator is the user's code.
type userOperator struct {
	apply   kernel.Func // the user's
	guarded kernel.Func // x.applyLent, kept since making it allocates
}

// guardOperator has the operator run with the mailbox lent. A value's is covered by merge.
func (x *collective) guardOperator() {
	x.call.signal.RunsOperators = true
	if x.Blocks != nil {
		return
	}
	if x.user.guarded == nil {
		x.user.guarded = x.applyLent
	}
	x.user.apply, x.Apply = x.Apply, x.user.guarded
}

func (x *collective) applyLent(dst, a, b unsafe.Pointer, n int) {
	x.comm.self.CallOut(func() { x.user.apply(dst, a, b, n) })
}

// merge combines two encoded values. That runs their marshalling methods, whatever the operator.
func (x *collective) merge(a, b []byte) (merged []byte, err error) {
	x.comm.self.CallOut(func() { merged, err = x.Blocks.Merge(a, b) })
	return merged, err
}

// advanceAside goes on with the schedule on a new goroutine, since the one that
// runs the mailbox is in another call, which the operator must not be able to end.
// It counts as a transfer meanwhile, so that nothing else advances or finishes x.
func (x *collective) advanceAside() {
	r := x.comm.self
	x.transfers++
	go func() {
		r.Enter()
		defer r.Leave()
		x.transfers--
		x.advanceHere()
	}()
}

// advanceHere advances on a goroutine that may run operators.
func (x *collective) advanceHere() {
	r := x.comm.self
	r.RunsOperators = x.Custom
	x.advance()
	r.Engine.Report()
	r.RunsOperators = false
}

// awaitInCallback is awaitAll for a goroutine that must not wait. A request that has not ended gives an error, and goes on.
func (q *Request) awaitInCallback(r *Rank) (failed *call) {
	r.Inspect(func() {
		if p := q.progress(); p.glances > 0 || !q.finished() {
			refusal := &faults.Error{Op: "Wait", Rank: r.member.ID.Rank, Peer: faults.None, Tag: faults.None, Err: errInCallback}
			failed = &call{err: refusal}
		} else if p.call != nil && p.call.err != nil {
			failed = &call{err: p.call.err}
		}
	})
	return failed
}

// anyInCallback is WaitAny for a goroutine that must not wait. If no request has ended, it returns fallback.
func anyInCallback(requests []*Request, fallback int) int {
	for i, q := range requests {
		if r := q.rank(); r != nil && inspect(r, func() bool { return q.progress().glances == 0 && q.finished() }) {
			return i
		}
	}
	return fallback
}

// doneInCallback is Done for a goroutine that can't take the mailbox.
func (q *Request) doneInCallback(r *Rank) <-chan struct{} {
	done := make(chan struct{})
	if inspect(r, func() bool { return q.progress().glances == 0 && q.finished() }) {
		close(done)
		return done
	}
	go func() {
		<-q.Done()
		close(done)
	}()
	return done
}

// causeOfEnd returns why a rank that is about to end fails, if it does, and the event for that.
// The observers see its calls first, since one of them may yet fail it.
func (r *Rank) causeOfEnd(ctx context.Context, cause error, event string) (string, error) {
	if cause == nil && r.doom.Load() == nil {
		r.flushObservations(ctx)
	}
	if d := r.doom.Load(); d != nil {
		return d.event, d.cause
	}
	return event, cause
}
