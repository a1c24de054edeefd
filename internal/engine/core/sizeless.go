package core

import (
	"encoding/binary"
	"fmt"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/message"
)

// A slice of elements that take no memory, such as struct{}, has nothing but its length.
// That travels as the payload, and an empty slice has no payload, as with any other type.
// The payload is Troupe's own, so users see a message of 0 bytes.

const lengthBytes = 8

// encodeLength returns the payload that stands for so many sizeless elements.
func encodeLength(length int) []byte {
	if length == 0 {
		return nil
	}
	return binary.NativeEndian.AppendUint64(make([]byte, 0, lengthBytes), uint64(length))
}

// decodeLength is the reverse of encodeLength. Any other payload is that of an empty slice.
func decodeLength(payload []byte) int {
	if len(payload) != lengthBytes {
		return 0
	}
	return max(0, int(binary.NativeEndian.Uint64(payload)))
}

// sizelessCount returns the length of a finished transfer's message. room is that of a receive's buffer.
func sizelessCount(op *message.Op, room int) (int, error) {
	count := decodeLength(op.Data)
	if op.Note == receiving && count > room {
		return 0, fmt.Errorf("%w: it has %d elements, and the buffer holds %d", faults.ErrTruncated, count, room)
	}
	return count, nil
}
