package coll

import (
	"math"
	"slices"
	"testing"
	"time"
	"unsafe"
)

// applyOp takes its operator as a collective does.
//
//go:noinline
func applyOp[T any](dst, src []T, op Op[T]) {
	d := unsafe.Pointer(unsafe.SliceData(dst))
	op().kernel.Apply(d, d, unsafe.Pointer(unsafe.SliceData(src)), len(dst))
}

func checkOp[T comparable](t *testing.T, name string, op Op[T], a, b, want T) {
	t.Helper()
	dst, src := slices.Repeat([]T{a}, 37), slices.Repeat([]T{b}, 37)
	applyOp(dst, src, op)
	if got := op().kernel.Name; got != name || !slices.Equal(dst, slices.Repeat([]T{want}, 37)) {
		t.Errorf("%s(%v, %v) = %v under the name %s, want %v", name, a, b, dst, got, want)
	}
	if allocs := testing.AllocsPerRun(10, func() { applyOp(dst, src, op) }); allocs != 0 {
		t.Errorf("%s on %T allocates %v times", name, a, allocs)
	}
}

func TestOperators(t *testing.T) {
	type flag bool
	checkOp(t, "Sum", Sum, time.Second, time.Minute, 61*time.Second)
	checkOp(t, "Sum", Sum, 1+2i, 3+4i, 4+6i)
	checkOp(t, "Prod", Prod, complex64(1+2i), 3+4i, -5+10i)
	checkOp(t, "Min", Min, 2.5, -1, -1)
	checkOp(t, "Max", Max, "ant", "bee", "bee")
	checkOp(t, "BitAnd", BitAnd, uint16(0x30c), 0x10a, 0x108)
	checkOp(t, "BitOr", BitOr, 12, 10, 14)
	checkOp(t, "BitXor", BitXor, int8(12), 10, 6)
	checkOp(t, "And", And, flag(true), false, false)
	checkOp(t, "Or", Or, true, false, true)
	checkOp(t, "Xor", Xor, true, true, false)
	checkOp(t, "MinLoc", MinLoc, Loc[float32]{2, 0}, Loc[float32]{1, 5}, Loc[float32]{1, 5})
	checkOp(t, "MinLoc", MinLoc, Loc[string]{"a", 7}, Loc[string]{"a", 5}, Loc[string]{"a", 5})
	checkOp(t, "MaxLoc", MaxLoc, Loc[time.Duration]{2, 9}, Loc[time.Duration]{1, 5}, Loc[time.Duration]{2, 9})
	checkOp(t, "MaxLoc", MaxLoc, Loc[int8]{2, 3}, Loc[int8]{2, 5}, Loc[int8]{2, 3})
	checkOp(t, "first", NewOp(func(a, _ string) string { return a }, Named("first")), "a", "b", "a")
}

func TestLocOperatorsFollowMinAndMax(t *testing.T) {
	values := []float64{math.NaN(), math.Inf(-1), math.Copysign(0, -1), 0, 1}
	same := func(a, b float64) bool {
		return math.IsNaN(a) && math.IsNaN(b) || math.Float64bits(a) == math.Float64bits(b)
	}
	for _, a := range values {
		for _, b := range values {
			least, most, other := []Loc[float64]{{a, 1}}, []Loc[float64]{{a, 1}}, []Loc[float64]{{b, 0}}
			applyOp(least, other, MinLoc)
			applyOp(most, other, MaxLoc)
			if !same(least[0].Value, min(a, b)) || (least[0].Index == 0) != same(b, min(a, b)) ||
				!same(most[0].Value, max(a, b)) || (most[0].Index == 0) != same(b, max(a, b)) {
				t.Errorf("%v at 1 and %v at 0 gave %v and %v", a, b, least, most)
			}
		}
	}
}

func TestNewOpIsOrderedUnlessTold(t *testing.T) {
	add := func(a, b int) int { return a + b }
	if NewOp(add)().kernel.Commutative || !NewOp(add, Commutative())().kernel.Commutative {
		t.Error("Commutative has no effect")
	}
}

func BenchmarkOpOnOneElement(b *testing.B) {
	dst, src := []float64{0}, []float64{1}
	for b.Loop() {
		applyOp(dst, src, Sum)
	}
}
