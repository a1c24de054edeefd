package auth

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/codec"
)

const lengthSize = 4

// WriteMessage sends v as MessagePack behind its length, in one Write.
func WriteMessage[T any](w io.Writer, v T) error {
	body, err := codec.Marshal(v)
	if err != nil {
		return err
	}
	if len(body) > math.MaxInt32 {
		return fmt.Errorf("%w: a message of %d bytes is over the limit of %d", faults.ErrArgument, len(body), math.MaxInt32)
	}
	message := binary.BigEndian.AppendUint32(make([]byte, 0, lengthSize+len(body)), uint32(len(body)))
	_, err = w.Write(append(message, body...))
	return err
}

// ReadMessage reads one message of at most limit bytes, and nothing beyond it.
// It returns io.EOF only if the stream ends between messages. Unknown fields are
// ignored, since the members of a service may be of different releases.
func ReadMessage[T any](r io.Reader, limit int) (T, error) {
	var none T
	var prefix [lengthSize]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return none, err
	}
	length := int64(binary.BigEndian.Uint32(prefix[:]))
	if length > int64(limit) {
		return none, fmt.Errorf("%w: a message of %d bytes is over the limit of %d", faults.ErrArgument, length, limit)
	}
	body := make([]byte, length)
	if _, err := io.ReadFull(r, body); errors.Is(err, io.EOF) {
		return none, io.ErrUnexpectedEOF
	} else if err != nil {
		return none, err
	}
	return codec.Decode[T](body, codec.Options{Lenient: true})
}
