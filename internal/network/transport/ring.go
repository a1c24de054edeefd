package transport

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/troupe/troupe/internal/network/transport/ring"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sys"
)

const (
	ringCells = 256
	// ringPiece is how much of a large message goes in one frame: the receiver
	// copies one piece out while the sender copies the next one in.
	ringPiece = 32 << 10
	// So many buffers of this size are kept for control frames, which often wait behind a large message.
	spareBuffers, spareBytes = 16, 128
)

func ringShape(arenaBytes int) ring.Shape {
	return ring.Shape{Cells: ringCells, ArenaBytes: arenaBytes}
}

// NewSharer returns a way to copy into one piece of shared memory.
func (e *Endpoint) NewSharer() sys.Sharer {
	return sys.NewSharer(e.settings.ShmUncached, &e.UncachedBytes)
}

// ringEnd is a mapped ring and the doorbell of the rank at its other end.
type ringEnd struct {
	memory  []byte
	bell    sys.Descriptor
	release func() // of the memory's charge against the limit, on the side that made it
}

func (r *ringEnd) close() {
	if r.memory != nil {
		sys.Unmap(r.memory)
		r.bell.Close()
		if r.release != nil {
			r.release()
		}
	}
}

// ringOut is the sending half of the path through shared memory. Frames wait in
// its backlog while the ring is being set up, or is full.
type ringOut struct {
	sourceState
	peer    *Peer
	end     ringEnd
	writer  ring.Writer
	refused bool
	listed  bool // among the endpoint's backlogged
	backlog []delayed
	next    int      // of the backlog
	spare   [][]byte // for the payloads of delayed control frames

	lent       map[int64]delayed // by transfer, the Data that the receiver has been asked to read: see lend.go
	unreadable bool              // the receiver can't read this process's memory

	// guard is read along with every pull from this process. It is cleared when
	// the link is severed, so a receiver knows whether the offer still stood.
	guard atomic.Uint64
}

type delayed struct {
	header  wire.Header
	payload []byte // a copy, except for Data
}

func newRingOut(p *Peer) *ringOut {
	r := &ringOut{peer: p}
	r.guard.Store(rand.Uint64() | 1)
	p.sources = append(p.sources, r)
	e, shape := p.endpoint, ringShape(p.endpoint.settings.ShmRing)
	e.node.tasks.Go(func() {
		end, err := e.offerRing(p.Member, shape, &r.guard)
		if !e.Post(func() { r.opened(end, shape, err) }) {
			end.close()
		}
	})
	return r
}

func (r *ringOut) opened(end ringEnd, shape ring.Shape, err error) {
	p := r.peer
	switch {
	case r.closed:
		end.close()
	case err != nil:
		r.refused = true
		stream := p.openStream()
		for _, frame := range r.backlog {
			if frame.header.Kind == wire.Data {
				stream.sendData(frame.header.Tag, frame.payload)
			} else {
				stream.send(&frame.header, frame.payload, nil, nil)
			}
		}
		r.backlog = nil
		if p.out == r {
			p.open()
		}
	default:
		r.end, r.writer = end, ring.NewWriter(end.memory, shape)
		r.writer.Sharer = p.endpoint.NewSharer()
		r.list()
	}
}

// list has the endpoint work on the backlog.
func (r *ringOut) list() {
	if e := r.peer.endpoint; !r.listed && r.end.memory != nil {
		r.listed, e.backlogged = true, append(e.backlogged, r)
		if e.asleep {
			e.Post(func() {}) // it went to sleep without asking for room
		}
	}
}

func (e *Endpoint) pollBacklogs() (worked bool) {
	e.backlogged = slices.DeleteFunc(e.backlogged, func(r *ringOut) bool {
		worked = r.poll() || worked
		r.listed = len(r.backlog) > 0
		return !r.listed
	})
	return worked
}

func (r *ringOut) send(h *wire.Header, data, trailer []byte, _ *wire.Loan) {
	length := len(data) + len(trailer)
	if len(r.backlog) > 0 {
		r.poll()
	}
	if len(r.backlog) > 0 || r.end.memory == nil || !r.writer.HasRoom(length) {
		r.delay(delayed{*h, append(append(r.spareFor(length), data...), trailer...)})
	} else if r.writer.Push(h, data, trailer) {
		r.end.bell.Ring()
	}
}

func (r *ringOut) sendData(id int64, data []byte) {
	r.delay(delayed{wire.Header{Kind: wire.Data, Tag: id}, data})
	r.poll()
}

