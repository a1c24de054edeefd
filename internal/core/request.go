package core

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/troupe/troupe/internal/rank"
)

// Status describes a message.
type Status struct{ Source, Tag, Count int }

// Request is the user's handle on a nonblocking call. It is all that such a call
// allocates, and it is small since a stream of them sets the collector's pace.
type Request struct {
	self *Rank // nil if it was started on a nil communicator
	*progress
}

// progress is how far a request has got. That of one which has succeeded never changes, and may be shared.
type progress struct {
	call    *call // nil for a glance, and once it has succeeded
	glances int   // for a glance, how many have to be taken for it to end
	status  Status
}

// requests makes a rank's requests, in batches just under the size from which an allocation gets a header.
type requests struct {
	blank     []Request
	unused    []progress
	successes [8]*progress // the latest, by a hash of their status
}

func (r *Rank) newRequest(p *progress) *Request {
	all := &r.requests
	if len(all.blank) == 0 {
		all.blank = make([]Request, 32)
	}
	q := &all.blank[len(all.blank)-1]
	all.blank, q.self, q.progress = all.blank[:len(all.blank)-1], r, p
	return q
}

// success returns the progress of a request that has ended with a status.
func (all *requests) success(status Status) *progress {
	latest := &all.successes[uint(status.Source+3*status.Tag)%uint(len(all.successes))]
	if *latest == nil || (*latest).status != status {
		if len(all.unused) == 0 {
			all.unused = make([]progress, 12)
		}
		*latest, all.unused = &all.unused[0], all.unused[1:]
		(*latest).status = status
	}
	return *latest
}

// detach makes a call nonblocking, before it is started.
func (k *call) detach() *Request {
	k.serve(k.comm.self.newRequest(nil))
	return k.request
}

func (k *call) serve(q *Request) {
	k.request, k.progress, q.progress = q, progress{call: k}, &k.progress
}

func failedRequest(note *Note) *Request {
	k := &call{signal: rank.Signal{Raised: true}, err: (*Comm)(nil).End(note, errNilComm), handled: true}
	return &Request{progress: &progress{call: k}}
}

func (k *call) finishRequest() {
	c := k.comm
	if k.err != nil || k.note.start != nil {
		k.err = c.conclude(&k.note, c.name, k.err, true)
	}
	if k.done != nil {
		close(k.done)
	}
	if k.err != nil {
		k.transfer.Data = nil // the request keeps the call
	} else if k.request.progress = c.self.requests.success(k.progress.status); k.waiters == 0 {
		k.recycle()
	}
}

func (q *Request) finished() bool { return q.call == nil || q.call.signal.Raised }

// await waits with the mailbox held, and returns the call if it has failed.
func (q *Request) await() (failed *call) {
	k := q.call
	k.waiters++
	k.await()
	if k.waiters--; k.err != nil {
		return k
	}
	if k.waiters == 0 {
		k.recycle()
	}
	return nil
}

// handle returns a failed call's error, which the error handler gets the first time. It takes the mailbox.
func (k *call) handle() error {
	c := k.comm
	c.self.Enter()
	handler, first := c.handler, !k.handled
	k.handled = true
	c.self.Leave()
	if first && handler != nil {
		handler(c, k.err)
	}
	return k.err
}

// Wait returns when the call has ended. A nil request has.
func (q *Request) Wait() (Status, error) {
	if q == nil {
		return Status{}, nil
	}
	err := WaitAll([]*Request{q}, func(q *Request) *Request { return q })
	return q.status, err
}

// WaitAll waits for every request, and joins their errors.
func WaitAll[R any](requests []R, convert func(R) *Request) error {
	var holding *Rank
	var failed []*call
	// The last is the likeliest to end last, and one wait then serves for all.
	for i := len(requests) - 1; i >= 0; i-- {
		q := convert(requests[i])
		if q == nil {
			continue
		}
		if q.self == nil {
			failed = append(failed, q.call)
			continue
		}
		if q.self != holding {
			if holding != nil {
				holding.Leave()
			}
			holding = q.self
			holding.EnterGlancing()
			holding.Endpoint.Flush()
		}
		if q.glances > 0 {
			holding.awaitGlance(q)
		}
		if q.call == nil {
			continue
		}
		if k := q.await(); k != nil {
			failed = append(failed, k)
		}
	}
	if holding != nil {
		holding.Leave()
	}
	return joinFailures(failed)
}

func joinFailures(failed []*call) error {
	if len(failed) == 0 {
		return nil
	}
	var errs []error
	for _, k := range slices.Backward(failed) {
		if k.comm == nil {
			errs = append(errs, k.err)
		} else {
			errs = append(errs, k.handle())
		}
	}
	if len(errs) == 1 {
		return errs[0]
	}
	return errors.Join(errs...)
}

// WaitAny returns the index of a request that has ended, or -1 if all are nil.
func WaitAny(requests []*Request) int {
	first := slices.IndexFunc(requests, func(q *Request) bool { return q != nil })
	if first < 0 {
		return -1
	}
	r := requests[first].self
	if r == nil || slices.ContainsFunc(requests, func(q *Request) bool { return q != nil && q.self != r }) {
		return selectAny(requests)
	}
	r.Enter()
	defer r.Leave()
	r.Endpoint.Flush()
	r.guardCalls()
	var never rank.Signal
	_ = r.Await(context.Background(), &never, when(func() bool {
		first = slices.IndexFunc(requests, func(q *Request) bool { return q != nil && q.finished() })
		return first >= 0
	}))
	return first
}

// selectAny waits for the requests of several ranks.
func selectAny(requests []*Request) int {
	cases := make([]reflect.SelectCase, len(requests))
	for i, q := range requests {
		if cases[i].Dir = reflect.SelectRecv; q != nil {
			cases[i].Chan = reflect.ValueOf(q.Done())
		}
	}
	chosen, _, _ := reflect.Select(cases)
	return chosen
}

// Done returns a channel that is closed when the call has ended.
func (q *Request) Done() <-chan struct{} {
	if q != nil && q.self != nil {
		r := q.self
		r.Enter()
		defer r.Leave()
		r.Endpoint.Flush()
		if r.world.config.Simulation != nil && !q.finished() {
			q.await() // no virtual time would pass while the caller waited on the channel
		}
		if k := q.call; !q.finished() {
			if k.done == nil {
				k.done = make(chan struct{})
			}
			r.HandOff() // the caller is about to block where it can't poll
			return k.done
		}
	}
	done := make(chan struct{})
	close(done)
	return done
}
