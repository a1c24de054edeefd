package codec

import (
	"errors"
	"math"
	"math/big"
	"reflect"
	"sync"

	"google.golang.org/protobuf/proto"
)

var errChanged = errors.New("it would arrive changed")

// compare checks that a type's own methods have kept a value. It is like
// reflect.DeepEqual, but names the field, and allows for what isn't a change:
//
//   - a field that is tagged to be left out;
//   - what a type's Equal method passes over, unless that is an exported field;
//   - an empty slice or map for a nil one, in unexported state;
//   - NaN, and the conversions of an `any` and an error.
func compare(sent, arrived reflect.Value) error {
	var c comparison
	return c.values(sent, arrived, false)
}

type comparison struct {
	references int
	visited    map[visit]bool
}

// visit is a pair of pointers, maps or slices that is being compared, or has been.
type visit struct {
	sent, arrived uintptr
	length        int
	typ           reflect.Type
}

// repeats reports whether a pair has been met before, which is how a cycle
// ends. The first few aren't recorded, so that a small value needs no map.
func (c *comparison) repeats(a, b reflect.Value, length int) bool {
	c.references++
	if c.references < 32 {
		return false
	}
	if c.visited == nil {
		c.visited = map[visit]bool{}
	}
	pair := visit{a.Pointer(), b.Pointer(), length, a.Type()}
	met := c.visited[pair]
	c.visited[pair] = true
	return met
}

func changedUnless(same bool) error {
	if same {
		return nil
	}
	return errChanged
}

func sameFloat(a, b float64) bool {
	return math.Float64bits(a) == math.Float64bits(b) || math.IsNaN(a) && math.IsNaN(b)
}

// values compares two values of one type. private says that they are within an unexported field.
func (c *comparison) values(a, b reflect.Value, private bool) error {
	if a.Kind() == reflect.Struct {
		return c.structs(addressable(a), addressable(b), private)
	}
	err := c.contents(a, b, private)
	if err != nil && equalityOf(a.Type()).holds(addressable(a), addressable(b)) {
		return nil
	}
	return err
}

func (c *comparison) contents(a, b reflect.Value, private bool) error {
	switch a.Kind() {
	case reflect.Float32, reflect.Float64:
		return changedUnless(sameFloat(a.Float(), b.Float()))
	case reflect.Complex64, reflect.Complex128:
		x, y := a.Complex(), b.Complex()
		return changedUnless(sameFloat(real(x), real(y)) && sameFloat(imag(x), imag(y)))
	case reflect.Func:
		return changedUnless(a.Pointer() == b.Pointer())
	case reflect.Chan:
		return changedUnless(a.IsNil() == b.IsNil() && a.Len() == 0)
	case reflect.Pointer:
		if a.IsNil() || b.IsNil() {
			return changedUnless(a.IsNil() && b.IsNil())
		}
		if a.Pointer() == b.Pointer() || c.repeats(a, b, 0) {
			return nil
		}
		return c.values(a.Elem(), b.Elem(), private)
	case reflect.Interface:
		return c.interfaces(a, b, private)
	case reflect.Slice, reflect.Map:
		if a.Len() != b.Len() || !private && a.IsNil() != b.IsNil() {
			return errChanged
		}
		if c.repeats(a, b, a.Len()) {
			return nil
		}
		if a.Kind() == reflect.Map {
			return c.entries(a, b, private)
		}
		return c.elements(a, b, private)
	case reflect.Array:
		return c.elements(addressable(a), addressable(b), private)
	}
	return changedUnless(a.Equal(b))
}

func (c *comparison) elements(a, b reflect.Value, private bool) error {
	if a.Type().Elem().Kind() <= reflect.Complex128 && string(memoryOf(a)) == string(memoryOf(b)) {
		return nil
	}
	for i := range a.Len() {
		if err := c.values(a.Index(i), b.Index(i), private); err != nil {
			return err
		}
	}
	return nil
}

func (c *comparison) entries(a, b reflect.Value, private bool) error {
	for key, elem := range a.Seq2() {
		other := b.MapIndex(key)
		if !other.IsValid() {
			return errChanged
		}
		if err := c.values(elem, other, private); err != nil {
			return err
		}
	}
	return nil
}

