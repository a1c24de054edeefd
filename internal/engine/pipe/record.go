package pipe

import (
	"encoding/binary"
	"math"
	"slices"
	"sync"
)

const (
	lengthBytes = 4 // before each record
	// MaxRecord is the length of the longest record.
	MaxRecord = math.MaxInt32 - lengthBytes
	// keptBytes is the largest buffer that is used again.
	keptBytes = 2 << 20
)

// Buffer is memory for records.
type Buffer struct{ Bytes []byte }

// The pools are apart since what a receiver gathers is much longer than the usual record.
var outgoing, incoming bufferPool

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) get() *Buffer {
	b, _ := p.pool.Get().(*Buffer)
	if b == nil {
		return new(Buffer)
	}
	return b
}

func (p *bufferPool) put(b *Buffer) {
	if cap(b.Bytes) <= keptBytes {
		b.Bytes = b.Bytes[:0]
		p.pool.Put(b)
	}
}

// NewRecord returns a buffer for [Pipe.Send]. Append the record to its Bytes.
func NewRecord() *Buffer {
	b := outgoing.get()
	b.Bytes = append(b.Bytes, make([]byte, lengthBytes)...)
	return b
}

// cut splits the first record from a run of them, if it is whole.
func cut(run []byte) (record, rest []byte, whole bool) {
	if missing(run) > 0 {
		return nil, run, false
	}
	end := lengthBytes + int(binary.LittleEndian.Uint32(run))
	return run[lengthBytes:end:end], run[end:], true
}

// missing returns how many more bytes the first record of a run is known to need.
func missing(run []byte) int64 {
	if len(run) < lengthBytes {
		return int64(lengthBytes - len(run))
	}
	return max(0, lengthBytes+int64(binary.LittleEndian.Uint32(run))-int64(len(run)))
}

// splitter finds the records in bytes that come in pieces.
type splitter struct {
	unread  []byte  // of the latest piece
	partial *Buffer // the start of a record from earlier pieces, or nil
	spent   *Buffer // holds the record that next has last returned, or is nil
}

// next returns a record, which is valid until the next call, or reports that it needs another piece.
func (s *splitter) next() (record []byte, found bool) {
	if s.spent != nil {
		incoming.put(s.spent)
		s.spent = nil
	}
	if s.partial == nil {
		record, s.unread, found = cut(s.unread)
		if found || len(s.unread) == 0 {
			return record, found
		}
		s.partial = incoming.get()
	}
	for b := s.partial; len(s.unread) > 0; {
		wanted := missing(b.Bytes)
		n := int(min(wanted, int64(len(s.unread))))
		if n > cap(b.Bytes)-len(b.Bytes) { // memory follows the bytes that have come, and not the length that they claim
			b.Bytes = slices.Grow(b.Bytes, int(min(wanted, 4*int64(len(b.Bytes)+n))))
		}
		b.Bytes, s.unread = append(b.Bytes, s.unread[:n]...), s.unread[n:]
		record, _, found = cut(b.Bytes)
		if found {
			s.partial, s.spent = nil, b
			return record, true
		}
	}
	return nil, false
}
