// Package ring is a lock-free queue of frames with one writer and one reader,
// laid out in plain memory so that it works within a process and between two.
// A Writer and a Reader each belong to one goroutine at a time, and share only atomic words.
//
// A frame takes one cache line, a cell, which holds its header, a short payload
// and the stamp that publishes it: the reader's one miss fetches all three. A
// longer payload lies in the arena, in the order of the cells.
package ring

import (
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sys"
)

const (
	lineBytes   = 64
	inlineBytes = lineBytes - wire.HeaderBytes
	// The writer takes a cell's line this many frames before it needs it. The reader is polling the very next one.
	cellsAhead = 2
	// Advance passes over payloads of up to shortBytes, and so frees them late.
	shortBytes = 512
)

type cell struct {
	header wire.Header
	inline [inlineBytes]byte
}

// Each word has a line to itself, since different sides write them at different rates.
type control struct {
	consumed     atomic.Uint64 // cells in the low half, arena bytes in the high
	_            [lineBytes - 8]byte
	readerAsleep atomic.Uint32
	writerAsleep atomic.Uint32
	_            [lineBytes - 8]byte
}

// Shape is a ring's capacity. Both numbers are powers of two; the arena may be empty.
type Shape struct{ Cells, ArenaBytes int }

// Bytes is how much zeroed memory a ring of this shape needs.
func (s Shape) Bytes() int { return s.ArenaBytes + s.Cells*lineBytes + int(unsafe.Sizeof(control{})) }

// side is what each end keeps for itself.
type side struct {
	control *control
	cells   []cell
	arena   []byte
	cell    uint32 // counts of what this side has passed, which wrap
	offset  uint32
}

func newSide(memory []byte, shape Shape) side {
	_ = memory[shape.Bytes()-1]
	return side{
		arena:   memory[:shape.ArenaBytes],
		cells:   unsafe.Slice((*cell)(unsafe.Pointer(&memory[shape.ArenaBytes])), shape.Cells),
		control: (*control)(unsafe.Pointer(&memory[shape.ArenaBytes+shape.Cells*lineBytes])),
	}
}

// Slot is the index of the cell that this side uses next.
func (s *side) Slot() int { return s.slot(s.cell) }

func (s *side) slot(cell uint32) int { return int(cell) & (len(s.cells) - 1) }

func (s *side) arenaLine(offset uint32) unsafe.Pointer {
	return unsafe.Pointer(&s.arena[int(offset)&(len(s.arena)-1)])
}

// place returns where in the arena the next payload lies, and the offset after it.
// A payload never wraps: it skips to the start instead.
func (s *side) place(length int) (start int, end uint32) {
	start = int(s.offset) & (len(s.arena) - 1)
	end = s.offset + uint32((length+lineBytes-1)&^(lineBytes-1))
	if start+length > len(s.arena) {
		return 0, end + uint32(len(s.arena)-start)
	}
	return start, end
}

func takeFlag(flag *atomic.Uint32) bool { return flag.Load() != 0 && flag.Swap(0) != 0 }

// Writer is the sending end.
type Writer struct {
	side
	// Sharer copies the payloads that lie in the arena.
	Sharer   sys.Sharer
	consumed uint64 // as last read
}

// NewWriter returns the writer of the ring in memory.
func NewWriter(memory []byte, shape Shape) Writer { return Writer{side: newSide(memory, shape)} }

// MaxPayload is the longest payload that an empty ring always has room for.
func (w *Writer) MaxPayload() int { return max(inlineBytes, len(w.arena)/2) }

func (w *Writer) fits(end uint32) bool {
	return int(w.cell-uint32(w.consumed)) < len(w.cells) && int(end-uint32(w.consumed>>32)) <= len(w.arena)
}

// HasRoom reports whether a payload of this length, at most MaxPayload, fits now.
func (w *Writer) HasRoom(length int) bool {
	end := w.offset
	if length > inlineBytes {
		_, end = w.place(length)
	}
	if w.fits(end) {
		return true
	}
	w.consumed = w.control.consumed.Load()
	return w.fits(end)
}

// Push publishes a frame whose payload is data and then trailer. HasRoom must
// have allowed it. Push reports whether the caller must wake the reader.
func (w *Writer) Push(h *wire.Header, data, trailer []byte) (wake bool) {
	length := len(data) + len(trailer)
	c := &w.cells[w.Slot()]
	payload := c.inline[:]
	if length > inlineBytes {
		var start int
		start, w.offset = w.place(length)
		payload = w.arena[start:]
		w.Sharer.Copy(payload, data)
	} else {
		copy(payload, data)
	}
	if len(trailer) > 0 {
		copy(payload[len(data):], trailer)
	}
	to := &c.header
	to.Length, to.Kind, to.Channel, to.Epoch, to.Starved = uint32(length), h.Kind, h.Channel, h.Epoch, h.Starved
	to.Element, to.Source, to.Context, to.Tag = h.Element, h.Source, h.Context, h.Tag
	w.cell++
	atomic.StoreUint32(&to.Stamp, w.cell)
	// Publishing waits for its lines, which the reader's cache has from the last time round.
	// A burst would miss on one after another, so the next ones are taken now.
	sys.PrefetchToWrite(unsafe.Pointer(&w.cells[w.slot(w.cell+cellsAhead)]))
	if length > inlineBytes {
		sys.PrefetchToWrite(w.arenaLine(w.offset))
	}
	return w.TakeWake()
}

