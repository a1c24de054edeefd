package rpc

import (
	"fmt"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/codec"
)

// Buffers of up to 1<<largestClass bytes are used again.
const smallestClass, largestClass = 8, 18

// buffer is the body of a request or a reply.
type buffer struct {
	data  []byte
	pool  *sync.Pool   // nil if its memory is used only once
	users atomic.Int32 // one body serves all the requests of an All
}

var (
	// What has come may wait long for its handler, so it gets a buffer of about its size.
	bySize [largestClass + 1]sync.Pool
	// What is to go has no known size yet, and waits only for the next write.
	forEncoding sync.Pool
)

func take(pool *sync.Pool, capacity int) *buffer {
	b, _ := pool.Get().(*buffer)
	if b == nil {
		b = &buffer{data: make([]byte, 0, capacity), pool: pool}
	}
	b.users.Store(1)
	return b
}

func copyOf(data []byte) *buffer {
	class := max(bits.Len(uint(len(data))), smallestClass)
	if class > largestClass {
		return &buffer{data: append([]byte(nil), data...)}
	}
	b := take(&bySize[class], 1<<class)
	b.data = append(b.data[:0], data...)
	return b
}

func (b *buffer) share() *buffer {
	b.users.Add(1)
	return b
}

// Release implements transport.Owner. It allows for a nil b.
func (b *buffer) Release() {
	if b != nil && b.users.Add(-1) == 0 && b.pool != nil && cap(b.data) <= 1<<largestClass {
		b.pool.Put(b)
	}
}

func (b *buffer) bytes() []byte {
	if b == nil {
		return nil
	}
	return b.data
}

func encode[T any](v T, limit int) (*buffer, error) {
	b := take(&forEncoding, 1<<smallestClass)
	data, err := codec.MarshalInto(b.data, v, limit)
	if err != nil {
		b.Release()
		return nil, err
	}
	b.data = data
	return b, nil
}

// decode releases b.
func decode[T any](b *buffer, limit int) (v T, err error) {
	if len(b.data) > limit {
		err = fmt.Errorf("%w: the value takes %d bytes, more than variable max_value allows", faults.ErrTruncated, len(b.data))
	} else {
		v, err = codec.Decode[T](b.data, codec.Options{Lenient: true, Adopt: b.pool == nil})
	}
	b.Release()
	return v, err
}
