// Package codec turns values into MessagePack and back. Of Troupe's packages it
// imports only faults.
//
// A value decodes equal to what was encoded, or encoding it fails and names the
// field. The section "Types" of docs/guarantees.md lists the few conversions,
// and says which other types a value fits.
//
// Each type is compiled once into a plan, which never changes and is shared by
// all goroutines. Encoding and decoding are each one pass over the plan, with
// the checks inside it. The library reads and writes single tokens only, since
// it trusts its input and drops what it can't encode. It sees a whole value only
// for a type with MessagePack methods, and then after that value has been checked.
//
// Maps are written in any order, so equal values may have different bytes.
package codec

import (
	"errors"
	"fmt"
	"math"
	"reflect"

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

	// maxBytes is the limit of Marshal. It stops a value whose shared pointers unfold without end.
	maxBytes = math.MaxInt32
)

// Check returns ErrArgument if no value of type T can travel, so that a
// receiver can refuse before it consumes a message.
func Check[T any]() error {
	_, err := planFor[T]()
	return err
}

// Fingerprint is equal in every program for types of equal structure, and
// almost never for others. That of a bool, number or string is its reflect.Kind.
// Its error is that of Check.
func Fingerprint[T any]() (uint32, error) {
	p, err := planFor[T]()
	if err != nil {
		return 0, err
	}
	return p.fingerprint, nil
}

func planFor[T any]() (*plan, error) {
	p, err := planOf(reflect.TypeFor[T]())
	if err != nil {
		return nil, fmt.Errorf("%w: %v can't travel as a value: %w", faults.ErrArgument, reflect.TypeFor[T](), err)
	}
	return p, nil
}

// Marshal encodes v. Every error is ErrArgument: v wouldn't arrive equal, holds
// a channel, function or cycle, or is past a limit.
func Marshal[T any](v T) ([]byte, error) { return marshal(nil, v, maxBytes, "Troupe") }

// MarshalWithin is a Marshal that stops as soon as the encoding is longer than
// maxValue, which is the variable max_value.
func MarshalWithin[T any](v T, maxValue int) ([]byte, error) {
	return marshal(nil, v, maxValue, "variable max_value")
}

// MarshalInto is a MarshalWithin that uses the memory of room, which isn't nil, as far as that goes.
func MarshalInto[T any](room []byte, v T, maxValue int) ([]byte, error) {
	return marshal(room, v, maxValue, "variable max_value")
}

func marshal[T any](room []byte, v T, limit int, limiter string) ([]byte, error) {
	p, err := planFor[T]()
	if err != nil {
		return nil, err
	}
	data, err := encode(room, reflect.ValueOf(&v).Elem(), p, limit)
	if errors.Is(err, errTooLong) {
		err = fmt.Errorf("it takes more than the %d bytes that %s allows", limit, limiter)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: can't encode this %v: %w", faults.ErrArgument, p.typ, err)
	}
	return data, nil
}

// Unmarshal decodes data, and keeps no reference to it. Data that is malformed,
// past a limit or of another type is ErrMismatch. A T that Check refuses is ErrArgument.
func Unmarshal[T any](data []byte) (T, error) { return Decode[T](data, Options{}) }

// Options change how a value is decoded.
type Options struct {
	// Adopt says that nobody else will use the data again. A slice of numbers or
	// bytes that makes up most of it keeps that memory, and isn't copied.
	Adopt bool
	// Lenient lets the sender's structs have more or fewer fields than the receiver's, at any depth. Unknown
	// ones are skipped, and missing ones stay zero. Fields that travel without names may differ only at the end.
	Lenient bool
}

// Decode is an Unmarshal with options.
func Decode[T any](data []byte, options Options) (T, error) {
	var v, zero T
	p, err := planFor[T]()
	if err != nil {
		return zero, err
	}
	if err := decode(data, reflect.ValueOf(&v).Elem(), p, 0, options); err != nil {
		return zero, fmt.Errorf("%w: can't decode the value as %v: %w", faults.ErrMismatch, p.typ, err)
	}
	return v, nil
}
