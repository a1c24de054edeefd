package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
)

type (
	octet   uint8
	celsius float32
	// Stamped has the marshalling methods of time.Time, which know nothing of its other field.
	Stamped struct {
		time.Time
		Label string
	}
	// Rounded has methods of its own, which keep only even numbers.
	Rounded struct{ N int8 }
)

func (r Rounded) MarshalBinary() ([]byte, error)  { return []byte{byte(r.N &^ 1)}, nil }
func (r *Rounded) UnmarshalBinary(b []byte) error { r.N = int8(b[0]); return nil }

var (
	keyTypes = typesOf(false, 0, int8(0), int16(0), int32(0), int64(0), uint(0), uint8(0), uint16(0), uint32(0), uint64(0),
		uintptr(0), "", octet(0), time.Second, [2]octet{}, netip.Addr{})
	leafTypes = append(typesOf(float32(0), 0.0, celsius(0), complex64(0), 0i, time.Time{}, Stamped{}, Rounded{}, big.Float{}, Base{}, &structpb.Value{}),
		append(keyTypes, reflect.TypeFor[error](), reflect.TypeFor[any]())...)
)

func typesOf(values ...any) (types []reflect.Type) {
	for _, v := range values {
		types = append(types, reflect.TypeOf(v))
	}
	return types
}

// generator makes types and values. It knows which of its values can't arrive equal.
type generator struct {
	*rand.Rand
	fields int      // made so far, so that each has a name of its own
	lost   []string // for each part that can't travel, a word that the error may have
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) typ(depth int) reflect.Type {
	if depth == 0 {
		return pick(g, leafTypes...)
	}
	switch elem := g.typ(g.IntN(depth)); g.IntN(7) {
	case 0:
		return reflect.SliceOf(elem)
	case 1:
		return reflect.ArrayOf(pick(g, 0, 1, 3, minPacked), elem)
	case 2:
		return reflect.MapOf(pick(g, keyTypes...), elem)
	case 3:
		return reflect.PointerTo(elem)
	}
	fields := make([]reflect.StructField, 1+g.IntN(4))
	for i := range fields {
		g.fields++
		f := reflect.StructField{Name: fmt.Sprintf("F%dx", g.fields), Type: g.typ(g.IntN(depth))}
		f.Tag = pick[reflect.StructTag](g, "", "", `msgpack:",omitempty"`, `msgpack:",omitempty"`, `msgpack:"-"`,
			reflect.StructTag(fmt.Sprintf(`msgpack:"name%d"`, g.fields)))
		if i > 0 && g.IntN(6) == 0 && fields[0].Tag != `msgpack:"-"` {
			f.Name, f.PkgPath = strings.ToLower(f.Name), "codec"
		} else if f.Type.Kind() == reflect.Struct && f.Type.Name() == "" && f.Tag != `msgpack:"-"` {
			f.Anonymous = g.IntN(2) == 0 && f.Type.Field(0).Tag != `msgpack:"-"`
		}
		fields[i] = f
	}
	return reflect.StructOf(fields)
}

func (g *generator) bits() uint64 {
	return pick(g, 0, 1, 1<<63, 1<<31, math.MaxUint64, 0x7ff0000000000001, 0x7f800001, g.Uint64(), g.Uint64()>>g.IntN(64))
}

// fill sets sent to a random value, and want to what must arrive.
func (g *generator) fill(sent, want reflect.Value) {
	if g.IntN(5) == 0 {
		return
	}
	if leaf, arrives, ok := g.special(sent.Type()); ok {
		sent.Set(reflect.ValueOf(leaf))
		want.Set(reflect.ValueOf(arrives))
		return
	}
	switch t := sent.Type(); t.Kind() {
	case reflect.Bool:
		sent.SetBool(true)
		want.SetBool(true)
	case reflect.String:
		sent.SetString(strings.Repeat(pick(g, "a", "\xff", "é"), pick(g, 1, 31, 32, 256)))
		want.Set(sent)
	case reflect.Pointer:
		sent.Set(reflect.New(t.Elem()))
		want.Set(reflect.New(t.Elem()))
		g.fill(sent.Elem(), want.Elem())
	case reflect.Slice, reflect.Array:
		if t.Kind() == reflect.Slice {
			n := pick(g, 0, 1, 2, minPacked+g.IntN(3))
			if t.Elem().Kind() <= reflect.Complex128 && g.IntN(4) == 0 {
				n = minPackedWords
			}
			sent.Set(reflect.MakeSlice(t, n, n))
			want.Set(reflect.MakeSlice(t, n, n))
		}
		for i := range sent.Len() {
			g.fill(sent.Index(i), want.Index(i))
		}
	case reflect.Map:
		g.fillMap(sent, want)
	case reflect.Struct:
		g.fillStruct(sent, want)
	default: // a number, with any bits
		copy(bytesOf(sent), binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, g.bits()), g.bits()))
		want.Set(sent)
	}
}

