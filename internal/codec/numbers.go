package codec

import (
	"encoding/binary"
	"errors"
	"math"
	"reflect"

	"github.com/vmihailenco/msgpack/v5"
	"golang.org/x/sys/cpu"
)

// A long list of numbers is packed: it is one extension that holds their
// memory. Its body is the two bytes of a packing, the number of bytes of padding
// that follow, that padding, the numbers in little-endian order, and the rest of
// the padding. The padding aligns the numbers within the whole encoding, so that
// a receiver can use them where they are.
const (
	alignment      = 8
	packedHead     = 3
	packedOverhead = packedHead + alignment - 1

	// minPacked is the length from which packing makes a list shorter.
	minPacked = 16
	// minPackedWords takes its place for int and uint, whose small values take
	// one byte each unless packed. A list that fits a short send stays in one.
	minPackedWords = 4 << 10
)

// packing is the type of the numbers in a packed list. It is zero for elements that can't be packed.
type packing struct {
	form form
	size uint8
}

var errBadPacking = errors.New("a list of numbers is malformed")

func packingOf(elem *plan) packing {
	if elem.form < intForm || elem.form > complexForm && !elem.form.isHalf() || cpu.IsBigEndian {
		return packing{}
	}
	return packing{elem.form, uint8(elem.size)}
}

// kind returns the type with this packing, or Invalid.
func (k packing) kind() reflect.Kind { return packedKinds[k] }

var packedKinds = map[packing]reflect.Kind{
	{intForm, 1}: reflect.Int8, {intForm, 2}: reflect.Int16, {intForm, 4}: reflect.Int32, {intForm, 8}: reflect.Int64,
	{uintForm, 2}: reflect.Uint16, {uintForm, 4}: reflect.Uint32, {uintForm, 8}: reflect.Uint64,
	{floatForm, 4}: reflect.Float32, {floatForm, 8}: reflect.Float64,
	{float16Form, 2}: reflect.Uint16, {bfloat16Form, 2}: reflect.Uint16,
	{complexForm, 8}: reflect.Complex64, {complexForm, 16}: reflect.Complex128,
}

func isWord(kind reflect.Kind) bool { return kind == reflect.Int || kind == reflect.Uint }

// packs reports whether a list of n elements is to be packed.
func (e *encoder) packs(p *plan, n int) bool {
	switch {
	case p.packed.size == 0, n < minPacked, uint64(n)*p.elem.size > math.MaxUint32-packedOverhead:
		return false
	case isWord(p.elem.kind):
		return n >= minPackedWords && !e.compact
	}
	return true
}

func (e *encoder) pack(v reflect.Value, p *plan) error {
	e.packedWords = e.packedWords || isWord(p.elem.kind)
	memory := memoryOf(v)
	if err := e.lib.EncodeExtHeader(packedExtension, packedOverhead+len(memory)); err != nil {
		return err
	}
	padding := -(len(e.buf) + packedHead) & (alignment - 1)
	frame := [packedOverhead]byte{byte(p.packed.form), p.packed.size, byte(padding)}
	return e.writeFramed(frame[:packedHead+padding], memory, frame[packedHead+padding:])
}

// splitPacked returns the type and memory of the numbers in a packed list.
func splitPacked(body []byte) (packing, []byte, error) {
	if len(body) < packedOverhead || body[2] >= alignment {
		return packing{}, nil, errBadPacking
	}
	k, memory := packing{form(body[0]), body[1]}, body[packedHead+int(body[2]):][:len(body)-packedOverhead]
	if k.size == 0 || len(memory)%int(k.size) != 0 {
		return packing{}, nil, errBadPacking
	}
	return k, memory, nil
}

func (d *decoder) packed(t *token, v reflect.Value, p *plan) error {
	k, memory, err := splitPacked(t.body)
	switch {
	case err != nil:
		return err
	case k != p.packed || !p.holds(uint64(len(memory)/int(k.size))):
		return d.unpacked(t, v, p)
	case d.depth == MaxDepth:
		return errTooDeep
	}
	d.setElements(v, memory)
	return nil
}

// unpacked decodes a packed list into another type, by way of an ordinary list, so that the same rules hold.
func (d *decoder) unpacked(t *token, v reflect.Value, p *plan) error {
	list, err := appendUnpacked(nil, t.body)
	if err != nil {
		return err
	}
	outer, tokensLeft := d.reader, d.tokensLeft
	d.reader, d.tokensLeft = reader{data: list}, len(list)
	err = d.value(v, p)
	d.reader, d.tokensLeft = outer, tokensLeft
	return err
}

// appendUnpacked appends the ordinary form of a packed list.
func appendUnpacked(buf, body []byte) ([]byte, error) {
	k, memory, err := splitPacked(body)
	kind := k.kind()
	if err != nil || kind == reflect.Invalid {
		return buf, errBadPacking
	}
	e := &encoder{writer: writer{buf, math.MaxInt}}
	e.lib = msgpack.NewEncoder(&e.writer)
	size := int(k.size)
	err = e.lib.EncodeArrayLen(len(memory) / size)
	for ; len(memory) > 0 && err == nil; memory = memory[size:] {
		var word [8]byte
		copy(word[:], memory[:size])
		switch bits := binary.LittleEndian.Uint64(word[:]); {
		case k.form == intForm:
			err = writeInt(e.lib, kind, int64(bits))
		case k.form == uintForm:
			err = writeUint(e.lib, kind, bits)
		case k.form.isHalf():
			err = e.lib.EncodeFloat32(math.Float32frombits(k.form.half().WidenBits(uint16(bits))))
		case kind == reflect.Float32:
			err = e.lib.EncodeFloat32(math.Float32frombits(uint32(bits)))
		case kind == reflect.Float64:
			err = e.lib.EncodeFloat64(math.Float64frombits(bits))
		default:
			err = e.extension(complexExtension, memory[:size])
		}
	}
	return e.buf, err
}
