package codec

import (
	"encoding"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

// form is how the library encodes a type.
type form uint8

const (
	boolForm form = iota
	intForm
	uintForm
	floatForm
	stringForm
	bytesForm // a slice or array of bytes
	listForm  // any other slice or array
	mapForm
	structForm
	pointerForm
	timeForm
	errorForm
	anyForm
	nilForm    // an interface with methods, for which a receiver can't choose a type
	customForm // the type has its own methods
)

// shape is what the checks need to know of a type.
type shape struct {
	typ       reflect.Type
	form      form
	key, elem *shape
	record    // for structForm
	// fixed says that the type alone bounds a value's depth and names every
	// type within it: it isn't recursive and holds no interface.
	fixed bool
}

// shapes remembers the shape of each type, which never changes.
var shapes sync.Map

func shapeOf(t reflect.Type) (*shape, error) {
	if known, ok := shapes.Load(t); ok {
		return known.(*shape), nil
	}
	s, err := builder{}.build(t)
	if err == nil {
		shapes.Store(t, s)
	}
	return s, err
}

// builder holds the shapes begun so far, which is how a recursive type ends.
type builder map[reflect.Type]*shape

func (b builder) build(t reflect.Type) (*shape, error) {
	if s := b[t]; s != nil {
		return s, nil
	}
	form, err := formOf(t)
	if err != nil {
		return nil, err
	}
	s := &shape{typ: t, form: form}
	b[t] = s
	switch form {
	case structForm:
		err = b.buildRecord(s)
	case mapForm:
		if s.key, err = b.build(t.Key()); err == nil {
			s.elem, err = b.build(t.Elem())
		}
		s.fixed = err == nil && s.key.fixed && s.elem.fixed
	case listForm, pointerForm:
		s.elem, err = b.build(t.Elem())
		s.fixed = err == nil && s.elem.fixed
	default:
		s.fixed = form != anyForm && form != nilForm
	}
	return s, err
}

func formOf(t reflect.Type) (form, error) {
	switch {
	case t == reflect.TypeFor[time.Time]():
		return timeForm, nil
	case t == reflect.TypeFor[error]():
		return errorForm, nil
	case t.Kind() == reflect.Interface && t.NumMethod() == 0:
		return anyForm, nil
	case t.Kind() == reflect.Interface:
		return nilForm, nil
	}
	switch encodes, decodes := hasMethods(t); {
	case encodes && decodes:
		return customForm, nil
	case encodes || decodes:
		return 0, fmt.Errorf("%v has a method to marshal or to unmarshal, but not both", t)
	}
	switch t.Kind() {
	case reflect.Bool:
		return boolForm, nil
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return intForm, nil
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return uintForm, nil
	case reflect.Float32, reflect.Float64:
		return floatForm, nil
	case reflect.String:
		return stringForm, nil
	case reflect.Slice, reflect.Array:
		if t.Elem().Kind() == reflect.Uint8 {
			return bytesForm, nil
		}
		return listForm, nil
	case reflect.Map:
		return mapForm, nil
	case reflect.Struct:
		return structForm, nil
	case reflect.Pointer:
		if pointee(t) == nil {
			return 0, fmt.Errorf("%v points only to pointers", t)
		}
		return pointerForm, nil
	}
	return 0, fmt.Errorf("MessagePack has no form for %v", t)
}

// pointee follows pointers to the end. It returns nil for the likes of
// `type P *P`, on which the library overflows the stack.
func pointee(t reflect.Type) reflect.Type {
	for range MaxDepth {
		if t.Kind() != reflect.Pointer {
			return t
		}
		t = t.Elem()
	}
	return nil
}

func hasMethods(t reflect.Type) (encodes, decodes bool) {
	p := reflect.PointerTo(t)
	encodes = implements[msgpack.CustomEncoder](p) || implements[msgpack.Marshaler](p) ||
		implements[encoding.BinaryMarshaler](p) || implements[encoding.TextMarshaler](p)
	decodes = implements[msgpack.CustomDecoder](p) || implements[msgpack.Unmarshaler](p) ||
		implements[encoding.BinaryUnmarshaler](p) || implements[encoding.TextUnmarshaler](p)
	return encodes, decodes
}

func implements[I any](t reflect.Type) bool { return t.Implements(reflect.TypeFor[I]()) }
