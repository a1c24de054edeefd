package kernel

import (
	"math"
	"reflect"
	"unsafe"
)

// Half is a format of 16-bit floats.
type Half uint8

// The formats.
const (
	Float16  Half = iota // IEEE 754's binary16: 5 bits of exponent, and 10 of fraction
	BFloat16             // the upper half of a float32: 8 bits of exponent, and 7 of fraction
)

// These extend reflect's kinds. The first two are also codes of elements, so they never change.
const (
	float16Kind reflect.Kind = 28 + iota
	bfloat16Kind
	foreignHalfKind // another package's 16-bit float, whose format is unknown
	kindCount
)

// halfTypes is written only while the program initialises.
var halfTypes [2]reflect.Type

// Declare says that T holds floats of a format. Package coll, which lies above this one,
// calls it as it initialises, and so before any code that can name T.
func Declare[T ~uint16](h Half) { halfTypes[h] = reflect.TypeFor[T]() }

// HalfOf returns the format of a type that has been declared.
func HalfOf(t reflect.Type) (h Half, declared bool) {
	if t == halfTypes[BFloat16] {
		return BFloat16, true
	}
	return Float16, t == halfTypes[Float16]
}

// kindOf is t's Kind, but for the declared halves.
func kindOf(t reflect.Type) reflect.Kind {
	if h, declared := HalfOf(t); declared {
		return float16Kind + reflect.Kind(h)
	}
	return t.Kind()
}

// operandKind says which kernel of an operator serves T.
func operandKind[T any]() reflect.Kind {
	t := reflect.TypeFor[T]()
	if kind := t.Kind(); kind != reflect.Uint16 {
		return kind
	}
	kind := kindOf(t)
	if _, isFloat := any((*T)(nil)).(interface{ Float32() float32 }); isFloat && kind == reflect.Uint16 {
		return foreignHalfKind
	}
	return kind
}

// The bits of a float32, unless they say otherwise.
const (
	signBit         = 1 << 31
	infinity        = 0xff << 23
	quietBit        = 1 << 22
	float16Infinity = 0x1f << 10 // of a Float16
	rebias          = (127 - 15) << 23
)

// Widen returns a half's value. As the processor does, it quiets a Float16 that is a signalling NaN.
func (h Half) Widen(x uint16) float32 {
	bits := h.WidenBits(x)
	if h == Float16 && bits&^signBit > infinity {
		bits |= quietBit
	}
	return math.Float32frombits(bits)
}

// WidenBits returns the bits of the float32 that equals a half, or that is the same NaN.
func (h Half) WidenBits(x uint16) uint32 {
	if h == BFloat16 {
		return uint32(x) << 16
	}
	sign, magnitude := uint32(x)<<16&signBit, uint32(x&0x7fff)
	switch {
	case magnitude >= float16Infinity:
		return sign | infinity | magnitude<<13
	case magnitude < 1<<10:
		return sign | math.Float32bits(float32(magnitude)*0x1p-24)
	}
	return sign | (magnitude<<13 + rebias)
}

// Narrow rounds to the nearest half, and a tie to the even one. A NaN becomes quiet, and keeps the top of its payload.
func (h Half) Narrow(f float32) uint16 {
	bits := math.Float32bits(f)
	sign, magnitude := uint16(bits>>16)&0x8000, bits&^signBit
	switch {
	case h == BFloat16 && magnitude > infinity:
		return uint16((bits | quietBit) >> 16)
	case h == BFloat16:
		return uint16(roundOff(bits, 16))
	case magnitude > infinity:
		return sign | uint16((magnitude|quietBit)>>13)&0x7fff
	case magnitude < rebias+1<<23:
		// The last place of a float32 from 0.5 up is that of a subnormal Float16, so the addition rounds.
		return sign | uint16(math.Float32bits(math.Float32frombits(magnitude)+0.5))
	}
	return sign | uint16(min(roundOff(magnitude-rebias, 13), float16Infinity))
}

// NarrowBits is the reverse of WidenBits, and reports whether there is such a half.
func (h Half) NarrowBits(bits uint32) (x uint16, exact bool) {
	x = h.Narrow(math.Float32frombits(bits))
	if bits&^signBit > infinity && bits&quietBit == 0 {
		x &^= [...]uint16{Float16: quietBit >> 13, BFloat16: quietBit >> 16}[h]
	}
	return x, h.WidenBits(x) == bits
}

// roundOff drops the low bits, rounding to nearest even. A carry out of the fraction rightly raises the exponent.
func roundOff(bits uint32, dropped uint) uint32 {
	return (bits + 1<<(dropped-1) - 1 + bits>>dropped&1) >> dropped
}

// WidenAll converts src into the start of dst, which must be as long.
func WidenAll[T ~uint16](h Half, dst []float32, src []T) {
	dst = dst[:len(src):len(dst)]
	for i := widenVectors(h, first(dst), first(src), len(src)); i < len(src); i++ {
		dst[i] = h.Widen(uint16(src[i]))
	}
}

// NarrowAll converts src into the start of dst, which must be as long.
func NarrowAll[T ~uint16](h Half, dst []T, src []float32) {
	dst = dst[:len(src):len(dst)]
	for i := narrowVectors(h, first(dst), first(src), len(src)); i < len(src); i++ {
		dst[i] = T(h.Narrow(src[i]))
	}
}

func first[T any](data []T) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(data)) }

// The kernels compute in float32 and round to the half. A float32 has over twice a half's
// precision, so a sum or product comes out as if it had been rounded only once.

func (h Half) add(dst, a, b unsafe.Pointer, n int) {
	d, x, y := view[uint16](dst, n), view[uint16](a, n), view[uint16](b, n)
	for i := range d {
		d[i] = h.Narrow(oneNaN(h.Widen(x[i]) + h.Widen(y[i])))
	}
}

func (h Half) multiply(dst, a, b unsafe.Pointer, n int) {
	d, x, y := view[uint16](dst, n), view[uint16](a, n), view[uint16](b, n)
	for i := range d {
		d[i] = h.Narrow(oneNaN(h.Widen(x[i]) * h.Widen(y[i])))
	}
}

func (h Half) least(dst, a, b unsafe.Pointer, n int) {
	d, x, y := view[uint16](dst, n), view[uint16](a, n), view[uint16](b, n)
	for i := range d {
		d[i] = h.Narrow(oneNaN(min(h.Widen(x[i]), h.Widen(y[i]))))
	}
}

func (h Half) greatest(dst, a, b unsafe.Pointer, n int) {
	d, x, y := view[uint16](dst, n), view[uint16](a, n), view[uint16](b, n)
	for i := range d {
		d[i] = h.Narrow(oneNaN(max(h.Widen(x[i]), h.Widen(y[i]))))
	}
}

// blend sets dst = p·a + q·b.
func (h Half) blend(dst, a, b unsafe.Pointer, n int, p, q float32) {
	d, x, y := view[uint16](dst, n), view[uint16](a, n), view[uint16](b, n)
	for i := range d {
		// The conversions forbid a fused multiply-add, whose result depends on operand order.
		d[i] = h.Narrow(oneNaN(float32(p*h.Widen(x[i])) + float32(q*h.Widen(y[i]))))
	}
}
