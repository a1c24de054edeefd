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
)

// minAdoptedBytes is the shortest slice for which a copy costs more than the memory that it frees.
const minAdoptedBytes = 1 << 10

// decoder reads one value from data that it doesn't trust. It is stricter than
// the library, which truncates integers, reads nil as zero and believes lengths.
type decoder struct {
	reader
	lib *msgpack.Decoder // reads from reader

	depth      int
	tokensLeft int    // that arrays and maps may still declare
	budget     uint64 // bytes that may still be allocated
	adoptFrom  int    // the length from which a body is used in place
	lenient    bool
}

var decoders = sync.Pool{New: func() any {
	d := new(decoder)
	d.lib = msgpack.NewDecoder(&d.reader)
	return d
}}

func memoryBudget(encodedBytes int) uint64 { return FreeBytes + MaxExpansion*uint64(encodedBytes) }

// decode sets v, which must be addressable and zero, to the one value in data. depth is that of v's container.
func decode(data []byte, v reflect.Value, p *plan, depth int, options Options) error {
	d := decoders.Get().(*decoder)
	d.reader, d.depth, d.tokensLeft, d.budget = reader{data: data}, depth, len(data), memoryBudget(len(data))
	d.adoptFrom, d.lenient = math.MaxInt, options.Lenient
	if options.Adopt {
		// A shorter slice would keep more than its own length of garbage alive.
		d.adoptFrom = max(len(data)/2, minAdoptedBytes)
	}
	err := d.value(v, p)
	if err == nil && d.offset < len(data) {
		err = fmt.Errorf("%d bytes follow the value", len(data)-d.offset)
	}
	d.data = nil
	decoders.Put(d)
	return err
}

func (d *decoder) value(v reflect.Value, p *plan) error {
	var t token
	if err := d.next(&t); err != nil {
		return err
	}
	return d.assign(&t, v, p)
}

// assign sets v to the value that starts with t.
func (d *decoder) assign(t *token, v reflect.Value, p *plan) error {
	switch p.form {
	case pointerForm:
		return d.pointer(t, v, p)
	case anyForm:
		held, err := d.plain(t)
		*at[any](v) = held
		return err
	case customForm:
		return d.custom(t, v, p)
	}
	switch t.family {
	case nilFamily:
		if p.kind == reflect.Slice || p.kind == reflect.Map || p.kind == reflect.Interface {
			return nil
		}
	case arrayFamily, mapFamily:
		return d.container(t, v, p)
	case packedFamily:
		if p.form == listForm {
			return d.packed(t, v, p)
		}
	case binaryFamily:
		if p.form == bytesForm && p.holds(t.n) {
			d.setElements(v, t.body)
			return nil
		}
	case timeFamily:
		if p.form == timeForm {
			var err error
			d.offset = t.start
			*at[time.Time](v), err = d.lib.DecodeTime()
			return err
		}
	case protoFamily:
		return assignMessage(t, v, p)
	default:
		if assignScalar(t, v, p) {
			return nil
		}
	}
	return misfit(t, p)
}

func misfit(t *token, p *plan) error { return fmt.Errorf("%v doesn't fit %v", *t, p.typ) }

// holds reports whether a slice or array can have n elements.
func (p *plan) holds(n uint64) bool { return p.kind == reflect.Slice || uint64(p.typ.Len()) == n }

// assignScalar reports whether t fits.
func assignScalar(t *token, v reflect.Value, p *plan) bool {
	isInt64 := t.family == negativeFamily || t.family == naturalFamily && t.n <= math.MaxInt64
	switch {
	case p.form == intForm && isInt64 && !v.OverflowInt(int64(t.n)):
		v.SetInt(int64(t.n))
	case p.form == uintForm && t.family == naturalFamily && !v.OverflowUint(t.n):
		v.SetUint(t.n)
	case p.form.isHalf() && t.family == float32Family:
		return assignHalf(t, v, p)
	case p.form == stringForm && t.family == stringFamily:
		v.SetString(string(t.body))
	case p.form == boolForm && t.family == boolFamily:
		v.SetBool(t.n != 0)
	case p.kind == reflect.Float64 && t.family == float64Family:
		*at[uint64](v) = t.n
	case p.kind == reflect.Float32 && t.family == float32Family:
		*at[uint32](v) = uint32(t.n)
	case p.kind == reflect.Float64 && t.family == float32Family:
		v.SetFloat(float64(math.Float32frombits(uint32(t.n))))
	case p.kind == reflect.Complex128 && t.family == complexFamily && t.n == 16:
		v.SetComplex(complex128Of(t.body))
	case p.kind == reflect.Complex64 && t.family == complexFamily && t.n == 8:
		*at[complex64](v) = complex64Of(t.body)
	case p.kind == reflect.Complex128 && t.family == complexFamily:
		v.SetComplex(complex128(complex64Of(t.body)))
	case p.form == errorForm && t.family == stringFamily:
		*at[error](v) = errors.New(string(t.body))
	default:
		return false
	}
	return true
}

func complex64Of(b []byte) complex64 {
	return complex(math.Float32frombits(binary.LittleEndian.Uint32(b)), math.Float32frombits(binary.LittleEndian.Uint32(b[4:])))
}

func complex128Of(b []byte) complex128 {
	return complex(math.Float64frombits(binary.LittleEndian.Uint64(b)), math.Float64frombits(binary.LittleEndian.Uint64(b[8:])))
}

