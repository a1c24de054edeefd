package calls

import (
	"sync/atomic"
	"unsafe"

	"github.com/troupe/troupe/internal/engine/mailbox"
)

// Status describes a message.
type Status struct{ Source, Tag, Count int }

// Request is the user's handle on a nonblocking call. It is all that such a call
// allocates, and it is small since a stream of them sets the collector's pace.
// Its methods take the mailbox.
type Request struct {
	// A *progress, which changes under the mailbox. It is atomic since it also says which mailbox to take.
	// An atomic.Pointer would cost a fence to make each request.
	latest unsafe.Pointer
}

// Handle is a type that is defined as Request, as package comm's is.
type Handle interface {
	~struct{ latest unsafe.Pointer }
}

// Requests returns a slice of pointers to a type that is defined as Request, as what it is.
func Requests[H Handle](handles []*H) []*Request {
	return unsafe.Slice((**Request)(unsafe.Pointer(unsafe.SliceData(handles))), len(handles))
}

func (q *Request) progress() *progress { return (*progress)(atomic.LoadPointer(&q.latest)) }
func (q *Request) advance(p *progress) { atomic.StorePointer(&q.latest, unsafe.Pointer(p)) }

// table needs no mailbox, and is nil for a nil request and for one that was refused.
func (q *Request) table() *Table {
	if q == nil {
		return nil
	}
	return q.progress().table
}

func (q *Request) finished() bool {
	k := q.progress().call
	return k == nil || k.Signal.Raised
}

// progress is how far a request has got. That of one which has succeeded never changes, and may be shared.
type progress struct {
	table  *Table // nil if it was refused; never changes
	call   *Call  // nil once it has succeeded
	status Status
}

// Requests and their outcomes are made in batches just under the size from which an allocation gets a header.
const (
	requestBatch  = 64
	progressBatch = 12
)

// requests makes a rank's requests.
type requests struct {
	blank     *[requestBatch]Request
	left      uint         // how many of them are unused
	successes [8]*progress // the latest, by a hash of their status
	unused    []progress
	finished  uint64 // how many have, after they had to wait
}

func (all *requests) new(p *progress) *Request {
	if all.left == 0 {
		all.blank, all.left = new([requestBatch]Request), requestBatch
	}
	all.left--
	q := &all.blank[all.left%requestBatch]
	q.latest = unsafe.Pointer(p)
	return q
}

// success returns the progress of a request that has ended with a status.
func (t *Table) success(status Status) *progress {
	all := &t.requests
	latest := &all.successes[uint(status.Source+3*status.Tag)%uint(len(all.successes))]
	if *latest == nil || (*latest).status != status {
		if len(all.unused) == 0 {
			all.unused = make([]progress, progressBatch)
		}
		*latest, all.unused = &all.unused[0], all.unused[1:]
		(*latest).table, (*latest).status = t, status
	}
	return *latest
}

// Detach makes a call nonblocking, before it can finish. It then recycles itself, so its starter must let go of it.
func (k *Call) Detach() *Request {
	k.request = k.progress.table.requests.new(&k.progress)
	return k.request
}

// Succeeded returns the request of a nonblocking call that was over before it had to be listed.
func (s *Scope) Succeeded(note *Note, status Status) *Request {
	if note.unusual != nil {
		_ = s.endNonblocking(note, nil)
	}
	return s.table.requests.new(s.table.success(status))
}

// Refused returns the request of a call whose note has a Refusal. It needs no mailbox.
func Refused(note *Note) *Request {
	k := &Call{Signal: mailbox.Signal{Raised: true}, Err: (*Scope)(nil).End(note, note.Refusal()), handled: true}
	return &Request{unsafe.Pointer(&progress{call: k})}
}

func (k *Call) finishRequest() {
	t := k.progress.table
	t.requests.finished++
	if k.Err != nil && (k.outgoing() || k.spoiledMessage()) {
		k.recordFailure()
	}
	if k.inBacklog {
		k.inBacklog = false
		k.countBacklog(-1)
	}
	if k.Err != nil || k.Note.unusual != nil {
		k.Err = k.Scope.endNonblocking(&k.Note, k.Err)
	}
	if k.done != nil {
		close(k.done)
	}
	if k.Err != nil {
		return // the request keeps the call
	}
	k.request.advance(t.success(k.progress.status))
	if k.waiters == 0 {
		k.Recycle()
	}
}
