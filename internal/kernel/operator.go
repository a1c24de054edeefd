// Package kernel holds the loops that combine, convert and rearrange buffers, and
// says which element types may travel as raw memory. Of Troupe's packages it
// imports only faults. Any goroutine may use it.
//
// A NaN that a built-in arithmetic kernel returns has every bit set. Hardware
// would pick a payload by operand order and architecture, and ranks would differ.
package kernel

import (
	"reflect"
	"unsafe"
)

// Func sets dst[i] = a[i] op b[i] for n elements. dst is a, b, or overlaps
// neither. Elements without pointers may have any alignment.
type Func func(dst, a, b unsafe.Pointer, n int)

// Operator is a reduction over elements of one type. Nothing changes it once it is made.
type Operator struct {
	Name string
	// An operator has one of these two, or neither if it isn't defined on the type.
	Apply       Func
	Weighted    WeightedFunc
	Commutative bool
	Custom      bool // it runs the user's code
	// ForeignHalf says that the elements are another package's 16-bit floats, on which no arithmetic is defined.
	ForeignHalf bool
}

// Combine runs the operator's kernel, of either sort.
func (o *Operator) Combine(dst, a, b unsafe.Pointer, n int, w Weights) {
	if o.Weighted != nil {
		o.Weighted(dst, a, b, n, w)
	} else {
		o.Apply(dst, a, b, n)
	}
}

// Builtin is a predefined operator, for each kind of element.
// A named type shares the operator of its kind, so finding one allocates nothing.
type Builtin [kindCount]Operator

func newBuiltin(name string, kernels byKind) *Builtin {
	op := new(Builtin)
	for kind, apply := range kernels {
		op[kind] = Operator{Name: name, Apply: apply, Commutative: true, ForeignHalf: reflect.Kind(kind) == foreignHalfKind}
	}
	return op
}

type byKind [kindCount]Func

// The predefined operators. Nothing changes them.
var (
	Sum    = newBuiltin("Sum", vectorSum(portableSum()))
	Prod   = newBuiltin("Prod", vectorProd(portableProd()))
	Min    = newBuiltin("Min", vectorMin(portableMin()))
	Max    = newBuiltin("Max", vectorMax(portableMax()))
	BitAnd = newBuiltin("BitAnd", bitwise(and[uint64], and[uint8]))
	BitOr  = newBuiltin("BitOr", bitwise(or[uint64], or[uint8]))
	BitXor = newBuiltin("BitXor", bitwise(xor[uint64], xor[uint8]))
	And    = newBuiltin("And", byKind{reflect.Bool: BitAnd[reflect.Uint8].Apply})
	Or     = newBuiltin("Or", byKind{reflect.Bool: BitOr[reflect.Uint8].Apply})
	Xor    = newBuiltin("Xor", byKind{reflect.Bool: BitXor[reflect.Uint8].Apply})
	MinLoc = newBuiltin("MinLoc", locKernels(false))
	MaxLoc = newBuiltin("MaxLoc", locKernels(true))
)

// For returns op on elements of type T. For MinLoc and MaxLoc, T is the type of the value beside the index.
func For[T any](op *Builtin) *Operator { return &op[operandKind[T]()] }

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
