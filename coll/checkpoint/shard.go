package checkpoint

import (
	"reflect"
	"unsafe"

	"github.com/troupe/troupe/internal/codec"
)

// label describes one member's copy of a shard.
type label struct {
	Number, Bytes int
	Nil           bool // it is a nil slice of numbers, and not an empty one
	Owned         bool
}

// shard is a copy. Its data never changes while a version holds it.
type shard struct {
	label
	data []byte
}

// isNumbers reports whether T is a slice of numbers, which is kept as its memory.
func isNumbers[T any]() bool {
	t := reflect.TypeFor[T]()
	return t.Kind() == reflect.Slice && t.Elem().Kind() >= reflect.Int && t.Elem().Kind() <= reflect.Complex128
}

func memoryOf(slice reflect.Value) []byte {
	return unsafe.Slice((*byte)(slice.UnsafePointer()), slice.Len()*int(slice.Type().Elem().Size()))
}

// encode returns a shard that shares the memory of a slice of numbers.
func encode[T any](number int, value T, maxValue int) (s *shard, err error) {
	s = &shard{label: label{Number: number, Owned: true}}
	if isNumbers[T]() {
		slice := reflect.ValueOf(value)
		s.data, s.Nil = memoryOf(slice), slice.IsNil()
	} else {
		s.data, err = codec.MarshalWithin(value, maxValue)
	}
	s.Bytes = len(s.data)
	return s, err
}

func decode[T any](s *shard) (value T, err error) {
	if !isNumbers[T]() {
		return codec.Unmarshal[T](s.data)
	}
	if !s.Nil {
		t := reflect.TypeFor[T]()
		length := len(s.data) / int(t.Elem().Size())
		slice := reflect.MakeSlice(t, length, length)
		copy(memoryOf(slice), s.data)
		reflect.ValueOf(&value).Elem().Set(slice)
	}
	return value, nil
}
