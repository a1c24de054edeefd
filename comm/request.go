package comm

import "github.com/troupe/troupe/internal/engine/calls"

// Request is a nonblocking call. It advances whether or not anybody waits for
// it, and ends with the context that it was started with. A nil Request has ended.
// If a request is dropped, [Comm.Close] or the end of its rank reports what it has lost.
type Request calls.Request

func (r *Request) core() *calls.Request { return (*calls.Request)(r) }

// Wait returns when the call has ended, and its buffers are the caller's again.
// It may be repeated, from any goroutine. A collective's Status is zero.
func (r *Request) Wait() (Status, error) {
	status, err := r.core().Wait()
	return Status(status), err
}

// Done returns a channel that is closed when the call has ended. Wait then has its outcome.
func (r *Request) Done() <-chan struct{} { return r.core().Done() }

// WaitAll waits for every request, even after an error, and returns their errors, joined.
func WaitAll(requests ...*Request) error { return calls.WaitAll(calls.Requests(requests)) }

// WaitAny waits until one of the requests has ended, and returns its index and
// outcome. It skips those that are nil, so set each to nil as it is returned.
// When all are nil, the index is -1.
func WaitAny(requests ...*Request) (int, Status, error) {
	index := calls.WaitAny(calls.Requests(requests))
	if index < 0 {
		return index, Status{}, nil
	}
	status, err := requests[index].Wait()
	return index, status, err
}