func (r *ringOut) spareFor(length int) (buffer []byte) {
	if length > spareBytes || len(r.spare) == 0 {
		return make([]byte, 0, max(length, spareBytes))
	}
	buffer, r.spare = r.spare[len(r.spare)-1], r.spare[:len(r.spare)-1]
	return buffer
}

func (r *ringOut) delay(frame delayed) {
	r.backlog = append(r.backlog, frame)
	r.list()
}

// piece returns what the first delayed frame sends next.
func (r *ringOut) piece() []byte {
	frame := &r.backlog[r.next]
	if frame.header.Kind == wire.Data {
		return frame.payload[:min(len(frame.payload), ringPiece)]
	}
	return frame.payload
}

func (r *ringOut) canSend() bool {
	return len(r.backlog) > 0 && r.end.memory != nil && r.writer.HasRoom(len(r.piece()))
}

func (r *ringOut) poll() (worked bool) {
	for r.canSend() {
		frame, piece := &r.backlog[r.next], r.piece()
		if r.writer.Push(&frame.header, piece, nil) {
			r.end.bell.Ring()
		}
		if frame.header.Kind != wire.Data && cap(piece) == spareBytes && len(r.spare) < spareBuffers {
			r.spare = append(r.spare, piece[:0])
		}
		frame.header.Context += uint64(len(piece))
		frame.payload = frame.payload[len(piece):]
		if len(frame.payload) == 0 {
			frame.payload = nil
			r.next++
			if r.next > len(r.backlog)/2 {
				r.backlog, r.next = slices.Delete(r.backlog, 0, r.next), 0
			}
		}
		worked = true
	}
	return worked
}

func (r *ringOut) sleep() bool {
	r.lendBacklog()
	if len(r.backlog) > 0 && r.end.memory != nil {
		r.writer.Sleep()
	}
	return !r.canSend()
}

func (r *ringOut) wake() {}

func (r *ringOut) close() {
	r.guard.Store(0)
	r.end.close()
	r.backlog, r.lent = nil, nil
}

// ringIn is the receiving half of the path through shared memory.
type ringIn struct {
	sourceState
	peer   *Peer
	end    ringEnd
	reader ring.Reader
	broken bool

	pid          int // 0 if the sender's memory can't be read
	guardAddress uint64
	guard        uint64
}

func (r *ringIn) poll() bool {
	if !r.reader.Ready() || r.broken {
		return false
	}
	frame := &r.peer.endpoint.frame
	err := r.reader.Peek(frame)
	if err == nil && !frame.IsPlainMessage() {
		err = frame.Check()
		if err == nil && frame.Kind == wire.Lend {
			err = r.readLent(frame)
		}
	}
	if err != nil {
		r.broken = true
		r.peer.Violated(err)
		return false
	}
	r.peer.inbound = &r.reader
	if frame.Kind != wire.Lend {
		r.peer.arrive(frame)
	}
	if r.reader.Pop() {
		r.end.bell.Ring()
	}
	return true
}

func (r *ringIn) sleep() bool {
	r.reader.Sleep()
	return !r.reader.Ready() || r.broken
}

func (r *ringIn) wake() { r.reader.Wake() }

func (r *ringIn) close() {
	if r.peer != nil { // a ring that comes after its link has ended is never attached
		r.peer.inbound = nil
	}
	r.end.close()
}

// Pull implements message.Link.
func (p *Peer) Pull(to []byte, address uint64) bool {
	settings := p.endpoint.settings
	if p.ringIn == nil || p.ringIn.pid == 0 || len(to) < settings.ShmPullMin || p.endpoint.kindFor(p.Member) != sharedRing {
		return false
	}
	// A sender that polls fills the ring while this side empties it, which beats the kernel's one copy.
	polls := p.ring != nil && p.ring.end.memory != nil && !p.ring.writer.ReaderAsleep() && !p.endpoint.node.crowded.Load()
	return (!polls || settings.ShmPull != "auto") && p.ringIn.pull(to, address)
}

func (r *ringIn) pull(to []byte, address uint64) bool {
	if guard, err := sys.ReadProcess(r.pid, to, address, r.guardAddress); err != nil || guard != r.guard {
		r.pid = 0
	}
	return r.pid != 0
}

// rang answers the doorbell, which doesn't say for which ring it was rung.
func (e *Endpoint) rang() {
	for _, r := range e.rings {
		if !r.polled && !r.sleep() {
			e.include(r)
		}
	}
}
