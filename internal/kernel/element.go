package kernel

import (
	"fmt"
	"hash/fnv"
	"io"
	"reflect"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/troupe/troupe/faults"
)

// Element describes a type that can travel as raw memory.
type Element struct {
	Size int    // in bytes; 0 for a type such as struct{}
	Code uint32 // never 0, and equal in every program for types of equal structure
}

// Codes travel between ranks, so they never change. That of a basic type is its kind: see kindOf.
const (
	// CodeValue marks a payload of MessagePack.
	CodeValue uint32 = 64
	// composite is set in the code of an array or struct. The other bits are a hash.
	composite uint32 = 1 << 31
	// sizeless is set in place of composite if the type takes no memory.
	sizeless uint32 = 1 << 30
	// operand is the highest bit in the code of encoded values that are reduced. The others tell their type.
	operand uint32 = 1 << 29
)

// Operand returns the element of encoded values whose type, given by its fingerprint, all ranks must share.
func Operand(fingerprint uint32) Element { return Element{Code: operand | fingerprint%operand} }

func isOperand(code uint32) bool { return code/operand == 1 }

// IsValue reports whether the element is an encoded value.
func (e Element) IsValue() bool { return e.Code == CodeValue || isOperand(e.Code) }

// Sizeless reports whether a code is that of a type which takes no memory, such as struct{}.
func Sizeless(code uint32) bool { return code&(composite|sizeless) == sizeless }

const wordBytes = uint8(unsafe.Sizeof(uintptr(0)))

// basicSizes is 0 for the kinds that are neither numbers nor bool.
var basicSizes = [kindCount]uint8{
	reflect.Bool: 1,
	reflect.Int:  wordBytes, reflect.Int8: 1, reflect.Int16: 2, reflect.Int32: 4, reflect.Int64: 8,
	reflect.Uint: wordBytes, reflect.Uint8: 1, reflect.Uint16: 2, reflect.Uint32: 4, reflect.Uint64: 8,
	reflect.Uintptr: wordBytes,
	reflect.Float32: 4, reflect.Float64: 8, reflect.Complex64: 8, reflect.Complex128: 16,
	float16Kind: 2, bfloat16Kind: 2,
}

// described is a type with its Element, which never changes.
type described struct {
	pointerType uintptr // the address of the runtime's description of *T
	element     Element
}

var (
	elements sync.Map // from each reflect.Type to its *described
	// recentElements has some of them, by a hash of pointerType. It makes a struct cost what a number does.
	recentElements [256]atomic.Pointer[described]
)

// ElementOf describes T, or returns ErrArgument if T holds pointers.
// The names of types don't count, but for the two halves; the names, order and offsets of fields do.
func ElementOf[T any]() (Element, error) { return elementOf((*T)(nil)) }

func elementOf(pointer any) (Element, error) {
	pointerType := *(*uintptr)(unsafe.Pointer(&pointer)) // an interface starts with its type
	recent := &recentElements[uint32(pointerType>>5)*2654435761>>24]
	known := recent.Load()
	if known == nil || known.pointerType != pointerType {
		var err error
		known, err = lookUp(reflect.TypeOf(pointer).Elem(), pointerType)
		if err != nil {
			return Element{}, err
		}
		recent.Store(known)
	}
	return known.element, nil
}

func lookUp(t reflect.Type, pointerType uintptr) (*described, error) {
	if known, ok := elements.Load(t); ok {
		return known.(*described), nil
	}
	element, err := newElement(t)
	if err != nil {
		return nil, err
	}
	known := &described{pointerType, element}
	elements.Store(t, known)
	return known, nil
}

func newElement(t reflect.Type) (Element, error) {
	if kind := kindOf(t); basicSizes[kind] != 0 {
		return Element{int(basicSizes[kind]), uint32(kind)}, nil
	}
	hash := fnv.New32a()
	if culprit := describe(hash, t); culprit != nil {
		where := ""
		if culprit != t {
			where = fmt.Sprintf(" (in its %v)", culprit)
		}
		return Element{}, fmt.Errorf("%w: %v holds pointers%s, so it can't travel as raw memory; use SendValue or another Value call",
			faults.ErrArgument, t, where)
	}
	element := Element{int(t.Size()), hash.Sum32() | composite}
	if element.Size == 0 {
		element.Code = element.Code&^composite | sizeless
	}
	return element, nil
}

// describe writes t's structure, and returns the first part of it that holds a pointer.
func describe(w io.Writer, t reflect.Type) (culprit reflect.Type) {
	fmt.Fprintf(w, "(%d %d", kindOf(t), t.Size())
	defer fmt.Fprint(w, ")")
	switch {
	case basicSizes[t.Kind()] != 0:
		return nil
	case t.Kind() == reflect.Array:
		fmt.Fprintf(w, " %d", t.Len())
		return describe(w, t.Elem())
	case t.Kind() == reflect.Struct:
		for field := range t.Fields() {
			fmt.Fprintf(w, " %s %d", field.Name, field.Offset)
			if culprit := describe(w, field.Type); culprit != nil {
				return culprit
			}
		}
		return nil
	}
	return t
}

// CodeName names an element's code in an error message.
func CodeName(code uint32) string {
	switch {
	case code == CodeValue:
		return "encoded value"
	case code == uint32(float16Kind):
		return "Float16"
	case code == uint32(bfloat16Kind):
		return "BFloat16"
	case isOperand(code) && code-operand <= uint32(reflect.String):
		return reflect.Kind(code-operand).String() + " values"
	case isOperand(code):
		return fmt.Sprintf("values (type %08x)", code-operand)
	case code&(composite|sizeless) != 0:
		return fmt.Sprintf("struct or array (layout %08x)", code)
	case code < uint32(len(basicSizes)) && basicSizes[code] != 0:
		return reflect.Kind(code).String()
	}
	return fmt.Sprintf("unknown type %d", code)
}
