package coll

import (
	"cmp"

	"github.com/troupe/troupe/internal/kernel"
)

// Op is the operator of a reduction: [Sum], [Min] and the like, passed without
// calling them, or the result of [NewOp] or [NewVectorOp]. It is a function type so that Go
// infers T, and refuses an operator that doesn't suit the elements.
type Op[T any] func() Operator[T]

// Operator is what an [Op] returns. Only this package makes or uses one.
type Operator[T any] struct{ kernel *kernel.Operator }

// Integer is any integer type.
type Integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr
}

// Number is any integer, floating-point or complex type.
type Number interface {
	Integer | ~float32 | ~float64 | ~complex64 | ~complex128
}

// Float is any real floating-point type.
type Float interface {
	~float32 | ~float64 | Float16 | BFloat16
}

// Avg gives the mean over the ranks, at the cost of a [Sum]. A scan refuses it.
//
// For float32 and float64 that is the sum divided by the number of ranks. For [Float16] and [BFloat16],
// each step gives the mean so far, rounded. So the result lies between the least and the greatest operand.
func Avg[T Float]() Operator[T] { return Operator[T]{kernel: kernel.For[T](kernel.Avg)} }

// Sum adds. Integers wrap around, as they do in Go.
func Sum[T Number]() Operator[T] { return Operator[T]{kernel: kernel.For[T](kernel.Sum)} }

// Prod multiplies. Integers wrap around, as they do in Go.
func Prod[T Number]() Operator[T] { return Operator[T]{kernel: kernel.For[T](kernel.Prod)} }

// Min keeps the least value. As with Go's min, NaN wins, and -0 is less than 0.
func Min[T cmp.Ordered]() Operator[T] { return Operator[T]{kernel: kernel.For[T](kernel.Min)} }

// Max keeps the greatest value. As with Go's max, NaN wins, and 0 is greater than -0.
func Max[T cmp.Ordered]() Operator[T] { return Operator[T]{kernel: kernel.For[T](kernel.Max)} }

// BitAnd keeps the bits that are set on every rank.
func BitAnd[T Integer]() Operator[T] { return Operator[T]{kernel: kernel.For[T](kernel.BitAnd)} }

// BitOr keeps the bits that are set on any rank.
func BitOr[T Integer]() Operator[T] { return Operator[T]{kernel: kernel.For[T](kernel.BitOr)} }

// BitXor keeps the bits that are set on an odd number of ranks.
func BitXor[T Integer]() Operator[T] { return Operator[T]{kernel: kernel.For[T](kernel.BitXor)} }

// And is true if every rank's value is.
func And[T ~bool]() Operator[T] { return Operator[T]{kernel: kernel.For[T](kernel.And)} }

// Or is true if any rank's value is.
func Or[T ~bool]() Operator[T] { return Operator[T]{kernel: kernel.For[T](kernel.Or)} }

// Xor is true if an odd number of ranks' values are.
func Xor[T ~bool]() Operator[T] { return Operator[T]{kernel: kernel.For[T](kernel.Xor)} }

// Loc is a value and where it was found, such as a rank or a position.
type Loc[T any] struct {
	Value T
	Index int
}

// MinLoc keeps the value that [Min] would, with the lowest index that has it.
func MinLoc[T cmp.Ordered]() Operator[Loc[T]] {
	return Operator[Loc[T]]{kernel: kernel.For[T](kernel.MinLoc)}
}

// MaxLoc keeps the value that [Max] would, with the lowest index that has it.
func MaxLoc[T cmp.Ordered]() Operator[Loc[T]] {
	return Operator[Loc[T]]{kernel: kernel.For[T](kernel.MaxLoc)}
}

// OpOption is an option of [NewOp] and [NewVectorOp].
type OpOption func(*opOptions)

type opOptions struct {
	name        string
	commutative bool
}

// Commutative promises that f(a, b) equals f(b, a), which admits faster algorithms.
func Commutative() OpOption { return func(o *opOptions) { o.commutative = true } }

// Named names an operator, so that ranks which pass different ones get ErrMismatch.
func Named(name string) OpOption { return func(o *opOptions) { o.name = name } }

// NewOp makes an operator of f, which must be associative. Unless it is
// [Commutative], a always comes from lower ranks than b. f may run on any
// goroutine, and on several at once; it must not change what a or b points to.
//
// f's rank waits for it. So it may call getters, such as Name and Info, but a
// call that communicates or waits returns ErrArgument. If f panics or calls
// runtime.Goexit, the collective fails.
func NewOp[T any](f func(a, b T) T, opts ...OpOption) Op[T] {
	if f == nil {
		return customOp[T](nil, opts)
	}
	return customOp[T](kernel.Elementwise(f), opts)
}

// NewVectorOp is [NewOp] for an f that sets each dst[i] to a[i] op b[i], which saves a call for each
// element. The three have one length, and may be any part of the vectors. dst is a, or b, or overlaps
// neither. They may be another rank's memory, so f must write only dst, and keep none of them.
func NewVectorOp[T any](f func(dst, a, b []T), opts ...OpOption) Op[T] {
	if f == nil {
		return customOp[T](nil, opts)
	}
	return customOp[T](kernel.Vectorwise(f), opts)
}

// customOp takes a nil kernel, which the collective reports as a mistake.
func customOp[T any](apply kernel.Func, opts []OpOption) Op[T] {
	options := opOptions{name: "unnamed"}
	for _, set := range opts {
		if set != nil {
			set(&options)
		}
	}
	op := Operator[T]{kernel: &kernel.Operator{Name: options.name, Commutative: options.commutative, Apply: apply, Custom: true}}
	return func() Operator[T] { return op }
}
