package kernel

import (
	"bytes"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"unsafe"
)

// format describes a half from its definition, with none of the code under test.
type format struct {
	Half
	name         string
	fractionBits int
}

var formats = []format{{Float16, "Float16", 10}, {BFloat16, "BFloat16", 7}}

func (f format) kind() reflect.Kind { return float16Kind + reflect.Kind(f.Half) }
func (f format) infinity() uint16   { return 0x7fff >> f.fractionBits << f.fractionBits }

// magnitude takes infinity's bits for the next power of two, which is where rounding has it.
func (f format) magnitude(x uint16) float64 {
	exponent, fraction := int(x&0x7fff)>>f.fractionBits, int(x)&(1<<f.fractionBits-1)
	if exponent > 0 {
		fraction += 1 << f.fractionBits
	}
	bias := 1<<(14-f.fractionBits) - 1
	return math.Ldexp(float64(fraction), max(exponent, 1)-bias-f.fractionBits)
}

func (f format) value(x uint16) float64 {
	sign := 1 - 2*float64(x>>15)
	switch {
	case x&0x7fff > f.infinity():
		return math.NaN()
	case x&0x7fff == f.infinity():
		return math.Inf(int(sign))
	}
	return sign * f.magnitude(x)
}

// round finds the nearest half by searching them all.
func (f format) round(v float64) uint16 {
	if math.IsNaN(v) {
		return 0xffff
	}
	low, high := uint16(0), f.infinity()
	for high-low > 1 {
		if middle := (low + high) / 2; f.magnitude(middle) <= math.Abs(v) {
			low = middle
		} else {
			high = middle
		}
	}
	if tie := (f.magnitude(low) + f.magnitude(high)) / 2; math.Abs(v) > tie || math.Abs(v) == tie && high%2 == 0 {
		low = high
	}
	return low | uint16(math.Float64bits(v)>>63<<15)
}

func everyHalf() []uint16 {
	all := make([]uint16, 1<<16)
	for i := range all {
		all[i] = uint16(i)
	}
	return all
}

func TestEveryHalfWidensExactly(t *testing.T) {
	for _, f := range formats {
		all := slices.Concat(everyHalf(), everyHalf()[:11]) // more than a piece, and a tail
		wide := make([]float32, len(all))
		WidenAll(f.Half, wide, all)
		for i, x := range all {
			got, want := f.Widen(x), f.value(x)
			if math.Float32bits(got) != math.Float32bits(wide[i]) {
				t.Fatalf("%s %#x is %v alone and %v in a slice", f.name, x, got, wide[i])
			}
			if math.IsNaN(want) != math.IsNaN(float64(got)) || !math.IsNaN(want) && math.Float64bits(want) != math.Float64bits(float64(got)) {
				t.Fatalf("%s %#x is %v, want %v", f.name, x, got, want)
			}
			if back, exact := f.NarrowBits(f.WidenBits(x)); back != x || !exact {
				t.Fatalf("%s %#x comes back as %#x", f.name, x, back)
			}
			if _, exact := f.NarrowBits(f.WidenBits(x) + 1); exact {
				t.Fatalf("the float32 after %s %#x passes for a half", f.name, x)
			}
		}
	}
}

// Rounding can change only at a half or midway between two, so these are all the cases.
func TestNarrowingRoundsToNearestEven(t *testing.T) {
	for _, f := range formats {
		var wide []float32
		var want []uint16
		both := func(v float32, x uint16) { wide, want = append(wide, v, -v), append(want, x, x|0x8000) }
		for x := range f.infinity() {
			exact, tie := float32(f.magnitude(x)), float32((f.magnitude(x)+f.magnitude(x+1))/2)
			both(exact, x)
			both(math.Nextafter32(exact, tie), x)
			both(math.Nextafter32(tie, 0), x)
			both(tie, x+x%2)
			both(math.Nextafter32(tie, math.MaxFloat32), x+1)
		}
		both(math.MaxFloat32, f.infinity())
		both(float32(math.Inf(1)), f.infinity())
		for _, nan := range []uint32{0x7f800001, 0x7fc00000, 0x7fffffff, 0x7f80ffff, 0x7fa00000} {
			x := f.infinity() | uint16((nan&0x7fffff|1<<22)>>(23-f.fractionBits))
			wide = append(wide, math.Float32frombits(nan), math.Float32frombits(nan|1<<31))
			want = append(want, x, x|0x8000)
		}
		wide, want = append(wide, wide[:9]...), append(want, want[:9]...) // so that the NaNs are in a vector
		got := make([]uint16, len(wide))
		NarrowAll(f.Half, got, wide)
		for i, v := range wide {
			if got[i] != want[i] || f.Narrow(v) != want[i] {
				t.Fatalf("%s of %v is %#x alone and %#x in a slice, want %#x", f.name, v, f.Narrow(v), got[i], want[i])
			}
		}
	}
}

