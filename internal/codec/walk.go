package codec

import (
	"fmt"
	"reflect"
)

const (
	// maxSteps counts pointers and interfaces too. It only has to spare the
	// stack: verify applies MaxDepth exactly, to the encoding.
	maxSteps = 4 * MaxDepth
	// maxVisits stops a value whose shared pointers unfold without end.
	maxVisits = 1 << 28
)

var errCyclic = fmt.Errorf("it is cyclic, or nested more than %d deep", MaxDepth)

// walker finds what the encoder must not meet: a cycle, on which it would
// overflow the stack, or an unfit type inside an interface.
type walker struct{ visits int }

func (w *walker) walk(v reflect.Value, s *shape, steps int) error {
	if s.fixed {
		return nil
	}
	if steps++; steps > maxSteps {
		return errCyclic
	}
	if w.visits++; w.visits > maxVisits {
		return fmt.Errorf("it has more than %d parts, counting shared ones each time", maxVisits)
	}
	switch s.form {
	case pointerForm:
		if !v.IsNil() {
			return w.walk(v.Elem(), s.elem, steps)
		}
	case nilForm:
		if !v.IsNil() {
			return fmt.Errorf("a receiver can't tell which type is in a %v; use the concrete type", s.typ)
		}
	case anyForm:
		if !v.IsNil() {
			held, err := shapeOf(v.Elem().Type())
			if err != nil {
				return err
			}
			return w.walk(v.Elem(), held, steps)
		}
	case listForm:
		for i := range v.Len() {
			if err := w.walk(v.Index(i), s.elem, steps); err != nil {
				return err
			}
		}
	case mapForm:
		for entry := v.MapRange(); entry.Next(); {
			if err := w.walk(entry.Key(), s.key, steps); err != nil {
				return err
			}
			if err := w.walk(entry.Value(), s.elem, steps); err != nil {
				return err
			}
		}
	case structForm:
		for _, f := range s.fields {
			if err := w.walk(v.FieldByIndex(f.index), f.shape, steps); err != nil {
				return err
			}
		}
	}
	return nil
}
