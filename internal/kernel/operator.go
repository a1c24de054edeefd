// Package kernel holds the loops that combine, convert and rearrange buffers, and
// says which element types may travel as raw memory. Of Troupe's packages it
// imports only faults. Any goroutine may use it.
//
// A NaN that a built-in arithmetic kernel returns has every bit set. Hardware
// would pick a payload by operand order and architecture, and ranks would differ.
package kernel

import (
	"cmp"
	"reflect"
	"unsafe"
)

// Func sets dst[i] = a[i] op b[i] for n elements. dst is a, b, or overlaps
// neither. Elements without pointers may have any alignment.
type Func func(dst, a, b unsafe.Pointer, n int)

// Operator is a reduction over elements of type T.
type Operator[T any] struct {
	Name        string
	Commutative bool
	// An operator has one of these two, or neither if it isn't defined on T.
	Apply    Func
	Weighted WeightedFunc
	// ForeignHalf says that the numbers in T are another package's 16-bit floats, on which no arithmetic is defined.
	ForeignHalf bool
}

// Builtin is a predefined operator, with a kernel for each kind of element.
// A named type shares the kernel of its kind, so finding one allocates nothing.
type Builtin struct {
	name  string
	kinds byKind
}

type byKind [kindCount]Func

// The predefined operators. Nothing changes them.
var (
	Sum    = &Builtin{"Sum", vectorSum(portableSum())}
	Prod   = &Builtin{"Prod", vectorProd(portableProd())}
	Min    = &Builtin{"Min", vectorMin(portableMin())}
	Max    = &Builtin{"Max", vectorMax(portableMax())}
	BitAnd = &Builtin{"BitAnd", bitwise(and[uint64], and[uint8])}
	BitOr  = &Builtin{"BitOr", bitwise(or[uint64], or[uint8])}
	BitXor = &Builtin{"BitXor", bitwise(xor[uint64], xor[uint8])}
	And    = &Builtin{"And", byKind{reflect.Bool: BitAnd.kinds[reflect.Uint8]}}
	Or     = &Builtin{"Or", byKind{reflect.Bool: BitOr.kinds[reflect.Uint8]}}
	Xor    = &Builtin{"Xor", byKind{reflect.Bool: BitXor.kinds[reflect.Uint8]}}
	MinLoc = &Builtin{"MinLoc", locKernels(false)}
	MaxLoc = &Builtin{"MaxLoc", locKernels(true)}
)

// For returns op on elements of type T. For MinLoc and MaxLoc, use [ForLoc].
func For[T any](op *Builtin) Operator[T] {
	kind := operandKind[T]()
	return Operator[T]{Name: op.name, Commutative: true, Apply: op.kinds[kind], ForeignHalf: kind == foreignHalfKind}
}

// ForLoc returns MinLoc or MaxLoc on elements of type L.
func ForLoc[T cmp.Ordered, L ~struct {
	Value T
	Index int
}](op *Builtin) Operator[L] {
	kind := operandKind[T]()
	return Operator[L]{Name: op.name, Commutative: true, Apply: op.kinds[kind], ForeignHalf: kind == foreignHalfKind}
}

// Elementwise returns the kernel that calls f on each pair. T may hold pointers.
func Elementwise[T any](f func(a, b T) T) Func {
	return func(dst, a, b unsafe.Pointer, n int) {
		d, x, y := view[T](dst, n), view[T](a, n), view[T](b, n)
		for i := range d {
			d[i] = f(x[i], y[i])
		}
	}
}

// Vectorwise returns the kernel that calls f on whole buffers. T may hold pointers.
func Vectorwise[T any](f func(dst, a, b []T)) Func {
	return func(dst, a, b unsafe.Pointer, n int) { f(view[T](dst, n), view[T](a, n), view[T](b, n)) }
}

func view[T any](p unsafe.Pointer, n int) []T { return unsafe.Slice((*T)(p), n) }

// inBlocks gives whole blocks of elements to bulk, which counts in blocks,
// and the rest to tail. blockBytes/size must be a power of two.
func inBlocks(bulk Func, blockBytes int, tail Func, size int) Func {
	shift := 0
	for size<<shift < blockBytes {
		shift++
	}
	return func(dst, a, b unsafe.Pointer, n int) {
		blocks := n >> shift
		if blocks > 0 {
			bulk(dst, a, b, blocks)
		}
		if rest := n - blocks<<shift; rest > 0 {
			done := blocks * blockBytes
			tail(unsafe.Add(dst, done), unsafe.Add(a, done), unsafe.Add(b, done), rest)
		}
	}
}
