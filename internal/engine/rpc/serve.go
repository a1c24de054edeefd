package rpc

import (
	"context"
	"errors"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/callback"
	"github.com/troupe/troupe/internal/network/membership"
)

const (
	// keptWorkers wait for more requests, with the stacks that they have grown. Any others end.
	keptWorkers = 4
	// longestBatch is how long replies are held back while a worker goes on to the next request.
	longestBatch = 50 * time.Microsecond
)

// workers runs the handlers. It is under Endpoint.mu.
//
// A worker serves one request after another, so quick ones share a goroutine and a write.
// Any handler may block, though. So before it runs one, a worker makes sure that another
// is on its way if there is a request left to take, or a reply to send.
type workers struct {
	queue  []*request
	next   int // of queue
	active int // requests that have been admitted, and not answered
	remote int // those of them that other members have made
	idle   []chan struct{}
	spares int // workers that are about to look at the queue and the outbox

	servers   pollingRecord
	restingAt time.Time // when the last request was answered, if none has come since
}

// admitRequest reports whether there is room for a request. mu must be held, as for the next three.
func (e *Endpoint) admitRequest(r *request) bool {
	if e.active >= MaxHandlers {
		return false
	}
	if !e.restingAt.IsZero() {
		e.servers.note(time.Since(e.restingAt), e.spinTime())
		e.restingAt = time.Time{}
	}
	e.active++
	if !e.isSelf(r.link) {
		e.remote++
	}
	r.link.served[r.id] = r
	return true
}

func (e *Endpoint) schedule(r *request) {
	e.queue = append(e.queue, r)
	e.ensureSpare()
}

func (e *Endpoint) ensureSpare() {
	if e.spares > 0 {
		return
	}
	e.spares++
	if last := len(e.idle) - 1; last >= 0 {
		e.idle[last] <- struct{}{}
		e.idle = e.idle[:last]
	} else {
		go e.work()
	}
}

func (e *Endpoint) dismissWorkers() {
	for _, wake := range e.idle {
		e.spares++
		wake <- struct{}{}
	}
	e.idle = nil
}

// work is a worker's goroutine.
func (e *Endpoint) work() {
	pprof.SetGoroutineLabels(e.service.base) // it has inherited those of whoever ran the mailbox
	wake := make(chan struct{}, 1)
	for {
		e.serveQueue()
		stays := e.closed == nil && len(e.idle) < keptWorkers
		if stays {
			e.idle = append(e.idle, wake)
		}
		e.mu.Unlock()
		if !stays {
			return
		}
		<-wake
	}
}

// serveQueue is for a spare worker. It takes mu, and returns with it held and the queue empty.
func (e *Endpoint) serveQueue() {
	e.mu.Lock()
	e.spares--
	if len(e.frames) > 0 { // the worker that has left them may be blocked
		e.mu.Unlock()
		e.flush()
		e.mu.Lock()
	}
	var batchBegan time.Time
	for e.next < len(e.queue) {
		r := e.dequeue()
		more := e.next < len(e.queue)
		if more || len(e.frames) > 0 {
			e.ensureSpare()
		}
		e.mu.Unlock()
		if more && batchBegan.IsZero() {
			batchBegan = time.Now()
		}
		e.serve(r)
		e.mu.Lock()
		e.answer(r)
		if e.next == len(e.queue) || e.queuedBytes >= batchBytes || time.Since(batchBegan) > longestBatch {
			batchBegan = time.Time{}
			e.sendReplies(r.link)
		}
	}
}

func (e *Endpoint) dequeue() *request {
	r := e.queue[e.next]
	e.queue[e.next] = nil
	e.next++
	if e.next > len(e.queue)/2 {
		e.queue, e.next = slices.Delete(e.queue, 0, e.next), 0
	}
	return r
}

// sendReplies gives mu up while it flushes. With nothing left to serve, it may poll for the caller's next request.
func (e *Endpoint) sendReplies(latest *Link) {
	polls := false
	if e.active == 0 && !e.isSelf(latest) {
		e.restingAt, polls = time.Now(), e.waiting == 0 && e.servers.isWorthIt(e.spinTime())
	}
	if !polls {
		e.mu.Unlock()
		e.flush()
		e.mu.Lock()
		return
	}
	e.spares++
	e.mu.Unlock()
	met := e.flushAndPoll(latest, func() bool {
		e.mu.Lock()
		defer e.mu.Unlock()
		return e.next < len(e.queue)
	})
	e.mu.Lock()
	e.spares--
	e.servers.notePoll(met)
	if len(e.frames) > 0 { // another worker has counted on this one
		e.mu.Unlock()
		e.flush()
		e.mu.Lock()
	}
}

// answer puts the reply to a request in the outbox. mu must be held.
func (e *Endpoint) answer(r *request) {
	delete(r.link.served, r.id)
	e.active--
	if !e.isSelf(r.link) {
		e.remote--
	}
	e.enqueue(&frame{link: r.link, kind: replyFrame, id: r.id, status: r.status, body: r.body})
	r.body = nil // the handler may have kept its context
	e.noteProgress()
}

// serve leaves the reply in r. If the goroutine is ended instead, it answers first.
func (e *Endpoint) serve(r *request) {
	returned := false
	defer func() {
		r.cancel(context.Canceled)
		pprof.SetGoroutineLabels(e.service.base)
		if !returned {
			e.mu.Lock()
			e.answer(r)
			e.mu.Unlock()
			e.flush()
		}
	}()
	pprof.SetGoroutineLabels(r.method.base)
	e.guard(r, func() {
		ctx, end := e.service.begin(r, r.method.name, r.link.ID, true)
		var err error
		defer func() { end(err) }()
		e.guard(r, func() { err = e.run(ctx, r) }, &err)
	}, new(error))
	returned = true
}

// run runs the handler, unless its caller has given up while the request waited.
func (e *Endpoint) run(ctx context.Context, r *request) (err error) {
	body := r.body
	r.body = nil
	if err = r.Err(); err == nil && r.missing != nil {
		err = &unfitRequest{r.missing}
	}
	if err == nil {
		r.body, err = r.method.run(ctx, body, e.limit())
	}
	if err != nil {
		r.fail(err)
	}
	return err
}

// guard makes a panic or a Goexit in the user's code that call's error.
func (e *Endpoint) guard(r *request, f func(), outcome *error) {
	returned := false
	defer func() {
		if returned {
			return
		}
		failure := callback.Failure("the handler", recover())
		if r.status == succeeded {
			e.logger.Error("a handler has failed", "method", r.method.name, "cause", failure)
			*outcome = errors.New(membership.Summary(failure)) // the stack stays here
			r.fail(*outcome)
		}
	}()
	f()
	returned = true
}

func (r *request) fail(err error) {
	text := err.Error() // the user's code, which may panic in turn
	r.body.Release()
	r.status, r.body = statusOf(err), errorBody(text)
}
