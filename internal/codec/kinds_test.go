package codec

import (
	"container/list"
	"errors"
	"log/slog"
	"math"
	"math/big"
	"net"
	"net/netip"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/troupe/troupe/faults"
)

// converts checks what v is when it is received as an R.
func converts[R, T any](t *testing.T, v T, want R) {
	t.Helper()
	got, err := Unmarshal[R](encoded(t, v))
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%#v came as %#v, %v; want %#v", v, got, err, want)
	}
}

// queue has cyclic state, and marshals itself through the library.
type queue struct {
	items list.List
	reads int `msgpack:"-"`
}

func (q *queue) EncodeMsgpack(e *msgpack.Encoder) error {
	e.UseCompactFloats(true) // which must not reach the fields that follow
	var items []any
	for item := q.items.Front(); item != nil; item = item.Next() {
		items = append(items, item.Value)
	}
	return e.Encode(append(items, len(items)))
}

func (q *queue) DecodeMsgpack(d *msgpack.Decoder) error {
	items, err := d.DecodeSlice()
	for _, item := range items[:len(items)-1] {
		q.items.PushBack(item)
	}
	return err
}

// registered is an extension of the program's.
type registered struct{ text string }

func (r *registered) MarshalMsgpack() ([]byte, error) { return []byte(r.text), nil }
func (r *registered) UnmarshalMsgpack(b []byte) error { r.text = string(b); return nil }

func init() { msgpack.RegisterExt(9, (*registered)(nil)) }

// account is equal to another with its ID, which is all that it marshals.
type account struct {
	ID, Owner string
	cache     int
}

func (a account) Equal(b account) bool          { return a.ID == b.ID }
func (a account) MarshalText() ([]byte, error)  { return []byte(a.ID), nil }
func (a *account) UnmarshalText(b []byte) error { a.ID = string(b); return nil }

// twice writes two values.
type twice struct{}

func (twice) EncodeMsgpack(e *msgpack.Encoder) error  { return e.EncodeMulti(1, 2) }
func (*twice) DecodeMsgpack(d *msgpack.Decoder) error { return d.DecodeMulti(new(int), new(int)) }

// level calls a value zero that isn't.
type level int

func (l level) IsZero() bool { return l <= 0 }

