package core

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/internal/callback"
)

// observationDelay is how long an ended request waits for a call of the user's to show it to the observers.
const observationDelay = time.Millisecond

// observations holds the nonblocking calls that have ended, until the observers
// see them. A request ends on whichever goroutine runs the mailbox, in the midst
// of the engine's work, which is no place for the user's code. So the rank's next
// call or wait shows it once it has left the mailbox, or failing that a timer does.
// Since each new request shows the earlier ones, the queue is never longer than
// the number of requests that were pending together.
type observations struct {
	unshown atomic.Int32  // calls that are queued, or being shown
	turn    chan struct{} // holds a token while a goroutine shows the queue, which keeps the order

	mu     sync.Mutex // guards the rest; no other lock is taken under it
	queue  []Call
	next   int // the first of the queue that is yet to be shown
	timer  *time.Timer
	timing bool
}

// observeLater queues a call for the observers.
func (r *Rank) observeLater(call *Call) {
	o := &r.observations
	o.mu.Lock()
	defer o.mu.Unlock()
	o.unshown.Add(1)
	o.queue = append(o.queue, *call)
	switch {
	case o.timing:
	case o.timer == nil:
		o.timer = time.AfterFunc(observationDelay, r.showOverdue)
	default:
		o.timer.Reset(observationDelay)
	}
	o.timing = true
}

func (r *Rank) showOverdue() {
	r.showQueued()
	// The timer is set again only now, so that a slow observer ties up one goroutine.
	o := &r.observations
	o.mu.Lock()
	defer o.mu.Unlock()
	o.timing = o.next < len(o.queue)
	if o.timing {
		o.timer.Reset(observationDelay)
	}
}

func (o *observations) take() (call Call, found bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.next == len(o.queue) {
		return call, false
	}
	call, o.queue[o.next] = o.queue[o.next], Call{}
	o.next++
	if o.next == len(o.queue) {
		o.queue, o.next = o.queue[:0], 0
		if cap(o.queue) > maxSpareCalls {
			o.queue = nil
		}
	}
	return call, true
}

// showQueued returns once the observers have seen the requests that have ended. The mailbox must not be held.
func (r *Rank) showQueued() {
	if r.observed && r.unshown.Load() > 0 {
		r.showQueuedSlowly()
	}
}

func (r *Rank) showQueuedSlowly() {
	if r.inCallback() {
		return
	}
	o := &r.observations
	o.turn <- struct{}{}
	defer func() { <-o.turn }()
	for call, found := o.take(); found; call, found = o.take() {
		func() {
			defer o.unshown.Add(-1)
			_ = r.show(&call) // the rank's end reports a failure
		}()
	}
}

// show calls the observers. If one doesn't return, the rank fails. The mailbox must not be held.
func (r *Rank) show(call *Call) (failure error) {
	for _, observe := range r.world.config.Observers {
		failure = cmp.Or(failure, r.showTo(observe, call))
	}
	return failure
}

func (r *Rank) showTo(observe func(Call), call *Call) (failure error) {
	returned := false
	r.observing.Add(1)
	defer func() {
		r.observing.Add(-1)
		if !returned {
			failure = r.callbackFailed("an observer", recover())
		}
	}()
	callback.Run(func() { observe(*call) })
	returned = true
	return nil
}

// flushObservations is showQueued for a rank's end, which an observer must neither hold up for ever nor cut short.
func (r *Rank) flushObservations(ctx context.Context) {
	if r.unshown.Load() == 0 {
		return
	}
	ctx, cancel := withGrace(ctx)
	defer cancel()
	for r.unshown.Load() > 0 && ctx.Err() == nil { // runtime.Goexit ends a round early
		shown := make(chan struct{})
		go func() {
			defer close(shown)
			r.showQueued()
		}()
		select {
		case <-shown:
		case <-ctx.Done():
		}
	}
}

// endObservations shows the calls that the rank's end has cancelled. If that
// fails, it is too late to tell the other ranks, but not to tell Run and Close.
func (r *Rank) endObservations(ctx context.Context) {
	r.flushObservations(ctx)
	if d := r.doom.Load(); d != nil {
		r.Inspect(func() { r.cause = cmp.Or(r.cause, failedBy(d.cause)) })
	}
}
