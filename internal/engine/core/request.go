package core

import (
	"sync/atomic"
	"unsafe"

	"github.com/troupe/troupe/internal/engine/mailbox"
)

// Status describes a message.
type Status struct{ Source, Tag, Count int }

// Request is the user's handle on a nonblocking call. It is all that such a call
// allocates, and it is small since a stream of them sets the collector's pace.
type Request struct {
	// A *progress, which changes under the mailbox. It is atomic since it also says which mailbox to take.
	// An atomic.Pointer would cost a fence to make each request.
	latest unsafe.Pointer
}

func (q *Request) progress() *progress { return (*progress)(atomic.LoadPointer(&q.latest)) }
func (q *Request) advance(p *progress) { atomic.StorePointer(&q.latest, unsafe.Pointer(p)) }

// rank needs no mailbox, and is nil for a nil request.
func (q *Request) rank() *Rank {
	if q == nil {
		return nil
	}
	return q.progress().self
}

// progress is how far a request has got. That of one which has succeeded never changes, and may be shared.
type progress struct {
	self    *Rank // nil if it was started on a nil communicator; never changes
	call    *call // nil for a glance, and once it has succeeded
	glances int   // for a glance, how many have to be taken for it to end
	status  Status
}

// requests makes a rank's requests, in batches just under the size from which an allocation gets a header.
type requests struct {
	blank     []Request
	unused    []progress
	places    []progress   // of a request at each place among the glances
	successes [8]*progress // the latest, by a hash of their status
}

func (r *Rank) newRequest(p *progress) *Request {
	all := &r.requests
	if len(all.blank) == 0 {
		all.blank = make([]Request, 64)
	}
	q := &all.blank[len(all.blank)-1]
	all.blank, q.latest = all.blank[:len(all.blank)-1], unsafe.Pointer(p)
	return q
}

// success returns the progress of a request that has ended with a status.
func (r *Rank) success(status Status) *progress {
	all := &r.requests
	latest := &all.successes[uint(status.Source+3*status.Tag)%uint(len(all.successes))]
	if *latest == nil || (*latest).status != status {
		if len(all.unused) == 0 {
			all.unused = make([]progress, 10)
		}
		*latest, all.unused = &all.unused[0], all.unused[1:]
		(*latest).self, (*latest).status = r, status
	}
	return *latest
}

// detach makes a collective nonblocking, before it is started.
func (k *call) detach() *Request {
	k.outgoing, k.isCollective = true, true
	k.request = k.comm.self.newRequest(&k.progress)
	return k.request
}

// detachTransfer is detach for a send or a receive.
func (k *call) detachTransfer(isSend bool) *Request {
	k.outgoing = isSend
	k.request = k.comm.self.newRequest(&k.progress)
	return k.request
}

func failedRequest(note *Note) *Request {
	k := &call{signal: mailbox.Signal{Raised: true}, err: (*Comm)(nil).End(note, note.refusal()), handled: true}
	return &Request{unsafe.Pointer(&progress{call: k})}
}

func (k *call) finishRequest() {
	c := k.comm
	if k.err != nil && (k.outgoing || k.spoiledMessage()) {
		k.recordFailure()
	}
	if k.inBacklog {
		k.inBacklog = false
		k.countBacklog(-1)
	}
	if k.err != nil || k.note.start != nil {
		k.err = c.conclude(&k.note, c.name, k.err, true)
	}
	if k.done != nil {
		close(k.done)
	}
	if k.err != nil {
		k.transfer.Data = nil // the request keeps the call
	} else if k.request.advance(c.self.success(k.progress.status)); k.waiters == 0 {
		k.recycle()
	}
}

func (q *Request) finished() bool {
	k := q.progress().call
	return k == nil || k.signal.Raised
}
