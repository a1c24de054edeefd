package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"sync"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

const (
	// maxIndirections counts the pointers and interfaces on the way to a part
	// of a value. It spares the stack a cycle that has no container in it.
	maxIndirections = 4 * MaxDepth
	// keptBytes is the largest buffer that stays in the pool. A larger one becomes the result.
	keptBytes = 64 << 10
)

// encoder writes one value. It refuses whatever a decoder of the same type
// would, since the sender is the one who can mend it.
type encoder struct {
	writer
	lib *msgpack.Encoder // writes to writer

	depth        int
	indirections int
	memory       uint64 // that decoding will allocate
	inAny        bool   // the receiver will have no type for this part
	packedWords  bool   // a list of int or uint was packed, which may have made it longer
	compact      bool   // such lists are not to be packed
}

var encoders = sync.Pool{New: func() any {
	e := new(encoder)
	e.lib = msgpack.NewEncoder(&e.writer)
	return e
}}

// encode returns the encoding of the addressable v, in room or else in memory of its own.
func encode(room []byte, v reflect.Value, p *plan, limit int) ([]byte, error) {
	e := encoders.Get().(*encoder)
	kept := e.buf
	*e = encoder{writer: writer{kept[:0], limit}, lib: e.lib}
	if room != nil {
		e.buf = room[:0]
	}
	err := e.value(v, p)
	if e.packedWords && errors.Is(err, errTooLong) {
		*e = encoder{writer: writer{e.buf[:0], limit}, lib: e.lib, compact: true}
		err = e.value(v, p)
	}
	if err == nil && e.memory > memoryBudget(len(e.buf)) {
		err = errSparse
	}
	data := e.buf
	if room != nil || cap(data) > keptBytes {
		e.buf = kept
	} else if err == nil {
		data = bytes.Clone(data)
	}
	encoders.Put(e)
	return data, err
}

// value writes v, which must be addressable unless its form is one that held leaves in place.
func (e *encoder) value(v reflect.Value, p *plan) error {
	switch p.form {
	case boolForm:
		return e.lib.EncodeBool(v.Bool())
	case intForm:
		return writeInt(e.lib, p.kind, v.Int())
	case uintForm:
		return writeUint(e.lib, p.kind, v.Uint())
	case floatForm:
		if p.kind == reflect.Float32 {
			return e.lib.EncodeFloat32(*at[float32](v))
		}
		return e.lib.EncodeFloat64(v.Float())
	case float16Form, bfloat16Form:
		return e.lib.EncodeFloat32(math.Float32frombits(p.form.half().WidenBits(uint16(v.Uint()))))
	case complexForm:
		return e.complex(v, p)
	case stringForm:
		return e.string(v.String())
	case bytesForm:
		if p.kind == reflect.Slice && v.IsNil() {
			return e.nil(nilBytes)
		}
		return e.bytes(v.Bytes())
	case listForm, mapForm, structForm:
		return e.container(v, p)
	case timeForm:
		return e.lib.EncodeTime(*at[time.Time](v))
	case protoForm:
		return e.message(v, p)
	case customForm:
		return e.custom(v, p)
	}
	if v.IsNil() {
		return e.lib.EncodeNil()
	}
	if e.indirections == maxIndirections {
		return errCyclic
	}
	e.indirections++
	var err error
	switch p.form {
	case pointerForm:
		err = e.pointee(v.Elem(), p.elem)
	case errorForm:
		err = e.errorText(v.Interface().(error))
	default:
		err = e.held(v.Elem(), p)
	}
	e.indirections--
	return err
}

// writeInt keeps the width of a sized integer, which is then its type inside an `any`.
func writeInt(lib *msgpack.Encoder, kind reflect.Kind, n int64) error {
	switch kind {
	case reflect.Int8:
		return lib.EncodeInt8(int8(n))
	case reflect.Int16:
		return lib.EncodeInt16(int16(n))
	case reflect.Int32:
		return lib.EncodeInt32(int32(n))
	case reflect.Int64:
		return lib.EncodeInt64(n)
	}
	return lib.EncodeInt(n)
}

