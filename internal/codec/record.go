package codec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/vmihailenco/tagparser/v2"
)

// record lists a struct's fields as the library does, with embedded structs inlined.
type record struct {
	fields  []field
	byName  map[string]int // into fields; inlined, for the name of such a struct
	asArray bool           // the fields travel in order, without names
}

const inlined = -1

type field struct {
	name     string
	index    []int
	shape    *shape
	optional bool
}

func (b builder) buildRecord(s *shape) error {
	r, err := b.listFields(s.typ)
	s.record = r
	s.fixed = err == nil && !slices.ContainsFunc(r.fields, func(f field) bool { return !f.shape.fixed })
	return err
}

func (b builder) listFields(t reflect.Type) (record, error) {
	r := record{byName: map[string]int{}}
	var allOptional, hidden bool
	for f := range t.Fields() {
		tag := tagparser.Parse(f.Tag.Get("msgpack"))
		switch {
		case tag.Name == "-" || f.Name == "_":
		case f.Name == "_msgpack":
			r.asArray = tag.HasOption("as_array") || tag.HasOption("asArray")
			allOptional = tag.HasOption("omitempty")
		case !f.IsExported() && !f.Anonymous:
			hidden = true
		default:
			if err := b.addField(&r, f, tag, allOptional); err != nil {
				return r, fmt.Errorf("field %s: %w", f.Name, err)
			}
		}
	}
	if hidden && len(r.fields) == 0 {
		return r, fmt.Errorf("%v has no exported field, so it would arrive empty; export one, or leave it out with the tag `msgpack:\"-\"`", t)
	}
	return r, nil
}

func (b builder) addField(r *record, f reflect.StructField, tag *tagparser.Tag, optional bool) error {
	if tag.HasOption("intern") {
		return errors.New("the intern option is not supported")
	}
	s, err := b.build(f.Type)
	if err != nil {
		return err
	}
	name := tag.Name
	if name == "" {
		name = f.Name
	}
	if f.Anonymous {
		if !f.IsExported() && s.form != structForm {
			return errors.New("a receiver can't set it; export it, or leave it out with the tag `msgpack:\"-\"`")
		}
		if !tag.HasOption("noinline") {
			if done, err := b.inline(r, f, s, tag.HasOption("inline")); err != nil {
				return err
			} else if done {
				return r.claim(name, inlined)
			}
		}
	}
	if alias, ok := tag.Options["alias"]; ok {
		if err := r.claim(alias, len(r.fields)); err != nil {
			return err
		}
	}
	return r.add(field{name, f.Index, s, optional || tag.HasOption("omitempty")})
}

// inline adds an embedded struct's fields, if the library would.
func (b builder) inline(r *record, f reflect.StructField, s *shape, forced bool) (done bool, err error) {
	if s.form == pointerForm {
		// Decoding an inlined one starts a goroutine that never ends, and turns nil into a zero struct.
		if target, _ := formOf(f.Type.Elem()); target == structForm {
			return false, errors.New("an embedded pointer needs the tag `msgpack:\",noinline\"`")
		}
	}
	if s.form != structForm {
		if forced {
			return false, errors.New("only a plain struct can be inlined")
		}
		return false, nil
	}
	// s.record is still empty if the embedded struct leads back to this one.
	inner, err := b.listFields(f.Type)
	if err != nil {
		return false, err
	}
	shadowed := func(f field) bool { _, taken := r.byName[f.name]; return taken }
	if !forced && slices.ContainsFunc(inner.fields, shadowed) {
		return false, nil
	}
	for _, promoted := range slices.DeleteFunc(inner.fields, shadowed) {
		promoted.index = slices.Concat(f.Index, promoted.index)
		if err := r.add(promoted); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (r *record) add(f field) error {
	r.fields = append(r.fields, f)
	return r.claim(f.name, len(r.fields)-1)
}

// claim refuses a second use of a name, for which the library would print a warning and lose a field.
func (r *record) claim(name string, position int) error {
	if _, taken := r.byName[name]; taken {
		return fmt.Errorf("two fields travel as %q; rename one, or give an embedded struct the tag `msgpack:\",noinline\"`", name)
	}
	r.byName[name] = position
	return nil
}
