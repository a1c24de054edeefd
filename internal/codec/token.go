package codec

import (
	"errors"
	"fmt"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// family groups MessagePack's formats by what they hold.
type family uint8

const (
	nilFamily family = iota
	boolFamily
	naturalFamily // an integer from 0 up
	negativeFamily
	float32Family
	float64Family
	stringFamily
	binaryFamily
	extensionFamily
	arrayFamily
	mapFamily
)

// token is a scalar, or the head of an array or map.
type token struct {
	family family
	n      uint64 // an integer's bits, or a length
	body   []byte // of a string, binary or extension; an extension's starts with its type
}

func (t token) String() string {
	switch t.family {
	case naturalFamily:
		return fmt.Sprint("the integer ", t.n)
	case negativeFamily:
		return fmt.Sprint("the integer ", int64(t.n))
	case binaryFamily:
		return fmt.Sprintf("%d bytes", t.n)
	case arrayFamily:
		return fmt.Sprintf("a list of %d", t.n)
	}
	return [...]string{
		nilFamily: "nil", boolFamily: "a bool", float32Family: "a float32", float64Family: "a float64",
		stringFamily: "a string", extensionFamily: "a time or other extension", mapFamily: "a map or struct",
	}[t.family]
}

var errShort = errors.New("the data ends early")

// scanner reads tokens without allocating.
type scanner struct{ rest []byte }

// next returns a token whose declared length the remaining data could hold.
func (s *scanner) next() (token, error) {
	if len(s.rest) == 0 {
		return token{}, errShort
	}
	code := s.rest[0]
	s.rest = s.rest[1:]
	t, width, ok := classify(code)
	if !ok {
		return t, fmt.Errorf("byte %#x is not MessagePack", code)
	}
	if width > len(s.rest) {
		return t, errShort
	}
	for _, b := range s.rest[:width] {
		t.n = t.n<<8 | uint64(b)
	}
	s.rest = s.rest[width:]

	switch left := uint64(len(s.rest)); t.family {
	case negativeFamily:
		if width > 0 {
			t.n = uint64(int64(t.n<<(64-8*width)) >> (64 - 8*width))
		}
		if int64(t.n) >= 0 {
			t.family = naturalFamily
		}
	case stringFamily, binaryFamily, extensionFamily:
		length := t.n
		if t.family == extensionFamily {
			length++
		}
		if length > left {
			return t, errShort
		}
		t.body, s.rest = s.rest[:length], s.rest[length:]
	case arrayFamily, mapFamily:
		if t.n > left {
			return t, errShort
		}
	}
	return t, nil
}

// classify returns what a first byte says, and how many bytes of number follow it.
func classify(code byte) (t token, width int, ok bool) {
	in := func(first, last byte) bool { return first <= code && code <= last }
	switch {
	case code <= msgpcode.PosFixedNumHigh:
		t = token{family: naturalFamily, n: uint64(code)}
	case code >= msgpcode.NegFixedNumLow:
		t = token{family: negativeFamily, n: uint64(int8(code))}
	case msgpcode.IsFixedMap(code):
		t = token{family: mapFamily, n: uint64(code & msgpcode.FixedMapMask)}
	case msgpcode.IsFixedArray(code):
		t = token{family: arrayFamily, n: uint64(code & msgpcode.FixedArrayMask)}
	case msgpcode.IsFixedString(code):
		t = token{family: stringFamily, n: uint64(code & msgpcode.FixedStrMask)}
	case code == msgpcode.Nil:
		t.family = nilFamily
	case in(msgpcode.False, msgpcode.True):
		t.family = boolFamily
	case code == msgpcode.Float:
		t.family, width = float32Family, 4
	case code == msgpcode.Double:
		t.family, width = float64Family, 8
	case in(msgpcode.Uint8, msgpcode.Uint64):
		t.family, width = naturalFamily, 1<<(code-msgpcode.Uint8)
	case in(msgpcode.Int8, msgpcode.Int64):
		t.family, width = negativeFamily, 1<<(code-msgpcode.Int8)
	case in(msgpcode.Str8, msgpcode.Str32):
		t.family, width = stringFamily, 1<<(code-msgpcode.Str8)
	case in(msgpcode.Bin8, msgpcode.Bin32):
		t.family, width = binaryFamily, 1<<(code-msgpcode.Bin8)
	case in(msgpcode.Ext8, msgpcode.Ext32):
		t.family, width = extensionFamily, 1<<(code-msgpcode.Ext8)
	case in(msgpcode.FixExt1, msgpcode.FixExt16):
		t = token{family: extensionFamily, n: 1 << (code - msgpcode.FixExt1)}
	case in(msgpcode.Array16, msgpcode.Array32):
		t.family, width = arrayFamily, 2<<(code-msgpcode.Array16)
	case in(msgpcode.Map16, msgpcode.Map32):
		t.family, width = mapFamily, 2<<(code-msgpcode.Map16)
	default:
		return t, 0, false
	}
	return t, width, true
}
