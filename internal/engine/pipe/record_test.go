package pipe

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"
)

// However the bytes are cut into pieces, the records are those that a reader of the whole would find.
func FuzzSplitter(f *testing.F) {
	var run []byte
	for _, length := range []int{0, 1, 0, 300, 5} {
		run = append(binary.LittleEndian.AppendUint32(run, uint32(length)), bytes.Repeat([]byte{byte(length)}, length)...)
	}
	for pieceBytes := range uint8(12) {
		f.Add(run, pieceBytes)
	}
	f.Add([]byte{255, 255, 255, 255, 1}, uint8(1))
	f.Fuzz(func(t *testing.T, run []byte, pieceBytes uint8) {
		var got, want [][]byte
		for record, rest, whole := cut(run); whole; record, rest, whole = cut(rest) {
			want = append(want, record)
		}
		var s splitter
		for piece := range slices.Chunk(run, int(pieceBytes)+1) {
			s.unread = piece
			for record, found := s.next(); found; record, found = s.next() {
				got = append(got, bytes.Clone(record))
			}
		}
		if !slices.EqualFunc(got, want, bytes.Equal) {
			t.Errorf("got %v, want %v", got, want)
		}
		if s.partial != nil && cap(s.partial.Bytes) > keptBytes+8*len(run) {
			t.Errorf("%d bytes have made a buffer of %d", len(run), cap(s.partial.Bytes))
		}
	})
}
