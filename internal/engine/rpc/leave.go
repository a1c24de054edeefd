package rpc

import (
	"context"
	"fmt"
	"time"

	"github.com/troupe/troupe/faults"
)

// A member that has got a view without itself says so on each link. The other end releases it
// once it has such a view too, and makes no calls to it from then on. A link keeps its order,
// so when all have released the leaver, it has every request that it will ever get.

// longestReleaseDelay is how long a program has to notice a new view, and stop calling those that it lacks.
const longestReleaseDelay = 250 * time.Millisecond

var errLeaving = fmt.Errorf("%w: this member is leaving its group", faults.ErrClosed)

// departure is a link's part in that. It is under Endpoint.mu.
type departure struct {
	inView      bool // of this member's
	isLeaving   bool
	releaseDue  bool // this end has released it, or is about to
	hasReleased bool // it has released this end
}

// leaving is this member's part. It is under Endpoint.mu.
type leaving struct {
	isLeaving bool
	released  bool          // by all
	progress  chan struct{} // nil unless Drain waits
}

// noteProgress has Drain look again. mu must be held, as for the next two.
func (e *Endpoint) noteProgress() {
	if e.progress != nil && len(e.progress) == 0 {
		e.progress <- struct{}{}
	}
}

func (e *Endpoint) releaseIfDue(link *Link) {
	if !link.isLeaving || link.releaseDue || link.inView && !e.isLeaving {
		return
	}
	link.releaseDue = true
	time.AfterFunc(e.releaseDelay, func() {
		e.mu.Lock()
		open := !link.lost
		if open {
			link.closed = hasLeft(link.ID)
			e.enqueue(&frame{link: link, kind: releaseFrame})
		}
		e.mu.Unlock()
		if open {
			e.flush()
		}
	})
}

// refusesWhileLeaving lets the program make calls for as long as that may be on another member's behalf.
func (e *Endpoint) refusesWhileLeaving(nested bool) error {
	if e.released && e.remote == 0 && !nested {
		return errLeaving
	}
	return nil
}

// Drain returns once no member will call this one again, and all calls in either direction have ended.
// It takes the mailbox.
func (e *Endpoint) Drain(ctx context.Context) error {
	progress := make(chan struct{}, 1)
	e.mu.Lock()
	e.isLeaving, e.progress = true, progress
	for _, link := range e.links {
		if !e.isSelf(link) {
			e.enqueue(&frame{link: link, kind: leavingFrame})
			e.releaseIfDue(link)
		}
	}
	e.mu.Unlock()
	e.flush()
	for !e.isDrained() {
		select {
		case <-progress:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (e *Endpoint) isDrained() bool {
	e.box.Enter()
	defer e.box.Leave()
	e.mu.Lock()
	defer e.mu.Unlock()
	transfers := 0
	for _, link := range e.links {
		if !link.hasReleased && !e.isSelf(link) {
			return false
		}
		transfers += len(link.transfers)
	}
	e.released = true
	return e.closed != nil || e.active == 0 && e.waiting == 0 && transfers == 0 && len(e.frames) == 0
}
