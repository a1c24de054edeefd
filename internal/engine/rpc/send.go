package rpc

import (
	"encoding/binary"
	"math/rand/v2"
	"runtime"
	"sync/atomic"

	"github.com/troupe/troupe/internal/engine/p2p"
	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/network/wire"
)

const (
	// batchBytes for one link are written without waiting for more.
	batchBytes = 128 << 10
	// keptFrames is the longest outbox whose memory is used again.
	keptFrames = 1024
)

// outbox is the frames that wait for the mailbox. Whoever adds one must see to a flush.
type outbox struct {
	// Under Endpoint.mu.
	frames      []frame
	queuedBytes int
	flushDue    bool // a caller has yielded to others, and flushes when it is back

	posted      atomic.Bool
	postedWrite func()
}

// scratch is the memory that writing uses again.
type scratch struct {
	frames []frame
	header wire.Header
	head   []byte
}

// enqueue needs mu.
func (e *Endpoint) enqueue(f *frame) {
	if f.link.lost {
		f.body.Release()
		return
	}
	e.frames, e.queuedBytes = append(e.frames, *f), e.queuedBytes+len(f.body.bytes())
}

// planFlush is for a caller that has added requests. If others are about to, one
// of them yields first, so that a single write serves them all. mu must be held.
func (e *Endpoint) planFlush(othersAreDue bool, links int) (yields, flushes bool) {
	batches := e.queuedBytes < links*batchBytes && (e.flushDue || othersAreDue)
	yields = batches && !e.flushDue
	e.flushDue = e.flushDue || batches
	return yields, yields || !batches
}

func (e *Endpoint) flushAsPlanned(yields, flushes bool) {
	if yields {
		runtime.Gosched()
	}
	if flushes {
		e.flush()
	}
}

// flush has the outbox written, without waiting. No lock may be held.
func (e *Endpoint) flush() { e.flushAndPoll(nil, nil) }

// flushAndPoll is a flush that then polls a link until done, for at most spin. link may be nil.
func (e *Endpoint) flushAndPoll(link *Link, done func() bool) (met bool) {
	if !e.box.TryEnter() {
		if !e.posted.Swap(true) {
			e.box.Endpoint.Post(e.postedWrite)
		}
		return false
	}
	defer e.box.Leave()
	e.write()
	e.box.Engine.Report()
	if e.box.Attended() {
		e.box.HandOff() // the last waiter may be long in coming back, and the answers must not wait for it
	}
	return link != nil && e.box.PollPeer(link.peer, done)
}

func (e *Endpoint) writePosted() {
	e.posted.Store(false)
	e.write()
}

// write sends the outbox, with as few system calls as it can. Engine.Report must follow.
func (e *Endpoint) write() {
	e.mu.Lock()
	frames := e.frames
	e.frames, e.queuedBytes, e.flushDue = e.scratch.frames[:0], 0, false
	e.noteProgress()
	e.mu.Unlock()
	for i := range frames {
		e.put(&frames[i])
	}
	e.box.Endpoint.Flush()
	clear(frames)
	e.scratch.frames = nil
	if cap(frames) <= keptFrames {
		e.scratch.frames = frames
	}
}

// send is for a frame that needn't keep its place among those of the outbox.
func (e *Endpoint) send(f *frame) {
	e.put(f)
	e.box.Endpoint.Flush()
}

// put gives a frame to its link.
func (e *Endpoint) put(f *frame) {
	peer, body := f.link.peer, f.body.bytes()
	if f.link.lost { // it is written under both locks
		f.body.Release()
		return
	}
	head, header := f.appendHead(e.scratch.head[:0]), &e.scratch.header
	*header = wire.Header{Kind: wire.Call, Context: e.context.ID, Element: uint32(f.kind), Tag: f.id, Source: int32(len(head))}
	e.scratch.head = head
	if len(head)+len(body) <= peer.EagerLimit {
		peer.Queue(header, head, body, f.body)
		return
	}
	tag := rand.Int64()
	header.Element |= uint32(longBody)
	peer.Send(header, binary.LittleEndian.AppendUint64(head, uint64(tag)), nil)
	long := f.body
	op := e.newTransfer(f.link, tag, func([]byte, error) { long.Release() })
	op.Partner, op.Data = &message.Partner{Peer: &peer.Peer}, body
	e.box.Engine.Offer(op)
}

// transfer owns the send or the receive of a long body.
type transfer struct {
	endpoint *Endpoint
	link     *Link
	done     func(data []byte, err error)
}

func (e *Endpoint) newTransfer(link *Link, tag int64, done func([]byte, error)) *message.Op {
	op := &message.Op{Owner: &transfer{e, link, done}}
	op.Context, op.Tag, op.Element = &e.context, tag, p2p.Value
	link.transfers[op] = struct{}{}
	return op
}

// Completed implements message.Owner.
func (t *transfer) Completed(op *message.Op) {
	delete(t.link.transfers, op)
	t.done(op.Data, op.Err)
	t.endpoint.mu.Lock()
	defer t.endpoint.mu.Unlock()
	t.endpoint.noteProgress()
}
