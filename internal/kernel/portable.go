package kernel

import (
	"cmp"
	"math"
	"reflect"
	"unsafe"
)

type integer interface {
	int | int8 | int16 | int32 | int64 | uint | uint8 | uint16 | uint32 | uint64 | uintptr
}

type float interface{ float32 | float64 }

func portableSum() byKind {
	return byKind{
		reflect.Int:        add[int],
		reflect.Int8:       add[int8],
		reflect.Int16:      add[int16],
		reflect.Int32:      add[int32],
		reflect.Int64:      add[int64],
		reflect.Uint:       add[uint],
		reflect.Uint8:      add[uint8],
		reflect.Uint16:     add[uint16],
		reflect.Uint32:     add[uint32],
		reflect.Uint64:     add[uint64],
		reflect.Uintptr:    add[uintptr],
		float16Kind:        Float16.add,
		bfloat16Kind:       BFloat16.add,
		reflect.Float32:    addFloats[float32],
		reflect.Float64:    addFloats[float64],
		reflect.Complex64:  scaled(addFloats[float32], 2),
		reflect.Complex128: scaled(addFloats[float64], 2),
	}
}

func portableProd() byKind {
	return byKind{
		reflect.Int:        multiply[int],
		reflect.Int8:       multiply[int8],
		reflect.Int16:      multiply[int16],
		reflect.Int32:      multiply[int32],
		reflect.Int64:      multiply[int64],
		reflect.Uint:       multiply[uint],
		reflect.Uint8:      multiply[uint8],
		reflect.Uint16:     multiply[uint16],
		reflect.Uint32:     multiply[uint32],
		reflect.Uint64:     multiply[uint64],
		reflect.Uintptr:    multiply[uintptr],
		float16Kind:        Float16.multiply,
		bfloat16Kind:       BFloat16.multiply,
		reflect.Float32:    multiplyFloats[float32],
		reflect.Float64:    multiplyFloats[float64],
		reflect.Complex64:  multiplyComplex[float32],
		reflect.Complex128: multiplyComplex[float64],
	}
}

func portableMin() byKind {
	return byKind{
		reflect.Int:     least[int],
		reflect.Int8:    least[int8],
		reflect.Int16:   least[int16],
		reflect.Int32:   least[int32],
		reflect.Int64:   least[int64],
		reflect.Uint:    least[uint],
		reflect.Uint8:   least[uint8],
		reflect.Uint16:  least[uint16],
		reflect.Uint32:  least[uint32],
		reflect.Uint64:  least[uint64],
		reflect.Uintptr: least[uintptr],
		float16Kind:     Float16.least,
		bfloat16Kind:    BFloat16.least,
		reflect.Float32: leastFloats[float32],
		reflect.Float64: leastFloats[float64],
		reflect.String:  least[string],
	}
}

func portableMax() byKind {
	return byKind{
		reflect.Int:     greatest[int],
		reflect.Int8:    greatest[int8],
		reflect.Int16:   greatest[int16],
		reflect.Int32:   greatest[int32],
		reflect.Int64:   greatest[int64],
		reflect.Uint:    greatest[uint],
		reflect.Uint8:   greatest[uint8],
		reflect.Uint16:  greatest[uint16],
		reflect.Uint32:  greatest[uint32],
		reflect.Uint64:  greatest[uint64],
		reflect.Uintptr: greatest[uintptr],
		float16Kind:     Float16.greatest,
		bfloat16Kind:    BFloat16.greatest,
		reflect.Float32: greatestFloats[float32],
		reflect.Float64: greatestFloats[float64],
		reflect.String:  greatest[string],
	}
}

// bitwise serves every integer kind, a word at a time.
func bitwise(words, bytes Func) byKind {
	onBytes := inBlocks(words, 8, bytes, 1)
	var kinds byKind
	for kind := reflect.Int; kind <= reflect.Uintptr; kind++ {
		kinds[kind] = scaled(onBytes, int(basicSizes[kind]))
	}
	kinds[foreignHalfKind] = kinds[reflect.Uint16] // whatever its format, these give the bits that were asked for
	return kinds
}