func (g *generator) fillMap(sent, want reflect.Value) {
	t := sent.Type()
	sent.Set(reflect.MakeMap(t))
	want.Set(reflect.MakeMap(t))
	for range g.IntN(4) {
		key := reflect.New(t.Key()).Elem()
		g.fill(key, reflect.New(t.Key()).Elem())
		if !sent.MapIndex(key).IsValid() {
			elem, arrives := reflect.New(t.Elem()).Elem(), reflect.New(t.Elem()).Elem()
			g.fill(elem, arrives)
			sent.SetMapIndex(key, elem)
			want.SetMapIndex(key, arrives)
		}
	}
}

func (g *generator) fillStruct(sent, want reflect.Value) {
	for f := range sent.Type().Fields() {
		field := expose(sent.FieldByIndex(f.Index))
		left := f.Tag == `msgpack:"-"`
		if f.IsExported() && !left {
			g.fill(field, want.FieldByIndex(f.Index))
			continue
		}
		if left || g.IntN(4) == 0 {
			(&generator{Rand: g.Rand}).fill(field, reflect.New(f.Type).Elem())
		}
		if !left && !identical(field, reflect.New(f.Type).Elem()) {
			g.lost = append(g.lost, f.Name)
		}
	}
}

// special makes the values that aren't built from their fields.
func (g *generator) special(t reflect.Type) (sent, arrives any, ok bool) {
	switch t {
	case reflect.TypeFor[time.Time]():
		when := time.Unix(int64(g.bits()), g.Int64N(1e9))
		return when.In(time.FixedZone("far", 3600)), when, true
	case reflect.TypeFor[netip.Addr]():
		sent = netip.MustParseAddr(pick(g, "192.0.2.1", "::ffff:192.0.2.1", "fe80::1%eth0"))
	case reflect.TypeFor[big.Float]():
		sent = *new(big.Float).SetPrec(1+g.UintN(300)).Quo(big.NewFloat(g.NormFloat64()), big.NewFloat(3))
	case reflect.TypeFor[*structpb.Value]():
		sent = pick(g, structpb.NewNumberValue(g.Float64()), structpb.NewStringValue(""), &structpb.Value{})
	case reflect.TypeFor[Rounded]():
		r := Rounded{int8(g.IntN(8)/7 + 2*g.IntN(60))}
		if r.N%2 == 1 {
			g.lost = append(g.lost, "field N")
		}
		sent = r
	case reflect.TypeFor[error]():
		return fmt.Errorf("wrapped: %w", errShort), errors.New("wrapped: " + errShort.Error()), true
	case reflect.TypeFor[any]():
		pair := pick(g, [2]any{7, int8(7)}, [2]any{celsius(1), float32(1)}, [2]any{2i, 2i}, [2]any{"", ""},
			[2]any{[]string(nil), []any(nil)}, [2]any{[]string{}, []any{}}, [2]any{[]byte(nil), []byte(nil)},
			[2]any{map[string]int(nil), map[string]any(nil)}, [2]any{&Base{ID: 1}, map[string]any{"ID": uint16(1)}})
		return pair[0], pair[1], true
	default:
		return nil, nil, false
	}
	return sent, sent, true
}

