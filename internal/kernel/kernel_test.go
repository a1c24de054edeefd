package kernel

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"unsafe"
)

// awkwardBytes is random, but rich in zeros, infinities, NaNs and extreme integers.
func awkwardBytes(r *rand.Rand, n int) []byte {
	special := []uint64{
		0, 1, 1 << 63, 1<<63 - 1, math.MaxUint64,
		0x7ff0 << 48, 0xfff0 << 48, 0x7ff0<<48 | 1, 0x7ff8<<48 | 2,
		0x80000000_80000000, 0x7f800000_ff800000, 0xff800000_7f800000, 0x7f800001_7fc00002,
		0x7c00_fc00_7c01_8000, 0xfc00_7c00_7bff_0001, 0x7f7f_0000_ff81_7bff,
	}
	var data []byte
	for len(data) < n {
		word := r.Uint64()
		if r.IntN(2) == 0 {
			word = special[r.IntN(len(special))]
		}
		data = binary.NativeEndian.AppendUint64(data, word)
	}
	return data[:n]
}

// guarded places data at an offset, with a margin behind it to catch stray writes.
func guarded(data []byte, offset int) (whole []byte, start unsafe.Pointer) {
	whole = bytes.Repeat([]byte{0xa5}, offset+len(data)+64)
	copy(whole[offset:], data)
	return whole, unsafe.Pointer(&whole[offset])
}

func TestVectorKernelsMatchPortable(t *testing.T) {
	if !Vectorised() {
		t.Skip("this build or processor has no vector kernels")
	}
	r := rand.New(rand.NewPCG(1, 2))
	for op, portable := range map[*Builtin]byKind{Sum: portableSum(), Prod: portableProd(), Min: portableMin(), Max: portableMax()} {
		for kind, size := range basicSizes {
			if isHalf := reflect.Kind(kind) >= float16Kind; !isHalf && (size < 4 || op == Prod) || portable[kind] == nil {
				continue
			}
			check := func(n, offset int) {
				x, y := awkwardBytes(r, n*int(size)), awkwardBytes(r, n*int(size))
				offsets := [3]int{offset, r.IntN(32), r.IntN(32)}
				for target := range 3 { // into a, into b, and apart
					run := func(f Func) []byte {
						a, pa := guarded(x, offsets[0])
						b, pb := guarded(y, offsets[1])
						c, pc := guarded(y, offsets[2])
						f([]unsafe.Pointer{pa, pb, pc}[target], pa, pb, n)
						return slices.Concat(a, b, c)
					}
					if !bytes.Equal(run(op[kind].Apply), run(portable[kind])) {
						t.Fatalf("%s of %d %v at offsets %v into buffer %d", op[0].Name, n, reflect.Kind(kind), offsets, target)
					}
				}
			}
			for n := range 320 / int(size) {
				for offset := n % 3; offset < 32; offset += 3 {
					check(n, offset)
				}
			}
			check(512<<10/int(size)+3, 0)
		}
	}
}

// checkAgainst compares op with Go's own operator, and with itself the other way round.
func checkAgainst[T comparable](t *testing.T, op *Builtin, want func(a, b T) T) {
	t.Helper()
	const n = 1003
	r := rand.New(rand.NewPCG(3, 4))
	size := int(reflect.TypeFor[T]().Size())
	a, b := view[T](first(awkwardBytes(r, n*size)), n), view[T](first(awkwardBytes(r, n*size)), n)
	got, swapped := make([]T, n), make([]T, n)
	For[T](op).Apply(first(got), first(a), first(b), n)
	For[T](op).Apply(first(swapped), first(b), first(a), n)
	For[T](op).Apply(nil, nil, nil, 0)
	if !bytes.Equal(view[byte](first(got), n*size), view[byte](first(swapped), n*size)) {
		t.Errorf("%s on %T depends on operand order", op[0].Name, a)
	}
	for i := range got {
		w := want(a[i], b[i])
		bothNaN := !slices.Contains(got[i:i+1], got[i]) && !slices.Contains([]T{w}, w)
		if !bothNaN && !bytes.Equal(view[byte](unsafe.Pointer(&got[i]), size), view[byte](unsafe.Pointer(&w), size)) {
			t.Fatalf("%s(%v, %v) on %T = %v, want %v", op[0].Name, a[i], b[i], w, got[i], w)
		}
	}
}

func checkOrdered[T cmp.Ordered](t *testing.T) {
	checkAgainst(t, Sum, func(a, b T) T { return a + b })
	checkAgainst(t, Min, func(a, b T) T { return min(a, b) })
	checkAgainst(t, Max, func(a, b T) T { return max(a, b) })
}

func checkInteger[T integer](t *testing.T) {
	checkOrdered[T](t)
	checkAgainst(t, Prod, func(a, b T) T { return a * b })
	checkAgainst(t, BitAnd, func(a, b T) T { return a & b })
	checkAgainst(t, BitOr, func(a, b T) T { return a | b })
	checkAgainst(t, BitXor, func(a, b T) T { return a ^ b })
}

func TestKernelsMatchGo(t *testing.T) {
	for _, check := range []func(*testing.T){
		checkInteger[int], checkInteger[int8], checkInteger[int16], checkInteger[int32], checkInteger[int64],
		checkInteger[uint], checkInteger[uint8], checkInteger[uint16], checkInteger[uint32], checkInteger[uint64],
		checkInteger[uintptr], checkOrdered[float32], checkOrdered[float64],
	} {
		check(t)
	}
	checkAgainst(t, Prod, func(a, b float32) float32 { return a * b })
	checkAgainst(t, Prod, func(a, b float64) float64 { return a * b })
	checkAgainst(t, Prod, func(a, b complex64) complex64 { return a * b })
	checkAgainst(t, Sum, func(a, b complex64) complex64 { return a + b })
	checkAgainst(t, Sum, func(a, b complex128) complex128 { return a + b })
}

func BenchmarkFloat64(b *testing.B) {
	x, y := make([]float64, 8192), make([]float64, 8192)
	for _, c := range []struct {
		name string
		op   *Builtin
	}{{"sum", Sum}, {"sum-portable", newBuiltin("", portableSum())}, {"max", Max}, {"max-portable", newBuiltin("", portableMax())}} {
		b.Run(c.name, func(b *testing.B) {
			b.SetBytes(int64(8 * len(x)))
			for b.Loop() {
				c.op[reflect.Float64].Apply(first(x), first(x), first(y), len(x))
			}
		})
	}
}