// scaled serves elements made of several of f's.
func scaled(f Func, parts int) Func {
	return func(dst, a, b unsafe.Pointer, n int) { f(dst, a, b, n*parts) }
}

// oneNaN replaces any NaN with the one that has every bit set.
func oneNaN[T float](x T) T {
	if x == x {
		return x
	}
	if unsafe.Sizeof(x) == 4 {
		return T(math.Float32frombits(math.MaxUint32))
	}
	return T(math.Float64frombits(math.MaxUint64))
}

func add[T integer](dst, a, b unsafe.Pointer, n int) {
	d, x, y := view[T](dst, n), view[T](a, n), view[T](b, n)
	for i := range d {
		d[i] = x[i] + y[i]
	}
}

func addFloats[T float](dst, a, b unsafe.Pointer, n int) {
	d, x, y := view[T](dst, n), view[T](a, n), view[T](b, n)
	for i := range d {
		d[i] = oneNaN(x[i] + y[i])
	}
}

func multiply[T integer](dst, a, b unsafe.Pointer, n int) {
	d, x, y := view[T](dst, n), view[T](a, n), view[T](b, n)
	for i := range d {
		d[i] = x[i] * y[i]
	}
}

func multiplyFloats[T float](dst, a, b unsafe.Pointer, n int) {
	d, x, y := view[T](dst, n), view[T](a, n), view[T](b, n)
	for i := range d {
		d[i] = oneNaN(x[i] * y[i])
	}
}

func least[T cmp.Ordered](dst, a, b unsafe.Pointer, n int) {
	d, x, y := view[T](dst, n), view[T](a, n), view[T](b, n)
	for i := range d {
		d[i] = min(x[i], y[i])
	}
}

func leastFloats[T float](dst, a, b unsafe.Pointer, n int) {
	d, x, y := view[T](dst, n), view[T](a, n), view[T](b, n)
	for i := range d {
		d[i] = oneNaN(min(x[i], y[i]))
	}
}

func greatest[T cmp.Ordered](dst, a, b unsafe.Pointer, n int) {
	d, x, y := view[T](dst, n), view[T](a, n), view[T](b, n)
	for i := range d {
		d[i] = max(x[i], y[i])
	}
}

func greatestFloats[T float](dst, a, b unsafe.Pointer, n int) {
	d, x, y := view[T](dst, n), view[T](a, n), view[T](b, n)
	for i := range d {
		d[i] = oneNaN(max(x[i], y[i]))
	}
}

func and[T integer](dst, a, b unsafe.Pointer, n int) {
	d, x, y := view[T](dst, n), view[T](a, n), view[T](b, n)
	for i := range d {
		d[i] = x[i] & y[i]
	}
}

func or[T integer](dst, a, b unsafe.Pointer, n int) {
	d, x, y := view[T](dst, n), view[T](a, n), view[T](b, n)
	for i := range d {
		d[i] = x[i] | y[i]
	}
}

func xor[T integer](dst, a, b unsafe.Pointer, n int) {
	d, x, y := view[T](dst, n), view[T](a, n), view[T](b, n)
	for i := range d {
		d[i] = x[i] ^ y[i]
	}
}

func multiplyComplex[T float](dst, a, b unsafe.Pointer, n int) {
	d, x, y := view[[2]T](dst, n), view[[2]T](a, n), view[[2]T](b, n)
	for i := range d {
		p, q, r, s := float64(x[i][0]), float64(x[i][1]), float64(y[i][0]), float64(y[i][1])
		// The conversions forbid a fused multiply-add, whose result depends on operand order.
		d[i] = [2]T{oneNaN(T(float64(p*r) - float64(q*s))), oneNaN(T(float64(p*s) + float64(q*r)))}
	}
}
