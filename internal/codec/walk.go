package codec

import (
	"reflect"
	"slices"

	"google.golang.org/protobuf/proto"
)

// MayHoldMessages reports whether a value of type T can have a protobuf message in it.
func MayHoldMessages[T any]() bool {
	p, err := planFor[T]()
	return err == nil && p.mayHoldMessages(map[*plan]bool{})
}

func (p *plan) mayHoldMessages(seen map[*plan]bool) bool {
	if p == nil || seen[p] {
		return false
	}
	seen[p] = true
	return p.form == protoForm || p.form == anyForm || p.form == interfaceForm ||
		p.key.mayHoldMessages(seen) || p.elem.mayHoldMessages(seen) ||
		slices.ContainsFunc(p.fields, func(f field) bool { return f.plan.mayHoldMessages(seen) })
}

// EachMessage visits the outermost protobuf messages that travel with *v, which must be a value that
// encodes. It doesn't look inside types that marshal themselves. visit reports whether it has changed
// the message. Unless it has, nothing is written, so others may read the value meanwhile.
func EachMessage[T any](v *T, visit func(proto.Message) (changed bool)) {
	p, err := planFor[T]()
	if err == nil {
		walk(reflect.ValueOf(v).Elem(), p, visit)
	}
}

// walk is EachMessage for an addressable v.
func walk(v reflect.Value, p *plan, visit func(proto.Message) bool) (changed bool) {
	switch p.form {
	case protoForm:
		return visit(v.Addr().Interface().(proto.Message))
	case pointerForm:
		return !v.IsNil() && walk(v.Elem(), p.elem, visit)
	case structForm:
		for i := range p.fields {
			changed = walk(p.fields[i].in(v), p.fields[i].plan, visit) || changed
		}
	case listForm:
		for i := 0; i < v.Len() && !p.elem.exact; i++ {
			changed = walk(v.Index(i), p.elem, visit) || changed
		}
	case mapForm:
		return (!p.key.exact || !p.elem.exact) && walkEntries(v, p, visit)
	case anyForm, interfaceForm:
		return !v.IsNil() && walkHeld(v, visit)
	default:
	}
	return changed
}

// walkEntries visits copies, as a map's entries have no address. A key can hold a message only by a pointer, which its copy shares.
func walkEntries(v reflect.Value, p *plan, visit func(proto.Message) bool) (changed bool) {
	key, elem := reflect.New(p.key.typ).Elem(), reflect.New(p.elem.typ).Elem()
	for entry := v.MapRange(); entry.Next(); {
		key.SetIterKey(entry)
		elem.SetIterValue(entry)
		changed = walk(key, p.key, visit) || changed
		elemChanged := walk(elem, p.elem, visit)
		if elemChanged && key.Equal(key) { // setting a NaN would add an entry
			v.SetMapIndex(key, elem)
		}
		changed = changed || elemChanged
	}
	return changed
}

func walkHeld(v reflect.Value, visit func(proto.Message) bool) bool {
	p, err := planOf(v.Elem().Type())
	if err != nil || p.exact {
		return false
	}
	held := addressable(v.Elem())
	changed := walk(held, p, visit)
	if changed {
		v.Set(held)
	}
	return changed
}
