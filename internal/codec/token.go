package codec

import (
	"fmt"
	"io"
	"math"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// The types of the extensions. They are negative, so none that a program registers is among them.
const (
	timeExtension    int8 = -1   // MessagePack's own
	nilExtension     int8 = -101 // a nilKind, and the number of pointers that lead to the nil
	complexExtension int8 = -102 // the real and the imaginary part, in 4 or 8 bytes each, little-endian
	packedExtension  int8 = -103 // a list of numbers: see numbers.go
	protoExtension   int8 = -104 // a message's full name, a zero byte, and its protobuf encoding

	maxPointers = math.MaxUint8
)

// nilKind says what is nil, where the receiver's type can't: inside an `any`.
type nilKind uint8

const (
	plainNil nilKind = iota
	nilList
	nilBytes
	nilMap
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
	arrayFamily
	mapFamily
	timeFamily
	complexFamily
	packedFamily
	protoFamily
	extensionFamily // any other
)

// token is a scalar, or the head of an array or map.
type token struct {
	family family
	start  int    // its offset in the data
	n      uint64 // the bits of a bool or number; a length; or the number of pointers that lead to a nil
	body   []byte // of a string, binary or extension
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
	case complexFamily:
		return fmt.Sprint("a complex", 8*t.n)
	}
	return [...]string{
		nilFamily: "nil", boolFamily: "a bool", float32Family: "a float32", float64Family: "a float64",
		stringFamily: "a string", mapFamily: "a map or struct", timeFamily: "a time", packedFamily: "a list of numbers",
		protoFamily: "a protobuf message", extensionFamily: "an extension",
	}[t.family]
}

// reader is what the library reads from. Since it is an io.ByteScanner the
// library doesn't read ahead, so bodies can be taken from data without a copy.
type reader struct {
	data   []byte
	offset int
}

func (r *reader) Read(p []byte) (int, error) {
	n := copy(p, r.data[r.offset:])
	r.offset += n
	if n == 0 && len(p) > 0 {
		return 0, io.EOF
	}
	return n, nil
}

func (r *reader) ReadByte() (byte, error) {
	if r.offset == len(r.data) {
		return 0, io.EOF
	}
	r.offset++
	return r.data[r.offset-1], nil
}

func (r *reader) UnreadByte() error {
	r.offset = max(r.offset-1, 0)
	return nil
}

// next reads a token whose declared length the data could hold.
func (d *decoder) next(t *token) error {
	if d.offset == len(d.data) {
		return errShort
	}
	t.start, t.n, t.body = d.offset, 0, nil
	var length int
	var err error
	switch code := d.data[d.offset]; {
	case msgpcode.IsString(code):
		t.family = stringFamily
		length, err = d.lib.DecodeBytesLen()
		return d.body(t, length, err)
	case code <= msgpcode.PosFixedNumHigh, msgpcode.Uint8 <= code && code <= msgpcode.Uint64:
		t.family = naturalFamily
		t.n, err = d.lib.DecodeUint64()
	case code >= msgpcode.NegFixedNumLow, msgpcode.Int8 <= code && code <= msgpcode.Int64:
		var n int64
		n, err = d.lib.DecodeInt64()
		t.family, t.n = naturalFamily, uint64(n)
		if n < 0 {
			t.family = negativeFamily
		}
	case code == msgpcode.Double:
		var f float64
		f, err = d.lib.DecodeFloat64()
		t.family, t.n = float64Family, math.Float64bits(f)
	case code == msgpcode.Float:
		var f float32
		f, err = d.lib.DecodeFloat32()
		t.family, t.n = float32Family, uint64(math.Float32bits(f))
	case code == msgpcode.Nil:
		t.family = nilFamily
		d.offset++
	case code == msgpcode.False, code == msgpcode.True:
		t.family, t.n = boolFamily, uint64(code-msgpcode.False)
		d.offset++
	case msgpcode.IsFixedMap(code), code == msgpcode.Map16, code == msgpcode.Map32:
		t.family = mapFamily
		length, err = d.lib.DecodeMapLen()
		return d.head(t, length, 2, err)
	case msgpcode.IsFixedArray(code), code == msgpcode.Array16, code == msgpcode.Array32:
		t.family = arrayFamily
		length, err = d.lib.DecodeArrayLen()
		return d.head(t, length, 1, err)
	case msgpcode.IsBin(code):
		t.family = binaryFamily
		length, err = d.lib.DecodeBytesLen()
		return d.body(t, length, err)
	case msgpcode.IsExt(code):
		return d.extension(t)
	default:
		return fmt.Errorf("byte %#x is not MessagePack", code)
	}
	if err != nil { // the code was right, so the library can only have run out of data
		return errShort
	}
	return nil
}

func (d *decoder) body(t *token, length int, err error) error {
	if err != nil || length < 0 || length > len(d.data)-d.offset {
		return errShort
	}
	t.n, t.body = uint64(length), d.data[d.offset:][:length:length]
	d.offset += length
	return nil
}

// head counts the tokens that an array or map declares. Each takes a byte, so
// nested heads can't all claim the same bytes and have memory allocated for them.
func (d *decoder) head(t *token, length, tokensEach int, err error) error {
	if err != nil || length < 0 || length > d.tokensLeft/tokensEach {
		return errShort
	}
	t.n = uint64(length)
	d.tokensLeft -= length * tokensEach
	return nil
}

func (d *decoder) extension(t *token) error {
	id, length, err := d.lib.DecodeExtHeader()
	if err := d.body(t, length, err); err != nil {
		return err
	}
	switch {
	case id == timeExtension:
		t.family = timeFamily
	case id == nilExtension && length == 2:
		t.family, t.n = nilFamily, uint64(t.body[1])
	case id == complexExtension && (length == 8 || length == 16):
		t.family = complexFamily
	case id == packedExtension:
		t.family = packedFamily
	case id == protoExtension:
		t.family = protoFamily
	default:
		t.family = extensionFamily
	}
	return nil
}