// identical is reflect.DeepEqual on the bits of numbers. It shares nothing with compare, which is under test.
func identical(a, b reflect.Value) bool {
	if a.Type() != b.Type() {
		return false
	}
	a, b = addressable(a), addressable(b)
	switch x := a.Addr().Interface().(type) {
	case *big.Float:
		y := at[big.Float](b)
		return x.Prec() == y.Prec() && x.Cmp(y) == 0
	case *structpb.Value:
		return proto.Equal(x, at[structpb.Value](b))
	case *netip.Addr, *time.Time:
		return a.Equal(b)
	}
	switch a.Kind() {
	case reflect.Pointer, reflect.Interface:
		return a.IsNil() == b.IsNil() && (a.IsNil() || identical(a.Elem(), b.Elem()))
	case reflect.Slice, reflect.Array:
		same := a.Len() == b.Len() && (a.Kind() == reflect.Array || a.IsNil() == b.IsNil())
		for i := 0; same && i < a.Len(); i++ {
			same = identical(a.Index(i), b.Index(i))
		}
		return same
	case reflect.Map:
		same := a.Len() == b.Len() && a.IsNil() == b.IsNil()
		for key, elem := range a.Seq2() {
			same = same && b.MapIndex(key).IsValid() && identical(elem, b.MapIndex(key))
		}
		return same
	case reflect.Struct:
		for i := range a.NumField() {
			if !identical(expose(a.Field(i)), expose(b.Field(i))) {
				return false
			}
		}
		return true
	case reflect.String:
		return a.String() == b.String()
	}
	return string(bytesOf(a)) == string(bytesOf(b))
}

// bytesOf returns the memory of an addressable number.
func bytesOf(v reflect.Value) []byte {
	return memoryOf(reflect.SliceAt(v.Type(), v.Addr().UnsafePointer(), 1))
}

func TestGeneratedValuesArriveEqualOrAreRefusedByName(t *testing.T) {
	arrived, refusals := 0, 0
	for seed := range uint64(1500) {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 0))}
		typ := g.typ(1 + g.IntN(4))
		p, err := planOf(typ)
		if err != nil {
			t.Fatalf("seed %d: %v: %v", seed, typ, err)
		}
		for range 4 {
			g.lost = nil
			sent, want, got := reflect.New(typ).Elem(), reflect.New(typ).Elem(), reflect.New(typ).Elem()
			g.fill(sent, want)
			data, err := encode(nil, sent, p, maxBytes)
			if g.lost != nil {
				refusals++
				if err == nil || !slices.ContainsFunc(g.lost, func(name string) bool { return strings.Contains(err.Error(), name) }) {
					t.Fatalf("seed %d: %v loses %v, and the error is %v", seed, typ, g.lost, err)
				}
				continue
			}
			if err == nil {
				err = decode(data, got, p, 0, Options{Adopt: seed%2 == 0, Lenient: seed%3 == 0})
			}
			if err != nil || !identical(got, want) {
				t.Fatalf("seed %d: %v: %v\n got %+.500v\nwant %+.500v", seed, typ, err, fmt.Sprint(got), fmt.Sprint(want))
			}
			arrived++
			checkLimits(t, seed, sent, p, data)
		}
	}
	if arrived < 4000 || refusals < 100 {
		t.Errorf("%d values arrived and %d were refused, so the generator is lopsided", arrived, refusals)
	}
}

// checkLimits checks that an encoding fits a limit of its own length, never
// passes a lower one, and is refused when it is cut short.
func checkLimits(t *testing.T, seed uint64, sent reflect.Value, p *plan, data []byte) {
	if _, err := encode(nil, sent, p, len(data)); err != nil {
		t.Fatalf("seed %d: within its own length: %v", seed, err)
	}
	if shorter, err := encode(nil, sent, p, len(data)-1); !errors.Is(err, errTooLong) && (err != nil || len(shorter) >= len(data)) {
		t.Fatalf("seed %d: within %d bytes it took %d: %v", seed, len(data)-1, len(shorter), err)
	}
	if decode(data[:int(seed)%len(data)], reflect.New(p.typ).Elem(), p, 0, Options{}) == nil {
		t.Fatalf("seed %d: a part of the encoding was taken for the whole", seed)
	}
}
