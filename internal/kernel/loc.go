package kernel

import (
	"cmp"
	"math"
	"reflect"
	"unsafe"
)

// loc has the layout of every type that ForLoc accepts.
type loc[T any] struct {
	Value T
	Index int
}

func locKernels(wantMax bool) byKind {
	return byKind{
		reflect.Int:     locateOrdered[int](wantMax),
		reflect.Int8:    locateOrdered[int8](wantMax),
		reflect.Int16:   locateOrdered[int16](wantMax),
		reflect.Int32:   locateOrdered[int32](wantMax),
		reflect.Int64:   locateOrdered[int64](wantMax),
		reflect.Uint:    locateOrdered[uint](wantMax),
		reflect.Uint8:   locateOrdered[uint8](wantMax),
		reflect.Uint16:  locateOrdered[uint16](wantMax),
		reflect.Uint32:  locateOrdered[uint32](wantMax),
		reflect.Uint64:  locateOrdered[uint64](wantMax),
		reflect.Uintptr: locateOrdered[uintptr](wantMax),
		float16Kind:     locateHalves(Float16, wantMax),
		bfloat16Kind:    locateHalves(BFloat16, wantMax),
		reflect.Float32: locateFloats[float32](wantMax),
		reflect.Float64: locateFloats[float64](wantMax),
		reflect.String:  locateOrdered[string](wantMax),
	}
}

// locate keeps the value that min or max would, with the lower index on a tie.
// compare puts the winner first, and calls all NaNs equal.
func locate[T any](compare func(a, b T) int) Func {
	return func(dst, a, b unsafe.Pointer, n int) {
		d, x, y := view[loc[T]](dst, n), view[loc[T]](a, n), view[loc[T]](b, n)
		for i := range d {
			winner := &x[i]
			if order := compare(y[i].Value, x[i].Value); order < 0 || order == 0 && y[i].Index < x[i].Index {
				winner = &y[i]
			}
			d[i] = *winner
		}
	}
}

func locateOrdered[T cmp.Ordered](wantMax bool) Func {
	if wantMax {
		return locate(func(a, b T) int { return cmp.Compare(b, a) })
	}
	return locate(cmp.Compare[T])
}

func locateFloats[T float](wantMax bool) Func {
	return locate(func(a, b T) int { return compareFloats(float64(a), float64(b), wantMax) })
}

func locateHalves(h Half, wantMax bool) Func {
	return locate(func(a, b uint16) int { return compareFloats(float64(h.Widen(a)), float64(h.Widen(b)), wantMax) })
}

func compareFloats(x, y float64, wantMax bool) int {
	if wantMax {
		x, y = -x, -y
	}
	if x == 0 && y == 0 {
		x, y = math.Copysign(1, x), math.Copysign(1, y)
	}
	return cmp.Compare(x, y) // NaN comes first
}
