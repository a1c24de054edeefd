package rpc

import (
	"context"
	"sync"
	"time"
)

// request is a call that this member serves, and also its handler's context.
//
// Most handlers never wait for their context, and a timer and a channel would cost
// more than the rest of the call. So a real context is made only when one is needed.
type request struct {
	link     *Link
	id       int64
	method   *method
	values   context.Context
	deadline time.Time // zero if there is none
	missing  error     // why its long body did not come

	// The body is the request's, and then the reply's.
	body   *buffer
	status status

	mu        sync.Mutex
	cause     error // of its cancellation
	real      context.Context
	cancelAll func(error)
}

type callerKey struct{}

// Caller returns who has made the call that a handler's context is for.
func Caller(ctx context.Context) (from Member, ok bool) {
	r, ok := ctx.Value(callerKey{}).(*request)
	if !ok {
		return Member{}, false
	}
	return r.link.Member, true
}

func isHandlers(ctx context.Context) bool { return ctx.Value(callerKey{}) != nil }

// Deadline implements context.Context.
func (r *request) Deadline() (time.Time, bool) { return r.deadline, !r.deadline.IsZero() }

// Done implements context.Context.
func (r *request) Done() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.realize().Done()
}

// Err implements context.Context.
func (r *request) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.real == nil && r.cause == nil && (r.deadline.IsZero() || time.Until(r.deadline) > 0) {
		return nil
	}
	return r.realize().Err()
}

// Value implements context.Context. Package context finds a cause, and whom to register a child with, by asking for a value.
func (r *request) Value(key any) any {
	if key == (callerKey{}) {
		return r
	}
	r.mu.Lock()
	values := r.real
	r.mu.Unlock()
	if values == nil {
		values = r.values
	}
	return values.Value(key)
}

func (r *request) realize() context.Context {
	if r.real != nil {
		return r.real
	}
	ctx, cancel := context.WithCancelCause(r.values)
	if r.cause != nil {
		cancel(r.cause)
	}
	r.real, r.cancelAll = ctx, cancel
	if !r.deadline.IsZero() {
		var stop context.CancelFunc
		r.real, stop = context.WithDeadline(ctx, r.deadline)
		r.cancelAll = func(cause error) {
			cancel(cause)
			stop()
		}
	}
	return r.real
}

func (r *request) cancel(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cause != nil {
		return
	}
	r.cause = cause
	if r.real != nil {
		r.cancelAll(cause)
	}
}