// setElements gives a slice or array of numbers the memory of its elements.
func (d *decoder) setElements(v reflect.Value, memory []byte) {
	switch {
	case v.Kind() == reflect.Array:
		copy(memoryOf(v), memory)
	case len(memory) >= d.adoptFrom && (v.Type().Elem().Size() == 1 || isAligned(memory)):
		setMemory(v, memory)
	default:
		// Unlike make, Clone doesn't clear the memory first. The allocator aligns a multiple of a number's size for it.
		setMemory(v, bytes.Clone(memory))
	}
}

func (d *decoder) spend(n, size uint64) error {
	if size > 0 && n > d.budget/size {
		return errSparse
	}
	d.budget -= n * size
	return nil
}

func (d *decoder) pointer(t *token, v reflect.Value, p *plan) error {
	if t.family == nilFamily {
		if t.n == 0 {
			return nil
		}
		t.n--
	}
	if err := d.spend(1, p.elem.size); err != nil {
		return err
	}
	target := reflect.New(p.elem.typ)
	v.Set(target)
	return d.assign(t, target.Elem(), p.elem)
}

func (d *decoder) container(t *token, v reflect.Value, p *plan) (err error) {
	if d.depth == MaxDepth {
		return errTooDeep
	}
	d.depth++
	switch isMap := t.family == mapFamily; {
	case p.form == structForm && isMap && !p.asArray:
		err = d.namedFields(int(t.n), v, p)
	case p.form == structForm && !isMap && p.asArray && (d.lenient || t.n == uint64(len(p.fields))):
		err = d.orderedFields(int(t.n), v, p)
	case p.form == listForm && !isMap && p.holds(t.n):
		err = d.list(int(t.n), v, p)
	case p.form == mapForm && isMap:
		err = d.entries(int(t.n), v, p)
	default:
		err = misfit(t, p)
	}
	d.depth--
	return err
}

func (d *decoder) list(n int, v reflect.Value, p *plan) (err error) {
	if p.kind == reflect.Slice {
		if err := d.spend(uint64(n), p.elem.size); err != nil {
			return err
		}
		makeSlice(v, n)
	}
	for i := 0; i < n && err == nil; i++ {
		err = d.value(v.Index(i), p.elem)
	}
	return err
}

// makeSlice gives the nil slice v a length. It spares the header that reflect.MakeSlice allocates.
func makeSlice(v reflect.Value, n int) {
	if n == 0 {
		setMemory(v, []byte{})
		return
	}
	v.Grow(n)
	v.SetLen(n)
	v.SetCap(n)
}

func (d *decoder) entries(n int, v reflect.Value, p *plan) error {
	if err := d.spend(uint64(n), p.key.size+p.elem.size); err != nil {
		return err
	}
	v.Set(reflect.MakeMapWithSize(p.typ, n))
	if n == 0 {
		return nil
	}
	key, elem := reflect.New(p.key.typ).Elem(), reflect.New(p.elem.typ).Elem()
	for i := range n {
		key.SetZero()
		elem.SetZero()
		if err := d.value(key, p.key); err != nil {
			return err
		}
		if !p.key.exact && !key.Comparable() {
			return fmt.Errorf("a key holds a list or map, which %v can't", p.typ)
		}
		if err := d.value(elem, p.elem); err != nil {
			return err
		}
		v.SetMapIndex(key, elem)
		if v.Len() <= i {
			return errSameKey
		}
	}
	return nil
}

var errSameKey = errors.New("two keys of a map are the same")

func (d *decoder) namedFields(n int, v reflect.Value, p *plan) error {
	var few [32]bool
	seen := append(few[:0], make([]bool, len(p.fields))...)
	var name token
	position := -1
	for range n {
		if err := d.next(&name); err != nil {
			return err
		}
		if name.family != stringFamily {
			return fmt.Errorf("%v can't name a field of %v", name, p.typ)
		}
		position++ // fields mostly come in order, which spares the lookup
		if position == len(p.fields) || p.fields[position].name != string(name.body) {
			found, known := p.byName[string(name.body)]
			if !known && !d.lenient {
				return fmt.Errorf("%v has no field %.40q", p.typ, name.body)
			}
			if !known {
				if err := d.discard(); err != nil {
					return err
				}
				position--
				continue
			}
			position = found
		}
		f := &p.fields[position]
		if seen[position] {
			return fmt.Errorf("field %s comes twice", f.name)
		}
		seen[position] = true
		if err := d.field(v, f); err != nil {
			return err
		}
	}
	if d.lenient {
		return nil
	}
	for position := range p.fields {
		if f := &p.fields[position]; !seen[position] && !f.optional {
			return fmt.Errorf("field %s of %v is missing", f.name, p.typ)
		}
	}
	return nil
}

func (d *decoder) orderedFields(n int, v reflect.Value, p *plan) (err error) {
	for i := 0; i < n && err == nil; i++ {
		if i < len(p.fields) {
			err = d.field(v, &p.fields[i])
		} else {
			err = d.discard()
		}
	}
	return err
}

// discard reads past one value, and allocates nothing for it.
func (d *decoder) discard() error {
	var t token
	if err := d.next(&t); err != nil {
		return err
	}
	return d.skip(t, d.depth, func(token) error { return nil })
}

func (d *decoder) field(v reflect.Value, f *field) error {
	if err := d.value(f.in(v), f.plan); err != nil {
		return inField(f.goName, err)
	}
	return nil
}
