package codec

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/vmihailenco/tagparser/v2"
)

// record lists a struct's fields, with those of embedded structs inlined.
type record struct {
	fields  []field
	byName  map[string]int // into fields
	hidden  []hiddenField
	asArray bool // the fields travel in order, without names
	partial bool // a tag leaves some field out
}

// field is one that travels.
type field struct {
	name     string // in the encoding
	goName   string // in errors
	index    []int
	plan     *plan
	optional bool
	private  bool // it is embedded and unexported, so reflect won't hand it out
}

// hiddenField is one that can't travel, and so must be zero.
type hiddenField struct {
	goName string
	index  []int
	why    error
}

var (
	errUnexported = errors.New("it is unexported and not zero, so it would be lost; export it, or " + leaveOut)
	errShadowed   = errors.New("it is shadowed and not zero, so it would be lost; rename it, or " + leaveOut)
)

// in returns the field of the addressable struct v.
func (f *field) in(v reflect.Value) reflect.Value {
	v = v.FieldByIndex(f.index)
	if f.private {
		return expose(v)
	}
	return v
}

func (c compiler) compileRecord(p *plan) (err error) {
	p.record, err = c.listFields(p.typ)
	if err == nil && len(p.hidden) > 0 && len(p.fields) == 0 {
		return inField(p.hidden[0].goName, fmt.Errorf("%v has no exported field, so it would arrive empty; export this one, or %s", p.typ, leaveOut))
	}
	return err
}

func tagOf(f reflect.StructField) *tagparser.Tag { return tagparser.Parse(f.Tag.Get("msgpack")) }

// nameOf returns the name under which f travels, unless it is inlined.
func nameOf(f reflect.StructField) string {
	if name := tagOf(f).Name; name != "" {
		return name
	}
	return f.Name
}

func (c compiler) listFields(t reflect.Type) (record, error) {
	r := record{byName: map[string]int{}}
	allOptional := false
	for f := range t.Fields() {
		var err error
		switch tag := tagOf(f); {
		case tag.Name == "-":
			r.partial = true
		case f.Name == "_":
		case f.Name == "_msgpack":
			r.asArray = tag.HasOption("as_array") || tag.HasOption("asArray")
			allOptional = tag.HasOption("omitempty")
		case !f.IsExported() && (!f.Anonymous || !hasExportedPart(f.Type)):
			r.hidden = append(r.hidden, hiddenField{f.Name, f.Index, errUnexported})
		default:
			err = c.addField(&r, t, f, allOptional)
		}
		if err != nil {
			return r, inField(f.Name, err)
		}
	}
	return r, nil
}

// hasExportedPart reports whether embedding t can give a struct exported fields or marshalling methods.
func hasExportedPart(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.Kind() == reflect.Struct || hasMethods(t)
}

func (c compiler) addField(r *record, owner reflect.Type, f reflect.StructField, optional bool) error {
	tag := tagOf(f)
	if tag.HasOption("intern") {
		return errors.New("the intern option is not supported")
	}
	if f.Anonymous && !tag.HasOption("noinline") {
		done, err := c.inline(r, owner, f, tag.HasOption("inline"))
		if done || err != nil {
			return err
		}
	}
	p, err := c.compile(f.Type)
	if err != nil {
		return err
	}
	if alias, ok := tag.Options["alias"]; ok {
		if err := r.claim(alias); err != nil {
			return err
		}
	}
	return r.add(field{nameOf(f), f.Name, f.Index, p, optional || tag.HasOption("omitempty"), !f.IsExported()})
}

// inline adds the fields of an embedded struct. It declines, unless forced, if
// one of their names is taken, and the struct then travels as a field of its
// own. So does an embedded pointer, since its fields couldn't say that it is nil.
func (c compiler) inline(r *record, owner reflect.Type, f reflect.StructField, forced bool) (done bool, err error) {
	if form, _ := formOf(f.Type); form != structForm {
		if forced {
			return false, errors.New("only a plain struct can be inlined")
		}
		return false, nil
	}
	inner, err := c.listFields(f.Type)
	if err != nil {
		return false, err
	}
	shadowed := func(promoted field) bool {
		_, taken := r.byName[promoted.name]
		for sibling := range owner.Fields() {
			taken = taken || sibling.IsExported() && sibling.Name != f.Name && nameOf(sibling) == promoted.name
		}
		return taken
	}
	if !forced && slices.ContainsFunc(inner.fields, shadowed) {
		return false, nil
	}
	r.partial = r.partial || inner.partial
	for _, h := range inner.hidden {
		r.hidden = append(r.hidden, hiddenField{f.Name + "." + h.goName, slices.Concat(f.Index, h.index), h.why})
	}
	for _, promoted := range inner.fields {
		promoted.index = slices.Concat(f.Index, promoted.index)
		if shadowed(promoted) {
			r.hidden = append(r.hidden, hiddenField{f.Name + "." + promoted.goName, promoted.index, errShadowed})
		} else if err := r.add(promoted); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (r *record) add(f field) error {
	err := r.claim(f.name)
	r.fields = append(r.fields, f)
	return err
}

// claim gives a name to the field that will be added next.
func (r *record) claim(name string) error {
	if _, taken := r.byName[name]; taken {
		return fmt.Errorf("two fields travel as %q; rename one, or give an embedded struct the tag `msgpack:\",noinline\"`", name)
	}
	r.byName[name] = len(r.fields)
	return nil
}

// isZero reports whether v is what a receiver has in a field that never came.
// reflect's IsZero isn't enough, since it takes -0.0 for zero.
func isZero(v reflect.Value) bool { return v.IsZero() && !hasSignBit(v) }

func hasSignBit(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Float32, reflect.Float64:
		return math.Signbit(v.Float())
	case reflect.Complex64, reflect.Complex128:
		return math.Signbit(real(v.Complex())) || math.Signbit(imag(v.Complex()))
	case reflect.Array:
		if v.Type().Elem().Kind() < reflect.Float32 { // bools and integers
			return false
		}
		for i := range v.Len() {
			if hasSignBit(v.Index(i)) {
				return true
			}
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if hasSignBit(v.Field(i)) {
				return true
			}
		}
	}
	return false
}
