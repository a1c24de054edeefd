package core

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/troupe/troupe/internal/engine/mailbox"
)

// await waits with the mailbox held, and returns the call if it has failed.
func (q *Request) await() (failed *call) {
	k := q.progress().call
	k.waiters++
	if k.inBacklog && k.isCollective { // as if this goroutine had come before Close
		k.cancel(k.comm.unusable)
		k.comm.self.Engine.Report()
	}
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
	if first {
		k.seen()
	}
	c.self.Leave()
	if first {
		c.runHandler(handler, k.err)
	}
	return k.err
}

// Wait returns when the call has ended. A nil request has.
func (q *Request) Wait() (Status, error) {
	if q == nil {
		return Status{}, nil
	}
	err := WaitAll([]*Request{q}, func(q *Request) *Request { return q })
	return q.progress().status, err
}

// WaitAll waits for every request, and joins their errors.
func WaitAll[R any](requests []R, convert func(R) *Request) error {
	return joinFailures(awaitAll(requests, convert))
}

func awaitAll[R any](requests []R, convert func(R) *Request) (failed []*call) {
	var holding *Rank
	defer func() { // a user's operator may end the goroutine
		if holding != nil {
			holding.Leave()
			holding.showQueued()
		}
	}()
	// The last is the likeliest to end last, and one wait then serves for all.
	for i := len(requests) - 1; i >= 0; i-- {
		q := convert(requests[i])
		if q == nil {
			continue
		}
		r := q.rank()
		if r == nil {
			failed = append(failed, q.progress().call)
			continue
		}
		if r != holding {
			if left := holding; left != nil {
				holding = nil
				left.Leave()
				left.showQueued()
			}
			if r.inCallback() {
				if k := q.awaitInCallback(r); k != nil {
					failed = append(failed, k)
				}
				continue
			}
			holding = r
			holding.EnterGlancing()
			holding.Endpoint.Flush()
		}
		if glances := q.progress().glances; glances > 0 {
			r.awaitGlances(glances)
		}
		if q.progress().call == nil {
			continue
		}
		if k := q.await(); k != nil {
			failed = append(failed, k)
		}
	}
	return failed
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
	r := requests[first].rank()
	if r != nil && r.inCallback() {
		return anyInCallback(requests, first)
	}
	if r == nil || slices.ContainsFunc(requests, func(q *Request) bool { return q != nil && q.rank() != r }) {
		return selectAny(requests)
	}
	r.Enter()
	defer r.Leave()
	r.Endpoint.Flush()
	r.guardCalls()
	var never mailbox.Signal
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
	if r := q.rank(); r != nil {
		if r.inCallback() {
			return q.doneInCallback(r)
		}
		r.Enter()
		defer r.Leave()
		r.Endpoint.Flush()
		if r.world.config.Simulation != nil && !q.finished() {
			q.await() // no virtual time would pass while the caller waited on the channel
		}
		if k := q.progress().call; !q.finished() {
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