func TestHalfArithmeticRoundsOnce(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for _, f := range formats {
		a, b, got := everyHalf(), make([]uint16, 1<<16), make([]uint16, 1<<16)
		for op, exact := range map[*Builtin]func(a, b float64) float64{
			Sum: func(a, b float64) float64 { return a + b }, Prod: func(a, b float64) float64 { return a * b },
			Min: func(a, b float64) float64 { return min(a, b) }, Max: func(a, b float64) float64 { return max(a, b) },
		} {
			for i := range b { // most are near enough to the other operand to change it
				b[i] = a[i] ^ uint16(r.Uint32())&[...]uint16{0xffff, 0x8fff, 0x80ff, 0x8000}[i%4]
			}
			op[f.kind()].Apply(first(got), first(a), first(b), len(a))
			for i := 0; i < len(got); i += 3 {
				if want := f.round(exact(f.value(a[i]), f.value(b[i]))); got[i] != want {
					t.Fatalf("%s of the %s %#x and %#x is %#x, want %#x", op[0].Name, f.name, a[i], b[i], got[i], want)
				}
			}
		}
	}
}

func TestAveragesMatchPortable(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 8))
	for kind, portable := range map[reflect.Kind]scaledFunc{
		reflect.Float32: addAndDivide[float32], reflect.Float64: addAndDivide[float64],
		float16Kind: Float16.blend, bfloat16Kind: BFloat16.blend,
	} {
		size := int(basicSizes[kind])
		for _, n := range []int{0, 1, 3, 16, 17, 100, 300<<10/size + 3} {
			x, y := awkwardBytes(r, n*size), awkwardBytes(r, n*size)
			run := func(f scaledFunc) []byte {
				whole, a := guarded(x, 3)
				f(a, a, first(y), n, 2.0/7, 5.0/7)
				return whole
			}
			if !bytes.Equal(run(vectorAverage(kind, portable)), run(portable)) {
				t.Errorf("%d elements of %s differ", n, CodeName(uint32(kind)))
			}
		}
	}
}

func TestTheMeanOfEqualHalvesIsThatHalf(t *testing.T) {
	for _, f := range formats {
		all, got := everyHalf(), make([]uint16, 1<<16)
		for _, w := range []Weights{{1, 1, 2}, {2, 1, 3}, {3, 4, 9}, {999_999, 1, 1e6}} {
			Avg[f.kind()].Weighted(first(got), first(all), first(all), len(all), w)
			for _, x := range all {
				if got[x] != x && x&0x7fff <= f.infinity() {
					t.Fatalf("%s %#x with weights %v becomes %#x", f.name, x, w, got[x])
				}
			}
		}
	}
}

func TestCopyStrided(t *testing.T) {
	src := awkwardBytes(rand.New(rand.NewPCG(9, 10)), 400)
	for run := range 20 {
		for count := range 5 {
			got, want := make([]byte, 400), make([]byte, 400)
			for i := range count {
				copy(want[i*23:], src[i*31:][:run])
			}
			CopyStrided(got, 23, src, 31, run, count)
			if !bytes.Equal(got, want) {
				t.Errorf("%d runs of %d bytes are wrong", count, run)
			}
		}
	}
}

func BenchmarkHalves(b *testing.B) {
	x, y := make([]uint16, 8192), make([]uint16, 8192)
	for _, f := range formats {
		average := func(dst, a, b unsafe.Pointer, n int) { Avg[f.kind()].Weighted(dst, a, b, n, Weights{1, 1, 2}) }
		for name, apply := range map[string]Func{"sum": Sum[f.kind()].Apply, "sum-portable": f.add, "average": average} {
			b.Run(f.name+"/"+name, func(b *testing.B) {
				b.SetBytes(int64(2 * len(x)))
				for b.Loop() {
					apply(first(x), first(x), first(y), len(x))
				}
			})
		}
	}
}
