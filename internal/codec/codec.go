// Package codec turns values into MessagePack and back. The library that does
// the work trusts its input, so everything is checked against the Go type
// first. Of Troupe's packages it imports only faults.
//
// A value must fit the type that receives it. Integers and floats may widen,
// and an integer may narrow if it is in range. A struct's fields are matched by
// name; all must be known, and all present unless tagged omitempty.
//
// What doesn't come back as it was sent:
//
//   - Unexported fields, and those tagged `msgpack:"-"`, are left zero.
//   - A time keeps its instant, but is in the receiver's local zone and has no monotonic reading.
//   - In an `any`, integers may change type, slices become []any, and structs
//     and maps become map[string]any. Maps with other keys are refused there.
//   - An error keeps only its text. Other interfaces must be nil.
//   - Pointers to one object become pointers to copies, and a pointer to nil becomes nil.
//   - Maps are written in any order, so equal values may have different bytes.
//
// A type with its own marshalling methods, embedded ones too, is trusted to
// guard itself. Functions given to msgpack.Register are unknown to the checks.
package codec

import (
	"bytes"
	"fmt"
	"reflect"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/troupe/troupe/faults"
)

const (
	// MaxDepth is how deeply slices, arrays, maps and structs may nest.
	MaxDepth = 1000

	// What a value points to may take up FreeBytes of memory, and MaxExpansion
	// more for each byte of its encoding. Only large structs that are mostly
	// omitted come near that.
	FreeBytes    = 4 << 20
	MaxExpansion = 128
)

// Check returns ErrArgument if no value of type T can travel, so that a
// receiver can refuse before it consumes a message.
func Check[T any]() error {
	_, err := shapeFor[T]()
	return err
}

func shapeFor[T any]() (*shape, error) {
	s, err := shapeOf(reflect.TypeFor[T]())
	if err != nil {
		return nil, fmt.Errorf("%w: %v can't travel as a value: %w", faults.ErrArgument, reflect.TypeFor[T](), err)
	}
	return s, nil
}

// Marshal encodes v. Every error is ErrArgument: v holds a channel, function,
// complex number or cycle, is past a limit, or would arrive empty.
func Marshal[T any](v T) ([]byte, error) {
	s, err := shapeFor[T]()
	if err != nil {
		return nil, err
	}
	data, err := encode(reflect.ValueOf(&v).Elem(), s)
	if err != nil {
		return nil, fmt.Errorf("%w: can't encode this %v: %w", faults.ErrArgument, s.typ, err)
	}
	return data, nil
}

// Unmarshal decodes data, and keeps no reference to it. Data that is malformed,
// past a limit or of another type is ErrMismatch. A T that Check refuses is ErrArgument.
func Unmarshal[T any](data []byte) (T, error) {
	var v T
	s, err := shapeFor[T]()
	if err != nil {
		return v, err
	}
	if err := decode(data, reflect.ValueOf(&v).Elem(), s); err != nil {
		var zero T
		return zero, fmt.Errorf("%w: can't decode the value as %v: %w", faults.ErrMismatch, s.typ, err)
	}
	return v, nil
}

func encode(v reflect.Value, s *shape) (data []byte, err error) {
	defer catch(&err)
	if err := new(walker).walk(v, s, 0); err != nil {
		return nil, err
	}
	var buf bytes.Buffer
	if err := msgpack.NewEncoder(&buf).EncodeValue(v); err != nil {
		return nil, err
	}
	// The sender is the one who can mend what the receiver would refuse.
	return buf.Bytes(), verify(buf.Bytes(), s)
}

func decode(data []byte, v reflect.Value, s *shape) (err error) {
	defer catch(&err)
	if err := verify(data, s); err != nil {
		return err
	}
	return msgpack.NewDecoder(bytes.NewReader(data)).DecodeValue(v)
}

func catch(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("panic: %v", cause)
	}
}
