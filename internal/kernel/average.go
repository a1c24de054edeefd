package kernel

import (
	"reflect"
	"unsafe"
)

// Weights says how many ranks' contributions each operand holds, and how many the whole reduction has.
type Weights struct{ A, B, All int }

// WeightedFunc is a [Func] for an operator that has to know the weights of its operands.
type WeightedFunc func(dst, a, b unsafe.Pointer, n int, w Weights)

// scaledFunc is a [Func] with two factors. A float32 holds any number of ranks up to 2²⁴ exactly.
type scaledFunc func(dst, a, b unsafe.Pointer, n int, p, q float32)

// Avg gives the mean of floats.
var Avg = func() *Builtin {
	op := newBuiltin("Avg", byKind{})
	op[reflect.Float32].Weighted = divideAtTheEnd(Sum[reflect.Float32].Apply, vectorAverage(reflect.Float32, addAndDivide[float32]))
	op[reflect.Float64].Weighted = divideAtTheEnd(Sum[reflect.Float64].Apply, vectorAverage(reflect.Float64, addAndDivide[float64]))
	op[float16Kind].Weighted = runningMean(vectorAverage(float16Kind, Float16.blend))
	op[bfloat16Kind].Weighted = runningMean(vectorAverage(bfloat16Kind, BFloat16.blend))
	return op
}()

// divideAtTheEnd keeps sums, and divides as it makes the last. So it gives the bits of a sum and then a division.
func divideAtTheEnd(add Func, addAndDivide scaledFunc) WeightedFunc {
	return func(dst, a, b unsafe.Pointer, n int, w Weights) {
		if w.A+w.B < w.All {
			add(dst, a, b, n)
		} else {
			addAndDivide(dst, a, b, n, float32(w.All), 0)
		}
	}
}

// runningMean keeps means, each of which lies between its operands. In a half's narrow range,
// a sum would overflow, and operands that were divided first would underflow.
func runningMean(blend scaledFunc) WeightedFunc {
	return func(dst, a, b unsafe.Pointer, n int, w Weights) {
		both := float32(w.A + w.B)
		blend(dst, a, b, n, float32(w.A)/both, float32(w.B)/both)
	}
}

func addAndDivide[T float](dst, a, b unsafe.Pointer, n int, divisor, _ float32) {
	d, x, y := view[T](dst, n), view[T](a, n), view[T](b, n)
	for i := range d {
		d[i] = oneNaN((x[i] + y[i]) / T(divisor))
	}
}