func writeUint(lib *msgpack.Encoder, kind reflect.Kind, n uint64) error {
	switch kind {
	case reflect.Uint8:
		return lib.EncodeUint8(uint8(n))
	case reflect.Uint16:
		return lib.EncodeUint16(uint16(n))
	case reflect.Uint32:
		return lib.EncodeUint32(uint32(n))
	case reflect.Uint64:
		return lib.EncodeUint64(n)
	}
	return lib.EncodeUint(n)
}

func (e *encoder) complex(v reflect.Value, p *plan) error {
	var body [16]byte
	if p.kind == reflect.Complex64 {
		parts := at[[2]uint32](v)
		binary.LittleEndian.PutUint32(body[:], parts[0])
		binary.LittleEndian.PutUint32(body[4:], parts[1])
	} else {
		parts := at[[2]uint64](v)
		binary.LittleEndian.PutUint64(body[:], parts[0])
		binary.LittleEndian.PutUint64(body[8:], parts[1])
	}
	return e.extension(complexExtension, body[:p.size])
}

// admit checks the length of a string or container before any of it is
// written. The library would cut a length to 32 bits.
func (e *encoder) admit(length int) error {
	switch {
	case length > e.limit-len(e.buf):
		return errTooLong
	case uint64(length) > math.MaxUint32:
		return fmt.Errorf("its length of %d is more than MessagePack can hold", length)
	}
	return nil
}

func (e *encoder) string(s string) error {
	if err := e.admit(len(s)); err != nil {
		return err
	}
	return e.lib.EncodeString(s)
}

func (e *encoder) bytes(b []byte) error {
	if err := e.admit(len(b)); err != nil {
		return err
	}
	return e.lib.EncodeBytes(b)
}

func (e *encoder) extension(id int8, body []byte) error {
	if err := e.lib.EncodeExtHeader(id, len(body)); err != nil {
		return err
	}
	_, err := e.Write(body)
	return err
}

func (e *encoder) nil(kind nilKind) error {
	if e.inAny {
		return e.extension(nilExtension, []byte{byte(kind), 0})
	}
	return e.lib.EncodeNil()
}

func (e *encoder) errorText(cause error) (err error) {
	defer catch(&err)
	return e.string(cause.Error())
}

// spend counts memory as decoder.spend does.
func (e *encoder) spend(n int, size uint64) {
	if !e.inAny {
		e.memory += uint64(n) * size
	}
}

// pointee writes what a pointer points to. If that is written as nil, it counts
// the pointer in the nil, or the pointer itself would arrive as nil.
func (e *encoder) pointee(v reflect.Value, p *plan) error {
	e.spend(1, p.size)
	start := len(e.buf)
	if err := e.value(v, p); err != nil || e.inAny {
		return err
	}
	switch written := e.buf[start:]; {
	case written[0] == msgpcode.Nil:
		e.buf = e.buf[:start]
		return e.extension(nilExtension, []byte{byte(plainNil), 1})
	case written[0] == msgpcode.FixExt2 && int8(written[1]) == nilExtension:
		written[3]++
	}
	return nil
}

// held writes what an interface holds.
func (e *encoder) held(v reflect.Value, holder *plan) error {
	p, err := planOf(v.Type())
	if holder.form == interfaceForm && (err != nil || p.form != pointerForm || p.elem.form != protoForm || v.IsNil()) {
		return fmt.Errorf("a receiver can't tell which type is in a %v; use the concrete type", holder.typ)
	}
	if err != nil {
		return err
	}
	switch p.kind {
	case reflect.Float32, reflect.Complex64, reflect.Complex128, reflect.Array, reflect.Struct:
		v = addressable(v)
	default:
		if p.form == customForm {
			v = addressable(v)
		}
	}
	outer := e.inAny
	e.inAny = true
	err = e.value(v, p)
	e.inAny = outer
	return err
}

