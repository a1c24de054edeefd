package ring

import (
	"bytes"
	"errors"
	"math"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/internal/network/wire"
)

// The other side of a ring may be another process, which can write anything there.
func FuzzReader(f *testing.F) {
	for _, length := range []uint32{0, uint32(inlineBytes), uint32(inlineBytes) + 1, 200, 256, 257, math.MaxUint32} {
		f.Add(append(bytes.Clone(wire.Bytes(&wire.Header{Length: length})), make([]byte, inlineBytes)...), true)
	}
	f.Add([]byte{0x40}, false)
	f.Fuzz(func(t *testing.T, pattern []byte, hasArena bool) {
		shape := Shape{Cells: 4}
		if hasArena {
			shape.ArenaBytes = 256
		}
		memory := Allocate(shape.Bytes())
		copy(memory, bytes.Repeat(pattern, len(memory)/max(1, len(pattern))+1))
		reader := NewReader(memory, shape)
		for i := range uint32(3 * shape.Cells) {
			atomic.StoreUint32(&reader.cells[reader.Slot()].header.Stamp, i+1)
			if !reader.Ready() {
				t.Fatalf("frame %d is not ready", i)
			}
			var frame wire.Frame
			err := reader.Peek(&frame)
			if errors.Is(err, wire.ErrBadFrame) && int64(frame.Length) > int64(max(inlineBytes, shape.ArenaBytes)) {
				return
			}
			if err != nil || len(frame.Payload) != int(frame.Length) {
				t.Fatalf("a frame of %d bytes came with %d, %v", frame.Length, len(frame.Payload), err)
			}
			reader.Pop()
		}
	})
}

func TestAnEmptyRingHasRoomWhileItsCountsWrap(t *testing.T) {
	shape := Shape{Cells: 8, ArenaBytes: 1024}
	memory := Allocate(shape.Bytes())
	writer, reader := NewWriter(memory, shape), NewReader(memory, shape)
	const cell, offset = 1<<32 - 64, 1<<32 - 4096
	writer.cell, writer.offset, writer.consumed = cell, offset, offset<<32|cell
	reader.cell, reader.offset = cell, offset
	reader.control.consumed.Store(writer.consumed)
	for length := range writer.MaxPayload() + 1 {
		if !writer.HasRoom(writer.MaxPayload()) || !writer.HasRoom(length) || reader.Ready() {
			t.Fatalf("the ring doesn't seem empty before frame %d", length)
		}
		data := bytes.Repeat([]byte{byte(length)}, length)
		writer.Push(new(wire.Header), data, nil)
		var frame wire.Frame
		if !reader.Ready() || reader.Peek(&frame) != nil || !bytes.Equal(frame.Payload, data) {
			t.Fatalf("frame %d came as %+v", length, frame)
		}
		reader.Pop()
	}
}
