package calls

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/mailbox"
)

// awaitRequest waits for a nonblocking call, and reports whether it has succeeded. If so it may have been recycled.
func (k *Call) awaitRequest() bool {
	k.waiters++
	if k.inBacklog && k.Kind == Collective { // as if this goroutine had come before Close
		k.Cancel(k.Scope.Unusable)
		k.Scope.table.box.Engine.Report()
	}
	k.Await()
	k.waiters--
	if k.Err != nil {
		return false
	}
	if k.waiters == 0 {
		k.Recycle()
	}
	return true
}

// handle returns a failed call's error, which the error handler gets the first time. It takes the mailbox.
func (k *Call) handle() error {
	s := k.Scope
	if s == nil { // it was refused, or a callback waits for it
		return k.Err
	}
	t := s.table
	t.box.Enter()
	handler, first := s.Handler, !k.handled
	k.handled = true
	if first {
		k.seen()
	}
	t.box.Leave()
	if first {
		t.runHandler(handler, k.Err)
	}
	return k.Err
}

// Wait returns when the call has ended. A nil request has.
func (q *Request) Wait() (Status, error) {
	if q == nil {
		return Status{}, nil
	}
	err := WaitAll([]*Request{q})
	return q.progress().status, err
}

// WaitAll waits for every request, and joins their errors.
func WaitAll(requests []*Request) error {
	failed := awaitAll(requests)
	switch len(failed) {
	case 0:
		return nil
	case 1:
		return failed[0].handle()
	}
	var errs []error
	for _, k := range slices.Backward(failed) {
		errs = append(errs, k.handle())
	}
	return errors.Join(errs...)
}

// awaitAll returns the calls that have failed, last first.
func awaitAll(requests []*Request) (failed []*Call) {
	var holding *Table
	defer func() { // a user's operator may end the goroutine
		if holding != nil {
			holding.box.Leave()
			holding.ShowQueued()
		}
	}()
	// The last is the likeliest to end last, and one wait then serves for all.
	for i := len(requests) - 1; i >= 0; i-- {
		q := requests[i]
		if q == nil {
			continue
		}
		t := q.progress().table
		if t == nil {
			failed = append(failed, q.progress().call)
			continue
		}
		if t != holding {
			if left := holding; left != nil {
				holding = nil
				left.box.Leave()
				left.ShowQueued()
			}
			if t.InCallback() {
				failed = q.checkInCallback(t, failed)
				continue
			}
			holding = t
			t.box.Enter()
			t.box.Endpoint.Flush()
		}
		k := q.progress().call
		if k == nil {
			continue
		}
		succeeded := k.awaitRequest()
		if !succeeded {
			failed = append(failed, k)
		}
	}
	return failed
}

// checkInCallback is a wait for a goroutine that must not wait. A request that has not ended gives an error, and goes on.
func (q *Request) checkInCallback(t *Table, failed []*Call) []*Call {
	t.box.Inspect(func() {
		if !q.finished() {
			refusal := &faults.Error{Op: "Wait", Rank: t.config.WorldRank, Peer: faults.None, Tag: faults.None, Err: ErrInCallback}
			failed = append(failed, &Call{Err: refusal})
		} else if k := q.progress().call; k != nil && k.Err != nil {
			failed = append(failed, &Call{Err: k.Err})
		}
	})
	return failed
}

// finishedInCallback is finished for a goroutine that can't take the mailbox.
func (q *Request) finishedInCallback() (finished bool) {
	if t := q.table(); t != nil {
		t.box.Inspect(func() { finished = q.finished() })
	}
	return finished
}

// WaitAny returns the index of a request that has ended, or -1 if all are nil.
// A callback can't wait, so if none has ended it gets the first that is not nil.
func WaitAny(requests []*Request) int {
	first := slices.IndexFunc(requests, func(q *Request) bool { return q != nil })
	if first < 0 {
		return -1
	}
	t := requests[first].table()
	if t != nil && t.InCallback() {
		return max(first, slices.IndexFunc(requests, (*Request).finishedInCallback))
	}
	if t == nil {
		return first
	}
	if slices.ContainsFunc(requests, func(q *Request) bool { return q != nil && q.table() != t }) {
		return selectAny(requests)
	}
	t.box.Enter()
	defer t.box.Leave()
	t.box.Endpoint.Flush()
	for {
		ended := slices.IndexFunc(requests, func(q *Request) bool { return q != nil && q.finished() })
		if ended >= 0 {
			return ended
		}
		// The list is read again only when some request has ended, and not after each poll.
		t.watchNewCalls()
		before := t.requests.finished
		var never mailbox.Signal
		_ = t.box.Await(context.Background(), &never, mailbox.When(func() bool { return t.requests.finished != before }))
	}
}

// selectAny waits for the requests of several ranks.
func selectAny(requests []*Request) int {
	cases := make([]reflect.SelectCase, len(requests))
	for i, q := range requests {
		cases[i].Dir = reflect.SelectRecv
		if q != nil {
			cases[i].Chan = reflect.ValueOf(q.Done())
		}
	}
	chosen, _, _ := reflect.Select(cases)
	return chosen
}

// Done returns a channel that is closed when the call has ended.
func (q *Request) Done() <-chan struct{} {
	t := q.table()
	if t == nil {
		return closedChannel()
	}
	if t.InCallback() {
		return q.doneInCallback()
	}
	t.box.Enter()
	defer t.box.Leave()
	t.box.Endpoint.Flush()
	if !t.box.Concurrent() && !q.finished() {
		q.progress().call.awaitRequest() // nothing would run while the caller waited on the channel
	}
	if q.finished() {
		return closedChannel()
	}
	k := q.progress().call
	if k.done == nil {
		k.done = make(chan struct{})
	}
	t.box.HandOff() // the caller is about to block where it can't poll
	return k.done
}

// doneInCallback is Done for a goroutine that can't take the mailbox.
func (q *Request) doneInCallback() <-chan struct{} {
	if q.finishedInCallback() {
		return closedChannel()
	}
	done := make(chan struct{})
	go func() {
		<-q.Done()
		close(done)
	}()
	return done
}

func closedChannel() <-chan struct{} {
	done := make(chan struct{})
	close(done)
	return done
}