// addressable returns v, or a copy of it if it has no address.
func addressable(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v
	}
	clone := reflect.New(v.Type()).Elem()
	clone.Set(v)
	return clone
}

func (e *encoder) container(v reflect.Value, p *plan) (err error) {
	switch {
	case p.kind == reflect.Slice && v.IsNil():
		return e.nil(nilList)
	case p.kind == reflect.Map && v.IsNil():
		return e.nil(nilMap)
	case e.depth == MaxDepth:
		return errCyclic
	}
	e.depth++
	switch p.form {
	case listForm:
		err = e.list(v, p)
	case mapForm:
		err = e.entries(v, p)
	default:
		err = e.fields(v, p)
	}
	e.depth--
	return err
}

func (e *encoder) list(v reflect.Value, p *plan) error {
	n := v.Len()
	if err := e.admit(n); err != nil {
		return err
	}
	if p.kind == reflect.Slice {
		e.spend(n, p.elem.size)
	}
	if e.packs(p, n) {
		return e.pack(v, p)
	}
	err := e.lib.EncodeArrayLen(n)
	for i := 0; i < n && err == nil; i++ {
		err = e.value(v.Index(i), p.elem)
	}
	return err
}

func (e *encoder) entries(v reflect.Value, p *plan) error {
	n := v.Len()
	if err := e.admit(n); err != nil {
		return err
	}
	e.spend(n, p.key.size+p.elem.size)
	if err := e.lib.EncodeMapLen(n); err != nil || n == 0 {
		return err
	}
	var arrived map[any]struct{} // the keys so far, as a receiver will have them
	if !p.key.exact || e.inAny && p.key.form != stringForm {
		arrived = make(map[any]struct{}, n)
	}
	key, elem := reflect.New(p.key.typ).Elem(), reflect.New(p.elem.typ).Elem()
	for entry := v.MapRange(); entry.Next(); {
		key.SetIterKey(entry)
		elem.SetIterValue(entry)
		start := len(e.buf)
		err := e.value(key, p.key)
		if err == nil && arrived != nil {
			err = e.checkKey(e.buf[start:], p.key, arrived)
		}
		if err == nil {
			err = e.value(elem, p.elem)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkKey decodes a key that a conversion may change, and adds it to those that have arrived.
func (e *encoder) checkKey(encoded []byte, p *plan, arrived map[any]struct{}) error {
	if e.inAny {
		p = anyPlan
	}
	key := reflect.New(p.typ).Elem()
	if err := decode(encoded, key, p, e.depth, Options{}); err != nil {
		return err
	}
	held := key.Interface()
	if _, isString := held.(string); e.inAny && !isString {
		return fmt.Errorf("a map inside an `any` needs strings for keys, not %T", held)
	}
	if !key.Comparable() {
		return fmt.Errorf("a key would arrive as a %T that no map can hold", held)
	}
	if _, taken := arrived[held]; taken {
		return fmt.Errorf("two keys of a map would both arrive as %.60s", fmt.Sprint(held))
	}
	arrived[held] = struct{}{}
	return nil
}

func (e *encoder) fields(v reflect.Value, p *plan) error {
	for i := range p.hidden {
		if h := &p.hidden[i]; !isZero(v.FieldByIndex(h.index)) {
			return inField(h.goName, h.why)
		}
	}
	var few [32]*field
	present := few[:0]
	for i := range p.fields {
		if f := &p.fields[i]; p.asArray || !f.optional || !f.plan.omissible || !isZero(f.in(v)) {
			present = append(present, f)
		}
	}
	var err error
	if p.asArray {
		err = e.lib.EncodeArrayLen(len(present))
	} else {
		err = e.lib.EncodeMapLen(len(present))
	}
	if err != nil {
		return err
	}
	for _, f := range present {
		if !p.asArray {
			if err := e.lib.EncodeString(f.name); err != nil {
				return err
			}
		}
		if err := e.value(f.in(v), f.plan); err != nil {
			return inField(f.goName, err)
		}
	}
	return nil
}
