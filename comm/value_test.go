package comm_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	opaque "google.golang.org/protobuf/cmd/protoc-gen-go/testdata/nameclash/test_name_clash_opaque"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

// courier carries values from one rank to another.
type courier struct {
	*testing.T
	ctx      context.Context
	from, to *comm.Comm
}

func eachCourier(t *testing.T, test func(c courier)) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		ranks := path.New(t, 2)
		test(courier{t, worldtest.Context(t), ranks[0], ranks[1]})
	})
}

// carryAs sends v, and receives it as an R.
func carryAs[R, T any](c courier, v T) (got R, err error) {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	sent := make(chan error)
	go func() {
		err := comm.SendValue(ctx, c.from, v, 1, 0)
		if err != nil {
			cancel()
		}
		sent <- err
	}()
	got, _, err = comm.RecvValue[R](ctx, c.to, 0, 0)
	if refusal := <-sent; refusal != nil {
		return got, refusal
	}
	return got, err
}

func arrivesSuchThat[T any](c courier, v T, holds func(got T) bool) {
	c.Helper()
	got, err := carryAs[T](c, v)
	if err != nil || !holds(got) {
		c.Errorf("%T %.200s arrived as %.200s: %v", v, fmt.Sprint(v), fmt.Sprint(got), err)
	}
}

func arrivesEqual[T any](c courier, v T) {
	c.Helper()
	arrivesSuchThat(c, v, func(got T) bool { return reflect.DeepEqual(got, v) })
}

func isRefused[T any](c courier, v T, words ...string) {
	c.Helper()
	_, err := carryAs[T](c, v)
	worldtest.Is(c, err, faults.ErrArgument, words...)
}

type reading struct {
	time.Time
	Celsius float64
}

type endpoint struct {
	netip.Addr
	Port int
}

// labelled has methods of its own, which the library would pass over for those of time.Time.
type labelled struct {
	time.Time
	label string
}

func (l labelled) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%d %s", l.Unix(), l.label), nil
}

func (l *labelled) UnmarshalText(text []byte) error {
	var seconds int64
	_, err := fmt.Sscan(string(text), &seconds, &l.label)
	l.Time = time.Unix(seconds, 0)
	return err
}

func TestEmbeddedMarshallersDoNotHideOtherFields(t *testing.T) {
	when, addr := time.Unix(1_700_000_000, 0), netip.MustParseAddr("192.0.2.7")
	eachCourier(t, func(c courier) {
		arrivesEqual(c, reading{when, 21.5})
		arrivesEqual(c, &endpoint{addr, 80})
		arrivesEqual(c, map[endpoint][]struct{ reading }{{addr, 80}: {{reading{when, 1}}}, {addr, 81}: nil})
		arrivesEqual(c, struct {
			*big.Int
			Unit string
		}{big.NewInt(7), "m"})
		arrivesEqual(c, labelled{when, "noon"})
	})
}

// quantity has the layout of Kubernetes' resource.Quantity, which marshals itself only as JSON and by gogo's methods.
type quantity struct {
	i      struct{ value, scale int64 }
	s      string
	Format string
}

// price loses what is less than a cent.
type price struct{ amount float64 }

func (p price) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%.2f", p.amount), nil }

func (p *price) UnmarshalText(text []byte) (err error) {
	p.amount, err = strconv.ParseFloat(string(text), 64)
	return err
}

func TestHiddenStateArrivesOrIsRefused(t *testing.T) {
	third := new(big.Float).SetPrec(256).Quo(big.NewFloat(1), big.NewFloat(3))
	memory := quantity{s: "1Gi", Format: "BinarySI"}
	memory.i.value = 1 << 30
	eachCourier(t, func(c courier) {
		arrivesSuchThat(c, third, func(got *big.Float) bool { return got.Cmp(third) == 0 && got.Prec() == 256 })
		isRefused(c, struct{ Limits map[string]quantity }{map[string]quantity{"memory": memory}}, "field Limits.i")
		arrivesEqual(c, price{1.25})
		isRefused(c, struct{ Total price }{price{1.255}}, "field Total", "field amount")
	})
}

