package codec

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand"
	"net"
	"net/netip"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/quick"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/troupe/troupe/faults"
)

// The library starts goroutines for some types, which must not reach it.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type Base struct {
	ID   uint16
	Note string `msgpack:"note,omitempty"`
}

type plain struct {
	Base
	Small  int8
	Big    uint64
	Ratio  float32
	Flag   bool
	Blob   []byte
	Digest [4]byte
	Pair   [2]int32
	Counts map[int16][]string
	Other  *Base
}

type tree struct {
	Plain    *plain          `msgpack:",omitempty"`
	Children []tree          `msgpack:",omitempty"`
	Extra    any             `msgpack:",omitempty"`
	Keyed    map[any]int8    `msgpack:",omitempty"`
	When     *time.Time      `msgpack:",omitempty"`
	Addr     *netip.Addr     `msgpack:",omitempty"`
	Labels   map[string]any  `msgpack:",omitempty"`
	Samples  []complex64     `msgpack:",omitempty"`
	Twice    **[]float64     `msgpack:",omitempty"`
	Message  *structpb.Value `msgpack:",omitempty"`
}

// Branch and Leaf embed in a circle.
type Branch struct{ Leaves []Leaf }

type Leaf struct {
	Branch
	N int
}

type node struct{ Next *node }

type panicky struct{}

func (panicky) MarshalText() ([]byte, error) { panic("no") }
func (*panicky) UnmarshalText([]byte) error  { panic("no") }

type oneWay int

func (oneWay) MarshalText() ([]byte, error) { return []byte("x"), nil }

