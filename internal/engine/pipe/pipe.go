package pipe

import (
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/transport"
	"github.com/troupe/troupe/internal/network/wire"
)

const (
	// MaxBacklog is how many bytes of records may wait for one member.
	MaxBacklog = 64 << 20
	// batchBytes is the length up to which records are copied together, to share a frame.
	batchBytes = 64 << 10
	// leastFrameBytes fits every path, however low its eager limit is set.
	leastFrameBytes = 8 << 10
)

// Why a record is refused.
var (
	ErrFull    = errors.New("the backlog is full")
	ErrEnded   = errors.New("the pipe has ended")
	ErrTooLong = errors.New("it takes 2 GiB or more")
)

// Pipe is a rank's exchange of records with one member, in both directions.
type Pipe struct {
	Member *membership.Member

	set *Set

	peer    *transport.Peer // nil until the first flush
	lost    bool            // no more frames come or go
	sending []*Buffer       // taken from the queue, and not yet written whole
	offset  int             // how much of the first has been written
	spent   int             // credit that the member has yet to return
	owed    int             // credit to return to the member
	inbox   *Buffer         // what has come and no worker has taken, or nil
	claimed bool            // it is ready, or a worker has it

	// These belong to the worker that has the pipe. So do sending and offset, once it is the last.
	reader   Reader
	taken    *Buffer
	splitter splitter
	last     bool // nothing follows what was taken

	sent atomic.Uint64 // bytes written so far

	mu     sync.Mutex // guards the rest
	queue  []*Buffer  // each holds whole records
	queued uint64     // bytes accepted so far
	due    bool       // a flush is to come, or follows when credit comes
	ended  bool
}

// Send queues a record from [NewRecord], and takes the buffer over. It never waits, and may be called with or without the mailbox.
// The backlog's limit doesn't hold for a record that is essential, or that finds it empty.
func (p *Pipe) Send(record *Buffer, essential bool) error {
	length := len(record.Bytes) - lengthBytes
	if length > MaxRecord {
		return ErrTooLong
	}
	binary.LittleEndian.PutUint32(record.Bytes, uint32(length))
	kept, first, err := p.enqueue(record, essential)
	if !kept {
		outgoing.put(record)
	}
	if first {
		p.set.flushSoon(p)
	}
	return err
}

// enqueue reports whether it has kept the buffer, and whether the caller must see to a flush.
func (p *Pipe) enqueue(record *Buffer, essential bool) (kept, first bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	length, backlog := uint64(len(record.Bytes)), p.queued-p.sent.Load()
	switch {
	case p.ended:
		return false, false, ErrEnded
	case backlog > 0 && backlog+length > MaxBacklog && !essential:
		return false, false, ErrFull
	}
	first = !p.due
	p.queued, p.due = p.queued+length, true
	if n := len(p.queue); n > 0 && len(p.queue[n-1].Bytes)+len(record.Bytes) <= batchBytes {
		p.queue[n-1].Bytes = append(p.queue[n-1].Bytes, record.Bytes...)
		return false, first, nil
	}
	p.queue = append(p.queue, record)
	return true, first, nil
}

// flush writes what is queued, as far as the credit goes.
func (p *Pipe) flush() {
	s := p.set
	if p.peer == nil && !p.lost {
		p.peer = s.box.Endpoint.Peer(p.Member)
		if p.peer.Lost() != nil {
			p.lose()
		}
	}
	if p.lost {
		return
	}
	before := p.sent.Load()
	p.write()
	if len(p.sending) == 0 {
		p.mu.Lock()
		p.sending, p.queue, p.due = p.queue, p.sending, false
		p.mu.Unlock()
		p.write()
	}
	if s.workers == 0 && p.sent.Load() != before {
		s.summon() // to poll for the answer
	}
}

func (p *Pipe) write() {
	s, written := p.set, 0
	frameBytes := min(max(p.peer.EagerLimit, leastFrameBytes), wire.MaxData)
	for written < len(p.sending) && p.spent < s.credit {
		b := p.sending[written]
		n := min(len(b.Bytes)-p.offset, frameBytes, s.credit-p.spent)
		p.tell(b.Bytes[p.offset:][:n])
		p.offset, p.spent = p.offset+n, p.spent+n
		p.sent.Add(uint64(n))
		if p.offset == len(b.Bytes) {
			outgoing.put(b)
			written, p.offset = written+1, 0
		}
	}
	p.sending = slices.Delete(p.sending, 0, written)
}

// tell sends a frame, and with it the credit that is owed.
func (p *Pipe) tell(data []byte) {
	p.set.box.Engine.Tell(&p.peer.Peer, wire.Header{Kind: wire.Piped, Tag: int64(p.owed)}, data)
	p.owed = 0
}

func (p *Pipe) arrive(f *wire.Frame) {
	stalled := len(p.sending) > 0
	p.spent -= int(f.Tag)
	if len(f.Payload) > 0 {
		if p.inbox == nil {
			p.inbox = incoming.get()
		}
		p.inbox.Bytes = append(p.inbox.Bytes, f.Payload...)
		p.set.schedule(p)
	}
	if p.peer == nil || stalled && f.Tag > 0 {
		p.flush()
	}
}

func (p *Pipe) lose() {
	if !p.lost {
		p.lost = true
		p.set.schedule(p)
	}
}

// take gives a worker what has come.
func (p *Pipe) take() {
	p.taken, p.inbox, p.last = p.inbox, nil, p.lost
	if p.taken != nil {
		p.splitter.unread = p.taken.Bytes
	}
}

// deliver runs on the worker, without the mailbox. If the reader ends the goroutine, another call goes on from there.
func (p *Pipe) deliver() (records int) {
	if p.reader == nil {
		p.reader = p.set.attached().Open(p)
	}
	for record, found := p.splitter.next(); found; record, found = p.splitter.next() {
		p.reader.Read(record)
		records++
	}
	if p.last {
		p.end()
	}
	return records
}

func (p *Pipe) end() {
	p.mu.Lock()
	again, unsent := p.ended, append(p.sending, p.queue...)
	p.ended, p.sending, p.queue = true, nil, nil
	p.mu.Unlock()
	if again {
		return
	}
	p.set.forget(p) // first, so that nobody is given a pipe whose reader has heard of its end
	p.reader.Ended(func(yield func([]byte) bool) {
		for i, b := range unsent {
			for record, rest, whole := cut(b.Bytes); whole; record, rest, whole = cut(rest) {
				left := i == 0 && len(b.Bytes)-len(rest) <= p.offset
				if !left && !yield(record) {
					return
				}
			}
		}
	})
}

// release takes the pipe back from its worker.
func (p *Pipe) release() {
	if p.taken != nil {
		p.owed += len(p.taken.Bytes)
		incoming.put(p.taken)
		p.taken, p.splitter.unread = nil, nil
	}
	if !p.lost && p.owed >= p.set.credit/4 {
		p.tell(nil)
	}
	if !p.last {
		p.claimed = false
		p.set.schedule(p)
	}
}
