package transport

import "slices"

const (
	blockBytes    = 16 << 10
	maxSpareBytes = 1 << 20
)

// outLog holds a stream's bytes from when they are sent until they are
// acknowledged, so that a new connection can resume where the old one broke.
// Bytes are numbered from the start of the stream.
type outLog struct {
	parts   []logPart
	first   int    // the parts before this one have been acknowledged, and are blank
	start   uint64 // the number of the first byte of parts[first]
	acked   uint64
	written uint64
	end     uint64

	// The cursor is the part that holds byte number written, or the last part.
	cursor      int
	cursorStart uint64

	spare      [][]byte
	spareBytes int
}

type logPart struct {
	data     []byte
	borrowed bool
	block    []byte // that data lies in, unless it is borrowed or a later part lies there too
	owner    Owner  // of borrowed data, if it wants to know when that has been acknowledged
}

// Owner lends memory to a link, which calls Release once it has no more use for it. It may never, if the peer is lost.
type Owner interface{ Release() }

func (l *outLog) block(bytes int) []byte {
	for i, block := range slices.Backward(l.spare) {
		if cap(block) >= bytes && cap(block) <= max(2*bytes, blockBytes) {
			l.spare, l.spareBytes = slices.Delete(l.spare, i, i+1), l.spareBytes-cap(block)
			return block[:0]
		}
	}
	return make([]byte, 0, max(bytes, blockBytes))
}

// append adds a copy of data.
func (l *outLog) append(data []byte) {
	if len(data) == 0 {
		return
	}
	last := len(l.parts) - 1
	switch {
	case l.hasRoom(last, len(data)):
	case l.hasRoom(last-1, len(data)) && l.parts[last].borrowed:
		// The headers between borrowed parts share a block, which goes with the last of them.
		before := &l.parts[last-1]
		rest := logPart{data: before.data[len(before.data):], block: before.block}
		before.data, before.block = slices.Clip(before.data), nil
		l.parts, last = append(l.parts, rest), last+1
	default:
		block := l.block(len(data))
		l.parts, last = append(l.parts, logPart{data: block, block: block}), last+1
	}
	l.parts[last].data = append(l.parts[last].data, data...)
	l.end += uint64(len(data))
}

func (l *outLog) hasRoom(index, bytes int) bool {
	return index >= 0 && !l.parts[index].borrowed && cap(l.parts[index].data)-len(l.parts[index].data) >= bytes
}

// borrow adds data itself, which is not empty, and returns its index for keep.
func (l *outLog) borrow(data []byte) int {
	l.parts = append(l.parts, logPart{data: data, borrowed: true})
	l.end += uint64(len(data))
	return len(l.parts) - 1
}

// add borrows data, unless it is so short that a copy costs less than a part of its own.
func (l *outLog) add(data []byte) {
	if len(data) < borrowBytes {
		l.append(data)
	} else {
		l.borrow(data)
	}
}

// keep replaces a part that was just borrowed with a copy.
func (l *outLog) keep(index int) {
	data := l.parts[index].data
	block := append(l.block(len(data)), data...)
	l.parts[index] = logPart{data: block, block: block}
}

// unwritten appends the next bytes to write to buffers, as far as its capacity goes.
func (l *outLog) unwritten(buffers [][]byte) [][]byte {
	for l.cursor < len(l.parts)-1 && l.written >= l.cursorStart+uint64(len(l.parts[l.cursor].data)) {
		l.cursorStart += uint64(len(l.parts[l.cursor].data))
		l.cursor++
	}
	skip := l.written - l.cursorStart
	for _, part := range l.parts[l.cursor:min(len(l.parts), l.cursor+cap(buffers))] {
		buffers, skip = append(buffers, part.data[skip:]), 0
	}
	return buffers
}

// acknowledge lets go of the bytes before a number that is at most written.
func (l *outLog) acknowledge(upTo uint64) {
	l.acked = upTo
	for ; l.first < len(l.parts) && l.start+uint64(len(l.parts[l.first].data)) <= upTo; l.first++ {
		part := l.parts[l.first]
		l.parts[l.first] = logPart{}
		l.start += uint64(len(part.data))
		if part.block != nil && l.spareBytes+cap(part.block) <= maxSpareBytes {
			l.spare, l.spareBytes = append(l.spare, part.block), l.spareBytes+cap(part.block)
		}
		if part.owner != nil {
			part.owner.Release()
		}
	}
	if l.cursor < l.first {
		l.cursor, l.cursorStart = l.first, l.start
	}
	// Moving the rest only once half are gone keeps a long log linear.
	if 2*l.first >= len(l.parts) {
		l.parts = slices.Delete(l.parts, 0, l.first)
		l.cursor, l.first = l.cursor-l.first, 0
	}
}

// resume makes writing go on from what the peer has, and reports whether the log reaches there.
func (l *outLog) resume(received uint64) bool {
	if received < l.acked || received > l.end {
		return false
	}
	l.written, l.cursor, l.cursorStart = received, l.first, l.start
	l.acknowledge(received)
	return true
}