func TestTypesWithMethodsThatKeepTheirValue(t *testing.T) {
	address, _ := url.Parse("https://user:word@example.com/a%2Fb?q=1#top")
	roundTrip(t, address)
	roundTrip(t, regexp.MustCompile(`^(a|b)+\d*$`))
	roundTrip(t, []slog.Level{slog.LevelWarn + 1})
	roundTrip(t, netip.MustParsePrefix("10.0.0.0/8"))
	roundTrip(t, []net.IP{nil, {}})
	roundTrip(t, []*netip.Addr{nil, {}})
	roundTrip(t, []*big.Rat{big.NewRat(1, 3)})
	roundTrip(t, []any{&registered{"a"}})
	roundTrip(t, struct{ Raw, None msgpack.RawMessage }{Raw: []byte{0x91, 1}})
	converts(t, net.IP{192, 0, 2, 7}, net.ParseIP("192.0.2.7"))
	converts(t, account{ID: "a", cache: 1}, account{ID: "a"})
	encoded(t, []*big.Int{new(big.Int), big.NewInt(0).Sub(big.NewInt(1), big.NewInt(1))})
	encoded(t, []*big.Rat{new(big.Rat), new(big.Rat).SetInt64(2)})

	type line struct {
		Queue *queue
		After float64
	}
	sent := line{&queue{reads: 1}, 2}
	for i := range 50 {
		sent.Queue.items.PushBack([]any{i * 10, []string{"a"}}[i%2])
	}
	got, err := Unmarshal[line](encoded(t, sent))
	if err != nil || got.Queue.items.Len() != 50 || got.After != 2 {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestTypesWithMethodsThatDoNot(t *testing.T) {
	longest := regexp.MustCompile("a|ab")
	longest.Longest()
	refused(t, longest, "longest")
	refused(t, account{ID: "a", Owner: "b"}, "field Owner")
	refused(t, struct{ Pair twice }{}, "field Pair")
	refused(t, struct{ Text panicky }{}, "field Text: panic")
	refused(t, struct{ Cause error }{&net.OpError{}}, "field Cause: panic")
	refused(t, map[string]any{"a": netip.MustParseAddr("::1")}, "would arrive as bytes")
}

func TestEmbeddedAndShadowedFields(t *testing.T) {
	type Self struct{ *Self }
	type inner struct{ A int }
	type guarded struct {
		sync.Mutex
		N int
	}
	type forced struct {
		ID   int
		Base `msgpack:",inline"`
	}
	roundTrip(t, Self{&Self{}})
	roundTrip(t, []struct{ *inner }{{}, {&inner{1}}})
	roundTrip(t, struct {
		Base
		ID int
	}{Base{ID: 1}, 2})
	roundTrip(t, forced{1, Base{Note: "a"}})
	refused(t, forced{1, Base{ID: 2}}, "field Base.ID: it is shadowed")
	converts(t, struct{ inner }{inner{1}}, struct{ A int }{1})
	converts(t, struct{ Old int }{1}, struct {
		New int `msgpack:",alias:Old"`
	}{1})
	locked := &guarded{N: 1}
	roundTrip(t, locked)
	locked.Lock()
	defer locked.Unlock()
	refused(t, locked, "field Mutex.")
}

func TestOnlyTheZeroValueIsOmitted(t *testing.T) {
	type sparse struct {
		Level level     `msgpack:",omitempty"`
		When  time.Time `msgpack:",omitempty"`
	}
	roundTrip(t, sparse{Level: -1})
	converts(t, sparse{}, map[string]int{})
	refused(t, struct{ A, b float64 }{b: math.Copysign(0, -1)}, "field b")
}

func TestMapKeys(t *testing.T) {
	type key struct {
		A int
		B int `msgpack:"-"`
	}
	type name string
	refused(t, map[key]int{{1, 1}: 1, {1, 2}: 2}, "two keys")
	refused[any](t, map[any]int{"a": 1, name("a"): 2}, "two keys")
	refused(t, map[any]int{[1]int{}: 1}, "no map can hold")
	converts(t, map[key]int{{1, 1}: 1, {2, 1}: 2}, map[key]int{{A: 1}: 1, {A: 2}: 2})
	got, err := Unmarshal[map[float64]int](encoded(t, map[float64]int{math.NaN(): 1, -math.NaN(): 2}))
	if err != nil || len(got) != 2 {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestPackedListsFitWhatOtherListsFit(t *testing.T) {
	sent := slices.Repeat([]int16{-300}, minPacked)
	converts(t, sent, slices.Repeat([]int{-300}, minPacked))
	converts(t, sent, slices.Repeat([]*int32{new(int32(-300))}, minPacked))
	converts[any](t, sent, slices.Repeat([]any{int16(-300)}, minPacked))
	converts(t, sent, [minPacked]int16(sent))
	converts(t, slices.Repeat([]float32{0.5}, minPacked), slices.Repeat([]float64{0.5}, minPacked))
	converts(t, slices.Repeat([]complex64{1i}, minPacked), slices.Repeat([]complex128{1i}, minPacked))
	mismatch[[]int8](t, encoded(t, sent), "-300 doesn't fit int8")
	mismatch[[]uint16](t, encoded(t, sent), "-300 doesn't fit uint16")
	mismatch[[minPacked + 1]int16](t, encoded(t, sent), "list of 16")
	mismatch[[]float32](t, encoded(t, make([]float64, minPacked)), "float64")
	mismatch[complex64](t, encoded(t, 1i), "complex128")

	// A type's own methods get what the library can read.
	whole := map[string]*[]int16{"a": &sent, "b": new([]int16)}
	raw, err := Unmarshal[msgpack.RawMessage](encoded(t, whole))
	var got map[string][]int16
	err = errors.Join(err, msgpack.Unmarshal(raw, &got))
	if err != nil || !reflect.DeepEqual(got, map[string][]int16{"a": sent, "b": nil}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestSmallIntegersFitALimitThatTheirMemoryDoesNot(t *testing.T) {
	if _, err := MarshalWithin(make([]int, minPackedWords), 2*minPackedWords); err != nil {
		t.Error(err)
	}
	_, err := MarshalWithin(make([]struct{}, math.MaxInt), 1<<20)
	wantError(t, err, faults.ErrArgument, "max_value")
}

func TestAdoptKeepsOnlyMemoryThatItMostlyUses(t *testing.T) {
	type frame struct {
		Name         string
		Large, Small []float64
	}
	sent := frame{"abc", slices.Repeat([]float64{1}, 1<<15), slices.Repeat([]float64{1}, 1<<10)}
	data := encoded(t, sent)
	got, err := Decode[frame](data, Options{Adopt: true})
	if err != nil || !reflect.DeepEqual(got, sent) || cap(got.Large) != len(got.Large) {
		t.Fatal("the value has changed, or appending to it would overwrite other data:", err)
	}
	clear(data)
	if got.Large[0] != 0 || got.Small[0] != 1 {
		t.Errorf("after clearing the data, the slices start with %v and %v", got.Large[0], got.Small[0])
	}
	misaligned := append([]byte{0}, encoded(t, sent)...)[1:]
	if got, err := Decode[frame](misaligned, Options{Adopt: true}); err != nil || !isAligned(memoryOf(reflect.ValueOf(got.Large))) {
		t.Error("the numbers are misaligned:", err)
	}
}

func TestTheSenderRefusesWhatWouldTakeTooMuchMemory(t *testing.T) {
	type sparse struct {
		Cache [1 << 16]byte `msgpack:"-"`
	}
	refused(t, make([]sparse, 100), "memory")
}

// envelope passes for the message in it.
type envelope struct {
	Message *structpb.Value
	Sender  string
}

func (e *envelope) ProtoReflect() protoreflect.Message { return e.Message.ProtoReflect() }

func TestAWrapperOfAMessageKeepsItsOtherFields(t *testing.T) {
	got, err := Unmarshal[*envelope](encoded(t, &envelope{structpb.NewBoolValue(true), "a"}))
	if err != nil || !got.Message.GetBoolValue() || got.Sender != "a" {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestUnfitMessagesAreRefused(t *testing.T) {
	ring := &structpb.ListValue{}
	ring.Values = append(ring.Values, structpb.NewListValue(ring))
	refused(t, ring, "cyclic")
	refused(t, struct{ Name *structpb.Value }{structpb.NewStringValue("\xff")}, "field Name")
	refused(t, dynamicpb.NewMessage(ring.ProtoReflect().Descriptor()), "generated type")
}

func fingerprint[T any](t *testing.T) uint32 {
	t.Helper()
	sum, err := Fingerprint[T]()
	if err != nil {
		t.Fatal(err)
	}
	return sum
}

func TestFingerprintsTellStructuresApart(t *testing.T) {
	type ab struct{ A, B int }
	type ba struct{ B, A int }
	type chain struct{ Next *chain }
	if fingerprint[ab](t) != fingerprint[ba](t) || fingerprint[chain](t) != fingerprint[node](t) {
		t.Error("the name of a type or the order of its fields counts")
	}
	distinct := []uint32{
		fingerprint[int](t), fingerprint[int64](t), fingerprint[[]int](t), fingerprint[[]int32](t), fingerprint[[1]int](t),
		fingerprint[[2]int](t), fingerprint[ab](t), fingerprint[struct{ A, C int }](t), fingerprint[map[int]uint](t),
		fingerprint[map[uint]int](t), fingerprint[big.Int](t), fingerprint[big.Rat](t), fingerprint[*structpb.Value](t),
		fingerprint[*structpb.Struct](t), fingerprint[node](t), fingerprint[tree](t),
	}
	slices.Sort(distinct)
	if len(slices.Compact(slices.Clone(distinct))) != len(distinct) {
		t.Errorf("some of %x are the same", distinct)
	}
}