func (c *comparison) interfaces(a, b reflect.Value, private bool) error {
	switch {
	case a.IsNil():
		return changedUnless(b.IsNil())
	case a.Type() == reflect.TypeFor[error]():
		return changedUnless(!b.IsNil() && a.Interface().(error).Error() == b.Interface().(error).Error())
	case b.IsNil():
		return errChanged
	}
	x, y := a.Elem(), b.Elem()
	switch {
	case x.Type() == y.Type():
		return c.values(x, y, private)
	case a.NumMethod() > 0:
		return errChanged
	case x.CanInt() && y.CanInt():
		return changedUnless(x.Int() == y.Int())
	case x.CanUint() && y.CanUint():
		return changedUnless(x.Uint() == y.Uint())
	case x.CanInt() && y.CanUint():
		return changedUnless(x.Int() >= 0 && uint64(x.Int()) == y.Uint())
	case x.CanUint() && y.CanInt():
		return changedUnless(y.Int() >= 0 && uint64(y.Int()) == x.Uint())
	}
	// It may have become plain data. That is allowed if it is what an `any` would have become anyway.
	data, err := encode(nil, addressable(a), anyPlan, maxBytes)
	plain := reflect.New(anyPlan.typ).Elem()
	if err != nil || decode(data, plain, anyPlan, 0, Options{}) != nil || plain.IsNil() || plain.Elem().Type() != y.Type() {
		return errChanged
	}
	return c.values(plain.Elem(), y, true)
}

// structs compares two addressable structs.
func (c *comparison) structs(a, b reflect.Value, private bool) error {
	switch x := a.Addr().Interface().(type) {
	case *big.Int:
		return changedUnless(x.Cmp(at[big.Int](b)) == 0)
	case *big.Rat:
		return changedUnless(x.Cmp(at[big.Rat](b)) == 0)
	case *big.Float:
		y := at[big.Float](b)
		return changedUnless(x.Cmp(y) == 0 && x.Signbit() == y.Signbit() && x.Prec() == y.Prec() && x.Mode() == y.Mode())
	}
	rule := equalityOf(a.Type())
	if rule.isMessage {
		return changedUnless(proto.Equal(a.Addr().Interface().(proto.Message), b.Addr().Interface().(proto.Message)))
	}
	vouched := rule.holds(a, b)
	for _, f := range rule.fields {
		if vouched && !f.IsExported() {
			continue
		}
		x, y := expose(a.Field(f.Index[0])), expose(b.Field(f.Index[0]))
		if err := c.values(x, y, private || !f.IsExported()); err != nil {
			return inField(f.Name, err)
		}
	}
	return nil
}

// equality is how the values of a type are compared.
type equality struct {
	equal     reflect.Value // func(*T, T) bool or func(*T, *T) bool, if T has such an Equal method
	fields    []reflect.StructField
	isMessage bool
}

// equalities maps a type to its equality, which never changes.
var equalities sync.Map

func equalityOf(t reflect.Type) *equality {
	if known, ok := equalities.Load(t); ok {
		return known.(*equality)
	}
	rule := &equality{isMessage: isMessage(t)}
	// An Equal that is promoted from an embedded field takes another type.
	m, ok := reflect.PointerTo(t).MethodByName("Equal")
	if ok && m.Type.NumIn() == 2 && (m.Type.In(1) == t || m.Type.In(1) == reflect.PointerTo(t)) &&
		m.Type.NumOut() == 1 && m.Type.Out(0).Kind() == reflect.Bool {
		rule.equal = m.Func
	}
	if t.Kind() == reflect.Struct {
		for f := range t.Fields() {
			if f.Name != "_" && tagOf(f).Name != "-" {
				rule.fields = append(rule.fields, f)
			}
		}
	}
	equalities.Store(t, rule)
	return rule
}

// holds reports whether the type has an Equal method that finds two addressable values equal.
func (rule *equality) holds(a, b reflect.Value) bool {
	if !rule.equal.IsValid() {
		return false
	}
	if rule.equal.Type().In(1) != b.Type() {
		b = b.Addr()
	}
	return rule.equal.Call([]reflect.Value{a.Addr(), b})[0].Bool()
}
