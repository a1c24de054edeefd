package core

import (
	"cmp"
	"context"
	"fmt"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/callback"
)

// failure is the cause of a rank's end, and the event that reports it.
type failure struct {
	cause error
	event string
}

// failSoon fails the rank without waiting for its end. Whoever ends it first gives this cause.
func (r *Rank) failSoon(cause error) {
	first := r.failure.CompareAndSwap(nil, &failure{cause, faults.ProcsDead})
	if first && r.Concurrent() { // otherwise it ends with its body
		go r.failNow()
	}
}

// failNow returns once a rank that must fail has ended.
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

// AbortFromCallback is Abort for a callback of the rank's, and reports whether the caller is one.
// The rank ends once the callback has returned.
func (c *Comm) AbortFromCallback(cause error) bool {
	if c == nil || !c.self.calls.InCallback() {
		return false
	}
	c.self.failure.CompareAndSwap(nil, &failure{abortion(cause), faults.ProcsAborted})
	go c.Abort(cause)
	return true
}

// Aside runs a call that has no result, such as Revoke. If the caller is a callback
// of the rank's, that is on another goroutine, which can wait for the callback.
func (c *Comm) Aside(call func()) {
	if c != nil && c.self.calls.InCallback() {
		go call()
	} else {
		call()
	}
}

// causeOfEnd returns why a rank that is about to end fails, if it does, and the event for that.
// The observers see its calls first, since one of them may yet fail it.
func (r *Rank) causeOfEnd(ctx context.Context, cause error, event string) (string, error) {
	if cause == nil && r.failure.Load() == nil {
		r.flushObservations(ctx)
	}
	if d := r.failure.Load(); d != nil {
		return d.event, d.cause
	}
	return event, cause
}

// flushObservations shows the observers the requests that have ended, but doesn't outlast ctx by more than the grace.
func (r *Rank) flushObservations(ctx context.Context) {
	if r.calls.HasUnshown() {
		ctx, cancel := withGrace(ctx)
		defer cancel()
		r.calls.FlushObservers(ctx)
	}
}

// endObservations shows the calls that the rank's end has cancelled. If that
// fails, it is too late to tell the other ranks, but not to tell Run and Close.
func (r *Rank) endObservations(ctx context.Context) {
	r.flushObservations(ctx)
	if f := r.failure.Load(); f != nil {
		r.Inspect(func() { r.cause = cmp.Or(r.cause, failedBy(f.cause)) })
	}
}
