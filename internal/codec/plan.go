package codec

import (
	"fmt"
	"hash/fnv"
	"io"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
)

// form is how a type is encoded.
type form uint8

const (
	boolForm form = iota
	intForm
	uintForm
	floatForm
	complexForm
	stringForm
	bytesForm // a slice or array of bytes
	listForm  // any other slice or array
	mapForm
	structForm
	pointerForm
	timeForm
	errorForm
	anyForm
	interfaceForm // an interface with methods, for which a receiver can't choose a type
	protoForm     // the struct of a protobuf message
	customForm    // the type has marshalling methods of its own
	float16Form   // these two are in the order of kernel.Half
	bfloat16Form
)

// plan is all that encoding and decoding need to know of a type.
type plan struct {
	typ       reflect.Type
	kind      reflect.Kind
	size      uint64 // of the type, in bytes
	form      form
	key, elem *plan
	record             // for structForm
	methods            // for customForm
	message   *message // for protoForm
	packed    packing  // for listForm: how its elements can be copied as memory, if they can

	// exact says that no conversion applies to the type, so distinct map keys stay distinct.
	exact bool
	// omissible says that omitempty leaves out the zero value. As in the library, it keeps most arrays and structs.
	omissible   bool
	fingerprint uint32 // set only in a plan that planOf returns
}

// plans maps each type that has been encoded or decoded to its plan.
var plans sync.Map

func planOf(t reflect.Type) (*plan, error) {
	if known, ok := plans.Load(t); ok {
		return known.(*plan), nil
	}
	p, err := compiler{}.compile(t)
	if err != nil {
		return nil, err
	}
	p.fingerprint = uint32(p.kind)
	if p.form > stringForm {
		hash := fnv.New32a()
		p.describe(hash, map[*plan]int{})
		p.fingerprint = hash.Sum32()
	}
	plans.Store(t, p)
	return p, nil
}

// compiler holds the plans begun so far, which is how a recursive type ends.
// One that isn't finished is neither exact nor omissible, which is always safe to assume.
type compiler map[reflect.Type]*plan

func (c compiler) compile(t reflect.Type) (*plan, error) {
	if p := c[t]; p != nil {
		return p, nil
	}
	form, err := formOf(t)
	if err != nil {
		return nil, err
	}
	p := &plan{typ: t, kind: t.Kind(), size: uint64(t.Size()), form: form}
	c[t] = p
	switch form {
	case structForm:
		err = c.compileRecord(p)
	case mapForm:
		p.key, err = c.compile(t.Key())
		if err == nil {
			p.elem, err = c.compile(t.Elem())
		}
	case listForm, pointerForm:
		p.elem, err = c.compile(t.Elem())
	case protoForm:
		p.message, err = messageOf(t)
	case customForm:
		p.methods, err = methodsOf(t)
	}
	if err != nil {
		return nil, err
	}
	if form == listForm {
		p.packed = packingOf(p.elem)
	}
	p.exact, p.omissible = p.isExact(), p.isOmissible()
	return p, nil
}

func (p *plan) isExact() bool {
	switch p.form {
	case listForm:
		return p.elem.exact
	case structForm:
		return !p.partial && !slices.ContainsFunc(p.fields, func(f field) bool { return !f.plan.exact })
	}
	return p.form <= bytesForm
}

func (p *plan) isOmissible() bool {
	switch {
	case p.typ.Implements(reflect.TypeFor[interface{ IsZero() bool }]()):
		return true
	case p.kind == reflect.Array:
		return p.typ.Len() == 0
	case p.kind == reflect.Struct:
		return !slices.ContainsFunc(p.fields, func(f field) bool { return !f.optional || !f.plan.omissible })
	}
	return true
}

// describe writes the structure of the type. Names of types and the order of
// named fields don't count, unless a name is all that is known of the encoding.
// A struct is written once and then referred to, so that the text grows no faster than the plan.
func (p *plan) describe(w io.Writer, seen map[*plan]int) {
	if number, ok := seen[p]; ok {
		fmt.Fprintf(w, "^%d", number)
		return
	}
	seen[p] = len(seen)
	if p.form != structForm {
		defer delete(seen, p)
	}
	fmt.Fprintf(w, "(%d %d", p.form, p.kind)
	switch {
	case p.form == customForm:
		fmt.Fprint(w, " ", p.typ)
	case p.form == protoForm:
		fmt.Fprint(w, " ", p.message.name)
	case p.kind == reflect.Array:
		fmt.Fprint(w, " ", p.typ.Len())
	}
	for _, part := range []*plan{p.key, p.elem} {
		if part != nil {
			part.describe(w, seen)
		}
	}
	fields := slices.Clone(p.fields)
	if !p.asArray {
		slices.SortFunc(fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
	}
	for _, f := range fields {
		fmt.Fprintf(w, " %q", f.name)
		f.plan.describe(w, seen)
	}
	fmt.Fprint(w, ")")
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
		return interfaceForm, nil
	case isMessage(t):
		return protoForm, nil
	case hasMethods(t):
		return customForm, nil
	}
	switch t.Kind() {
	case reflect.Bool:
		return boolForm, nil
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return intForm, nil
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64, reflect.Uintptr:
		return unsignedFormOf(t), nil
	case reflect.Float32, reflect.Float64:
		return floatForm, nil
	case reflect.Complex64, reflect.Complex128:
		return complexForm, nil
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
		if !reachesValue(t) {
			return 0, fmt.Errorf("%v points only to pointers", t)
		}
		return pointerForm, nil
	}
	return 0, fmt.Errorf("MessagePack has no form for %v", t)
}

// reachesValue is false for the likes of `type P *P`, which a decoder would follow for ever.
func reachesValue(t reflect.Type) bool {
	for range maxPointers {
		if t.Kind() != reflect.Pointer {
			return true
		}
		t = t.Elem()
	}
	return false
}