func TestAnUnexportedFieldIsZeroOrTagged(t *testing.T) {
	type mean struct {
		Sum float64
		n   int
	}
	type cached struct {
		Sum float64
		n   int `msgpack:"-"`
	}
	eachCourier(t, func(c courier) {
		isRefused(c, mean{6, 3}, "field n", `msgpack:"-"`)
		isRefused(c, []any{&mean{6, 3}}, "field n")
		isRefused(c, struct{ mean }{mean{6, 3}}, "field mean.n")
		arrivesEqual(c, mean{Sum: 6})
		arrivesSuchThat(c, cached{6, 3}, func(got cached) bool { return got == cached{Sum: 6} })
	})
}

func TestProtobufMessagesArriveEqual(t *testing.T) {
	oneof, _ := structpb.NewValue(map[string]any{"a": []any{1.5, "b", nil, false}})
	hidden := new(opaque.M1)
	hidden.SetFoo(7)
	newer := durationpb.New(time.Second)
	newer.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 5))
	type parcel struct {
		*structpb.Value
		List  []*opaque.M1
		Table map[string]*durationpb.Duration
		Held  any
	}
	eachCourier(t, func(c courier) {
		arrivesSuchThat(c, oneof, func(got *structpb.Value) bool { return proto.Equal(got, oneof) })
		arrivesSuchThat(c, hidden, func(got *opaque.M1) bool { return proto.Equal(got, hidden) })
		arrivesSuchThat(c, newer, func(got *durationpb.Duration) bool { return proto.Equal(got, newer) })
		arrivesSuchThat[proto.Message](c, hidden, func(got proto.Message) bool { return proto.Equal(got, hidden) })
		arrivesSuchThat(c, parcel{oneof, []*opaque.M1{hidden, nil}, map[string]*durationpb.Duration{"a": newer}, oneof}, func(got parcel) bool {
			held, _ := got.Held.(*structpb.Value)
			return proto.Equal(got.Value, oneof) && proto.Equal(got.List[0], hidden) && got.List[1] == nil &&
				proto.Equal(got.Table["a"], newer) && proto.Equal(held, oneof)
		})
		_, err := carryAs[*timestamppb.Timestamp](c, newer)
		worldtest.Is(c, err, faults.ErrMismatch, "google.protobuf.Duration")
	})
}

func TestZerosAndNilsArriveAsTheyWere(t *testing.T) {
	type sparse struct {
		Zero  float64        `msgpack:",omitempty"`
		List  []int          `msgpack:",omitempty"`
		Table map[string]int `msgpack:",omitempty"`
		Held  any            `msgpack:",omitempty"`
	}
	eachCourier(t, func(c courier) {
		arrivesEqual(c, sparse{List: []int{}, Table: map[string]int{}, Held: ""})
		arrivesSuchThat(c, sparse{Zero: math.Copysign(0, -1)}, func(got sparse) bool { return math.Signbit(got.Zero) })
		arrivesEqual(c, []*[]string{nil, new([]string), {}})
		arrivesEqual(c, new(*int))
		arrivesEqual[any](c, []any{nil, []any(nil), map[string]any(nil), []byte(nil), []byte{}})
	})
}

func TestEveryKindOfNumberTravels(t *testing.T) {
	long := make([]complex128, worldtest.Long)
	for i := range long {
		long[i] = complex(float64(i), -1)
	}
	eachCourier(t, func(c courier) {
		arrivesEqual(c, struct {
			Z       complex64
			Address uintptr
			Held    any
		}{1 + 2i, 0xdead, 3i})
		arrivesEqual(c, long)
		arrivesSuchThat(c, math.NaN(), math.IsNaN)
	})
}

func TestKeysThatWouldCollideAreRefused(t *testing.T) {
	when := time.Unix(1_700_000_000, 0)
	eachCourier(t, func(c courier) {
		isRefused(c, struct{ Seen map[time.Time]int }{map[time.Time]int{when.UTC(): 1, when.In(time.FixedZone("", 3600)): 2}}, "field Seen", "two keys")
		isRefused(c, map[any]int{1: 1, int8(1): 2}, "two keys")
		arrivesEqual(c, map[time.Time]error{when: errors.New("late"), when.Add(1): nil})
	})
}

func TestEncodingStopsAtMaxValue(t *testing.T) {
	rows := make([]string, 1000)
	row := strings.Repeat("x", 32<<10)
	for i := range rows {
		rows[i] = row
	}
	c := worldtest.Inproc.New(t, 1, comm.WithVar("max_value", "64KiB"))[0]
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	worldtest.Is(t, comm.SendValue(t.Context(), c, rows, 0, 0), faults.ErrArgument, "max_value")
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > 4<<20 {
		t.Errorf("refusing took %d bytes", used)
	}
}
