package transport

import (
	"math/bits"
	"sync/atomic"

	"golang.org/x/sys/cpu"

	"github.com/troupe/troupe/internal/network/transport/ring"
	"github.com/troupe/troupe/internal/network/wire"
)

// firstStretch is small because a rank may have thousands of lanes that carry one message each.
var firstStretch = ring.Shape{Cells: 8, ArenaBytes: 256}

// wideLaneBytes is the size above which a lane is worth trimming.
const wideLaneBytes = 16 << 10

// lane is the path between two ranks of one process. It never fills: the sender
// moves on to a larger ring instead, and credit bounds how large that gets.
type lane struct {
	_ cpu.CacheLinePad
	// The sender's.
	writer ring.Writer
	tail   *stretch
	to     *Endpoint
	from   *Endpoint

	_ cpu.CacheLinePad

	// The receiver's.
	sourceState
	reader ring.Reader
	head   *stretch
	peer   *Peer
	_      cpu.CacheLinePad
}

// stretch is one ring of a lane.
type stretch struct {
	shape  ring.Shape
	memory []byte
	loans  []*wire.Loan // by cell, where the collector can see them
	next   atomic.Pointer[stretch]
}

func newStretch(shape ring.Shape) *stretch {
	return &stretch{shape: shape, memory: ring.Allocate(shape.Bytes()), loans: make([]*wire.Loan, shape.Cells)}
}

func newLane(from, to *Endpoint) *lane {
	first := newStretch(firstStretch)
	l := &lane{
		from: from, to: to, head: first, tail: first,
		writer: ring.NewWriter(first.memory, first.shape), reader: ring.NewReader(first.memory, first.shape),
	}
	to.signal(l)
	return l
}

func (l *lane) send(h *wire.Header, data, trailer []byte, loan *wire.Loan) {
	if length := len(data) + len(trailer); length > l.writer.MaxPayload() || !l.writer.HasRoom(length) {
		l.grow(length)
	}
	if loan != nil {
		l.tail.loans[l.writer.Slot()] = loan
	}
	wake := l.writer.Push(h, data, trailer)
	if wake {
		l.to.signal(l)
	}
}

func (l *lane) grow(length int) {
	shape := l.tail.shape
	if !l.writer.HasRoom(0) {
		shape.Cells *= 4
	} else {
		shape.ArenaBytes *= 2
	}
	shape.ArenaBytes = max(shape.ArenaBytes, 2<<bits.Len(uint(length)))
	l.moveTo(shape)
	l.from.oversized = l.from.oversized || l.wide()
}

func (l *lane) wide() bool { return l.tail.shape.Bytes() > wideLaneBytes }

func (l *lane) moveTo(shape ring.Shape) {
	next := newStretch(shape)
	l.tail.next.Store(next)
	wake := l.writer.TakeWake()
	if wake {
		l.to.signal(l)
	}
	l.tail, l.writer = next, ring.NewWriter(next.memory, shape)
}

// sendData serves an offer that was made by another path, before a swap.
func (l *lane) sendData(id int64, data []byte) {
	for h, piece := range wire.DataFrames(id, data) {
		l.send(&h, piece, nil, nil)
	}
}

// introduce is called by the receiver before it polls, and reports whether the sender is still heard.
func (l *lane) introduce() bool {
	if l.peer == nil {
		l.peer = l.to.Peer(l.from.Self)
		l.peer.sources = append(l.peer.sources, l)
	}
	return !l.peer.severed
}

func (l *lane) poll() bool {
	if !l.reader.Ready() {
		next := l.head.next.Load()
		if next == nil {
			return false
		}
		if !l.reader.Ready() { // the last frame may have come since the first look
			l.head, l.reader = next, ring.NewReader(next.memory, next.shape)
			return true
		}
	}
	frame := &l.peer.endpoint.frame
	_ = l.reader.Peek(frame) // only another process's ring can be wrong
	if frame.Kind == wire.Offer {
		loan := &l.head.loans[l.reader.Slot()]
		frame.Loan, *loan = *loan, nil
	}
	l.peer.inbound = &l.reader
	l.peer.arrive(frame)
	frame.Loan = nil
	l.reader.Pop()
	return true
}

func (l *lane) sleep() bool {
	l.reader.Sleep()
	return !l.reader.Ready() && l.head.next.Load() == nil
}

func (l *lane) wake()  { l.reader.Wake() }
func (l *lane) close() { l.reader.Wake() }
