package codec

import (
	"errors"
	"fmt"
	"math"
	"reflect"
)

var (
	errTooDeep = fmt.Errorf("it is nested more than %d deep", MaxDepth)
	errSparse  = fmt.Errorf("it would take over %d times as much memory as its encoding", MaxExpansion)
)

// verify checks that data is exactly one value, which fits s and the limits.
func verify(data []byte, s *shape) error {
	v := verifier{scanner{data}, FreeBytes + MaxExpansion*uint64(len(data))}
	if err := v.value(s, 0); err != nil {
		return err
	}
	if len(v.rest) > 0 {
		return fmt.Errorf("%d bytes follow the value", len(v.rest))
	}
	return nil
}

type verifier struct {
	scanner
	budget uint64 // bytes that decoding may still allocate
}

func (v *verifier) value(s *shape, depth int) error {
	t, err := v.next()
	if err != nil {
		return err
	}
	if t.family == arrayFamily || t.family == mapFamily {
		if depth++; depth > MaxDepth {
			return errTooDeep
		}
	}
	for ; s.form == pointerForm && t.family != nilFamily; s = s.elem {
		if err := v.spend(1, s.elem.typ.Size()); err != nil {
			return err
		}
	}
	if !s.admits(t) {
		return fmt.Errorf("%v doesn't fit %v", t, s.typ)
	}
	if t.family != arrayFamily && t.family != mapFamily {
		return nil
	}
	switch s.form {
	case structForm:
		return v.fields(s, t.n, depth)
	case listForm:
		if s.typ.Kind() == reflect.Slice {
			if err := v.spend(t.n, s.elem.typ.Size()); err != nil {
				return err
			}
		}
		return v.repeat(t.n, depth, s.elem)
	case mapForm:
		if err := v.spend(t.n, s.key.typ.Size()+s.elem.typ.Size()); err != nil {
			return err
		}
		return v.repeat(t.n, depth, s.key, s.elem)
	}
	// What an `any` or a custom type holds is free in form.
	if t.family == arrayFamily {
		return v.repeat(t.n, depth, s)
	}
	if s.form == anyForm {
		return v.stringMap(s, t.n, depth)
	}
	return v.repeat(t.n, depth, s, s)
}

func (v *verifier) stringMap(elem *shape, n uint64, depth int) error {
	for range n {
		key, err := v.next()
		if err != nil {
			return err
		}
		if key.family != stringFamily {
			return fmt.Errorf("a map inside an `any` needs strings for keys, not %v", key)
		}
		if err := v.value(elem, depth); err != nil {
			return err
		}
	}
	return nil
}

func (v *verifier) repeat(n uint64, depth int, parts ...*shape) error {
	for range n {
		for _, s := range parts {
			if err := v.value(s, depth); err != nil {
				return err
			}
		}
	}
	return nil
}

func (v *verifier) spend(n uint64, size uintptr) error {
	if size > 0 && n > v.budget/uint64(size) {
		return errSparse
	}
	v.budget -= n * uint64(size)
	return nil
}

func (v *verifier) fields(s *shape, n uint64, depth int) error {
	var few [32]bool
	seen := append(few[:0], make([]bool, len(s.fields))...)
	for i := range n {
		position := int(i)
		if !s.asArray {
			name, err := v.next()
			if err != nil {
				return err
			}
			if name.family != stringFamily {
				return fmt.Errorf("%v can't name a field of %v", name, s.typ)
			}
			var known bool
			if position, known = s.byName[string(name.body)]; !known || position == inlined {
				return fmt.Errorf("%v has no field %.40q", s.typ, name.body)
			}
		}
		f := &s.fields[position]
		if seen[position] {
			return fmt.Errorf("field %s comes twice", f.name)
		}
		seen[position] = true
		if err := v.value(f.shape, depth); err != nil {
			return inField(f.name, err)
		}
	}
	for position, f := range s.fields {
		if !seen[position] && !f.optional {
			return fmt.Errorf("field %s of %v is missing", f.name, s.typ)
		}
	}
	return nil
}

// fieldError names only the innermost field, so that deep input can't make a long message.
type fieldError struct{ error }

func inField(name string, err error) error {
	if _, named := errors.AsType[fieldError](err); named {
		return err
	}
	return fieldError{fmt.Errorf("field %s: %w", name, err)}
}

// admits reports whether a value of this shape can start with t. The library
// is laxer: it truncates integers, reads nil as zero, and lets an extension
// stand for a map, whose contents would then go unchecked.
func (s *shape) admits(t token) bool {
	isNil := t.family == nilFamily
	switch s.form {
	case boolForm:
		return t.family == boolFamily
	case intForm:
		return (t.family == negativeFamily || t.family == naturalFamily && t.n <= math.MaxInt64) &&
			!s.typ.OverflowInt(int64(t.n))
	case uintForm:
		return t.family == naturalFamily && !s.typ.OverflowUint(t.n)
	case floatForm:
		return t.family == float32Family || t.family == float64Family && s.typ.Kind() == reflect.Float64
	case stringForm:
		return t.family == stringFamily
	case bytesForm:
		return s.admitsSequence(t, binaryFamily)
	case listForm:
		return s.admitsSequence(t, arrayFamily)
	case mapForm:
		return isNil || t.family == mapFamily
	case structForm:
		if s.asArray {
			return t.family == arrayFamily && t.n == uint64(len(s.fields))
		}
		return t.family == mapFamily
	case timeForm:
		return t.family == extensionFamily
	case errorForm:
		return isNil || t.family == stringFamily
	case anyForm, customForm:
		return true
	}
	return isNil
}

func (s *shape) admitsSequence(t token, want family) bool {
	if s.typ.Kind() == reflect.Array {
		return t.family == want && t.n == uint64(s.typ.Len())
	}
	return t.family == want || t.family == nilFamily
}