func encoded[T any](t testing.TB, v T) []byte {
	t.Helper()
	data, err := Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func roundTrip[T any](t *testing.T, v T) {
	t.Helper()
	data := encoded(t, v)
	got, err := Unmarshal[T](data)
	clear(data)
	if err != nil || !reflect.DeepEqual(got, v) {
		t.Errorf("%#v came back as %#v, %v", v, got, err)
	}
}

func wantError(t *testing.T, err, class error, text string) {
	t.Helper()
	if !errors.Is(err, class) || !strings.Contains(err.Error(), text) || len(err.Error()) > 400 {
		t.Errorf("got %v, want %v with %q", err, class, text)
	}
}

func refused[T any](t *testing.T, v T, text string) {
	t.Helper()
	_, err := Marshal(v)
	wantError(t, err, faults.ErrArgument, text)
}

func mismatch[T any](t *testing.T, data []byte, text string) {
	t.Helper()
	_, err := Unmarshal[T](data)
	wantError(t, err, faults.ErrMismatch, text)
}

func TestRoundTrip(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	for range 200 {
		v, _ := quick.Value(reflect.TypeFor[plain](), random)
		roundTrip(t, v.Interface().(plain))
	}
	roundTrip(t, []int{0, -1, -33, -129, 128, 1 << 16, math.MinInt64, math.MaxInt64})
	roundTrip(t, struct{}{})
	roundTrip(t, map[string]struct{}{"a": {}})
	roundTrip(t, []int(nil))
	roundTrip(t, (*plain)(nil))
	roundTrip[any](t, nil)
	roundTrip(t, errors.New("text"))
	roundTrip(t, strings.Repeat("x", 70000))
	roundTrip(t, make([]bool, 70000))
	roundTrip(t, []time.Time{{}, time.Unix(1<<35, 5), time.Unix(7, 0)})
	roundTrip(t, []netip.Addr{{}, netip.MustParseAddr("192.0.2.7")})
	roundTrip(t, []net.IP{nil, net.ParseIP("2001:db8::7")})
	roundTrip(t, *big.NewInt(-7))
	roundTrip(t, Branch{[]Leaf{{Branch{[]Leaf{}}, 2}}})
	roundTrip(t, tree{Children: []tree{{Extra: map[string]any{"a": []any{1.5, "b"}}}}})
	roundTrip(t, struct {
		ID int
		Base
	}{1, Base{ID: 2}})
	roundTrip(t, struct {
		*Base `msgpack:",noinline"`
		Done  chan int `msgpack:"-"`
	}{Base: &Base{ID: 2}})
	roundTrip(t, struct {
		_msgpack struct{} `msgpack:",as_array"`
		A, B     int
	}{_msgpack: struct{}{}, A: 1, B: 2})
}

func TestIntegersMustBeInRange(t *testing.T) {
	mismatch[int8](t, encoded(t, 300), "300 doesn't fit int8")
	mismatch[int8](t, encoded(t, -129), "-129")
	mismatch[uint](t, encoded(t, -1), "-1 doesn't fit uint")
	mismatch[int64](t, encoded(t, uint64(1<<63)), "int64")
	mismatch[[]*int16](t, encoded(t, []int{1, 1 << 15}), "32768")
	mismatch[map[uint8]int](t, encoded(t, map[int]int{256: 1}), "256")
	mismatch[map[string][]Base](t, encoded(t, map[string][]struct{ ID int }{"a": {{-5}}}), "field ID: the integer -5")
	if got, err := Unmarshal[[]uint8](encoded(t, []byte{255})); err != nil || got[0] != 255 {
		t.Errorf("got %v, %v", got, err)
	}
	if got, err := Unmarshal[uint8](encoded(t, int64(255))); err != nil || got != 255 {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAnotherTypeIsAMismatch(t *testing.T) {
	mismatch[int](t, encoded(t, "7"), "a string")
	mismatch[int](t, encoded[any](t, nil), "nil")
	mismatch[float64](t, encoded(t, 7), "integer")
	mismatch[float32](t, encoded(t, 0.1), "float64")
	mismatch[string](t, encoded(t, []byte("a")), "1 bytes")
	mismatch[[3]int](t, encoded(t, []int{1, 2}), "list of 2")
	mismatch[Base](t, encoded(t, []int{}), "list of 0")
	mismatch[Base](t, encoded(t, struct{ Name string }{}), `no field "Name"`)
	mismatch[Base](t, encoded(t, struct{}{}), "ID of codec.Base is missing")
	mismatch[fmt.Stringer](t, encoded(t, 1), "fmt.Stringer")
}

func TestLenientFields(t *testing.T) {
	type oldRow struct {
		_msgpack struct{} `msgpack:",as_array"` //nolint:unused // the tag is its use
		A        int
	}
	type newRow struct {
		_msgpack struct{} `msgpack:",as_array"` //nolint:unused // the tag is its use
		A, B     int
	}
	type before struct {
		Text, Gone string
		Rows       []oldRow
	}
	type after struct {
		First any
		Text  string
		Rows  []newRow
		Last  map[int][]float64
	}
	lenient := Options{Lenient: true}
	data := encoded(t, after{[]any{1i, structpb.NewBoolValue(true)}, "x", []newRow{{A: 1, B: 2}}, map[int][]float64{1: make([]float64, 99)}})
	older, err := Decode[before](data, lenient)
	if want := (before{Text: "x", Rows: []oldRow{{A: 1}}}); err != nil || !reflect.DeepEqual(older, want) {
		t.Errorf("got %+v, %v", older, err)
	}
	mismatch[before](t, data, `no field "First"`)
	_, err = Decode[before](data[:len(data)-1], lenient)
	wantError(t, err, faults.ErrMismatch, "ends early")

	newer, err := Decode[after](encoded(t, before{"x", "y", []oldRow{{A: 1}}}), lenient)
	if want := (after{Text: "x", Rows: []newRow{{A: 1}}}); err != nil || !reflect.DeepEqual(newer, want) {
		t.Errorf("got %+v, %v", newer, err)
	}
	_, err = Decode[before](encoded(t, struct{ Text int }{}), lenient)
	wantError(t, err, faults.ErrMismatch, "field Text")
}

func TestMalformedData(t *testing.T) {
	whole := encoded(t, plain{Blob: []byte("abc"), Counts: map[int16][]string{1: {"x"}}})
	for n := range whole {
		mismatch[plain](t, whole[:n], "ends early")
	}
	mismatch[plain](t, append(whole, 0), "1 bytes follow")
	mismatch[any](t, []byte{0xc1}, "not MessagePack")
	mismatch[Base](t, []byte("\x82\xa2ID\x01\xa2ID\x02"), "twice")
	mismatch[map[any]int](t, []byte{0x81, 0x90, 1}, "a key holds a list")
	mismatch[map[int]int](t, []byte{0x82, 1, 1, 1, 2}, "two keys")
	mismatch[any](t, []byte("\x82\xa1a\x01\xa1a\x02"), "two keys")
	mismatch[panicky](t, encoded(t, "x"), "panic")
	mismatch[map[int]int](t, []byte("\xd7\x01\xdf\xff\xff\xff\xff\x00\x00\x00"), "extension")
}

func TestClaimsAreCheckedBeforeAllocating(t *testing.T) {
	type sparse struct {
		Text  string        `msgpack:",omitempty"`
		Cache [1 << 16]byte `msgpack:"-"`
	}
	empties := append([]byte{0xdc, 0x10, 0}, bytes.Repeat([]byte{0x80}, 0x1000)...)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, code := range []byte{0xc6, 0xc9, 0xdb, 0xdd, 0xdf} {
		mismatch[any](t, []byte{code, 0xff, 0xff, 0xff, 0xff}, "ends early")
	}
	mismatch[[]sparse](t, empties, "memory")
	mismatch[[]*sparse](t, empties, "memory") // this one uses up the budget first
	// Each of these lists claims as many elements as there are bytes left.
	mismatch[any](t, append(bytes.Repeat([]byte{0xdc, 0x10, 0}, 900), make([]byte, 0x1000)...), "ends early")
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > memoryBudget(len(empties))+2<<20 {
		t.Errorf("refusing took %d bytes", used)
	}
}

func TestDepthLimitIsTheSameBothWays(t *testing.T) {
	var chain *node
	for range MaxDepth {
		chain = &node{chain}
	}
	roundTrip(t, chain)
	refused(t, &node{chain}, "deep")
	mismatch[node](t, append([]byte("\x81\xa4Next"), encoded(t, chain)...), "deep")
	mismatch[any](t, bytes.Repeat([]byte{0x91}, 1<<22), "deep")
}

func TestCyclesAreRefused(t *testing.T) {
	ring := &node{}
	ring.Next = ring
	refused(t, ring, "cyclic")
	var self any
	self = &self
	refused(t, self, "cyclic")
	list := make([]any, 2)
	list[0], list[1] = list, list
	refused(t, list, "cyclic")
	table := map[string]any{}
	table["a"] = table
	refused(t, table, "cyclic")
}

func TestUnfitTypesAreRefused(t *testing.T) {
	type hidden struct{ n int }
	type loop *loop
	refused(t, make(chan int), "chan int")
	refused(t, struct{ F func() }{}, "field F")
	refused(t, []any{func() {}}, "func()")
	refused(t, hidden{1}, "no exported field")
	refused(t, map[string]any{"a": []*hidden{{1}}}, "no exported field")
	refused(t, loop(nil), "only to pointers")
	refused(t, struct {
		A int
		B int `msgpack:"A"`
	}{}, `two fields travel as "A"`)
	refused(t, oneWay(1), "not both")
	refused(t, panicky{}, "panic")
	refused[fmt.Stringer](t, time.Second, "concrete type")
	refused[any](t, map[int]int{1: 2}, "strings for keys")
	_, err := Unmarshal[chan int]([]byte{0xc0})
	wantError(t, err, faults.ErrArgument, "chan int")
	wantError(t, Check[hidden](), faults.ErrArgument, "no exported field")
}

func fuzzAs[T any](t *testing.T, data []byte) {
	_, strict := Unmarshal[T](data)
	v, err := Decode[T](data, Options{Lenient: true})
	if strict != nil && !errors.Is(strict, faults.ErrMismatch) {
		t.Errorf("got %v", strict)
	}
	if err != nil {
		if strict == nil || !errors.Is(err, faults.ErrMismatch) {
			t.Errorf("got %v, and when strict %v", err, strict)
		}
		return
	}
	if _, err := Unmarshal[T](encoded(t, v)); err != nil {
		t.Errorf("%#v doesn't survive a second trip: %v", v, err)
	}
}

func FuzzUnmarshal(f *testing.F) {
	when, addr := time.Unix(1, 2), netip.MustParseAddr("::1")
	f.Add(encoded(f, tree{Plain: &plain{Counts: map[int16][]string{1: {"a"}}}}))
	f.Add(encoded(f, tree{Children: []tree{{When: &when, Addr: &addr}}, Extra: []any{1, when}, Keyed: map[any]int8{1: 2}}))
	f.Add(encoded(f, map[int8][]uint16{-1: {300}}))
	f.Add(encoded(f, tree{Samples: make([]complex64, minPacked), Twice: new(*[]float64), Message: structpb.NewBoolValue(true)}))
	f.Add(encoded(f, map[int8][]int32{1: make([]int32, minPacked)}))
	f.Add(encoded[any](f, []any{[]int(nil), 1i, structpb.NewNumberValue(1), make([]float32, minPacked)}))
	f.Fuzz(func(t *testing.T, data []byte) {
		fuzzAs[tree](t, data)
		fuzzAs[any](t, data)
		fuzzAs[[]msgpack.RawMessage](t, data)
		fuzzAs[map[int8][]uint16](t, data)
	})
}