// TakeWake reports, once, that the reader has gone to sleep.
func (w *Writer) TakeWake() bool { return takeFlag(&w.control.readerAsleep) }

// ReaderAsleep reports whether the reader has stopped polling.
func (w *Writer) ReaderAsleep() bool { return w.control.readerAsleep.Load() != 0 }

// Sleep asks to be woken when the reader makes room. Check HasRoom after it.
func (w *Writer) Sleep() { w.control.writerAsleep.Store(1) }

// Reader is the receiving end.
type Reader struct {
	side
	frame    *wire.Frame // what Peek has filled, until Pop
	end      uint32      // the offset after it
	consumed uint64      // as last published
}

// NewReader returns the reader of the ring in memory.
func NewReader(memory []byte, shape Shape) Reader { return Reader{side: newSide(memory, shape)} }

// Ready reports whether a frame waits.
func (r *Reader) Ready() bool { return r.stamped(r.cell) != nil }

func (r *Reader) stamped(number uint32) *cell {
	if c := &r.cells[r.slot(number)]; atomic.LoadUint32(&c.header.Stamp) == number+1 {
		return c
	}
	return nil
}

// Peek fills f with the frame that is Ready. Its payload stays in the ring until Pop.
func (r *Reader) Peek(f *wire.Frame) error {
	c := &r.cells[r.Slot()]
	f.Header = c.header
	r.frame, r.end = f, r.offset
	switch {
	case f.Length <= uint32(inlineBytes):
		f.Payload = c.inline[:f.Length]
	case f.Length <= uint32(len(r.arena)):
		// These misses pass while the frame is matched, and not one after another later.
		sys.Prefetch(r.arenaLine(r.offset))
		sys.Prefetch(r.arenaLine(r.offset + lineBytes))
		sys.Prefetch(unsafe.Pointer(&r.cells[r.slot(r.cell+1)]))
		r.locate(f)
	default:
		return fmt.Errorf("%w: %d bytes in a ring of %d", wire.ErrBadFrame, f.Length, len(r.arena))
	}
	return nil
}

// Advance moves f, if Peek has filled it, on to the next frame, if that is a
// short plain message of the same epoch. It reports whether it did.
func (r *Reader) Advance(f *wire.Frame) bool {
	if r.frame != f {
		return false
	}
	c := r.stamped(r.cell + 1)
	if c == nil {
		return false
	}
	next := c.header
	if !next.IsPlainMessage() || next.Epoch != f.Epoch || int(next.Length) > min(shortBytes, len(r.arena)) {
		return false
	}
	r.cell++
	f.Header, r.offset = next, r.end
	if f.Length <= uint32(inlineBytes) {
		f.Payload = c.inline[:f.Length]
	} else {
		r.locate(f)
	}
	return true
}

// locate finds the payload of a frame that is too long for its cell, and no longer than the arena.
func (r *Reader) locate(f *wire.Frame) {
	start, end := r.place(int(f.Length))
	f.Payload, r.end = r.arena[start:start+int(f.Length)], end
}

// Pop frees the frames that Peek and Advance gave, and reports whether the caller must wake the writer.
func (r *Reader) Pop() (wake bool) {
	r.cell++
	r.frame = nil
	// Cells alone are given back a quarter of the ring at a time, which saves a fence on most short frames.
	r.offset = r.end
	if r.offset == uint32(r.consumed>>32) && int(r.cell-uint32(r.consumed)) < len(r.cells)/4 {
		return false
	}
	r.consumed = uint64(r.offset)<<32 | uint64(r.cell)
	r.control.consumed.Store(r.consumed)
	return takeFlag(&r.control.writerAsleep)
}

// Sleep asks to be woken by the next Push. Check Ready after it.
func (r *Reader) Sleep() { r.control.readerAsleep.Store(1) }

// Wake takes back Sleep.
func (r *Reader) Wake() { takeFlag(&r.control.readerAsleep) }

// Allocate returns zeroed memory on the heap that starts at a cache line.
func Allocate(bytes int) []byte {
	memory := make([]byte, bytes+lineBytes)
	skipped := int(-uintptr(unsafe.Pointer(&memory[0])) & (lineBytes - 1))
	return memory[skipped:][:bytes]
}
