package coll

import "github.com/troupe/troupe/internal/kernel"

// Float16 holds the bits of an IEEE 754 binary16: about three decimal digits, up to 65,504.
// Go's own operators take it for an integer, so convert it to compute.
//
// Every operator of this package treats it as the float that it is, and the bit operators refuse it.
// Each sum or product of two is rounded to the nearest Float16, and a tie to the even one. It
// matches neither a uint16 nor a [BFloat16]. A type that is defined from it is a plain uint16 again.
type Float16 uint16

// BFloat16 holds the upper half of a float32: about two decimal digits, and the same range. Otherwise it is like [Float16].
type BFloat16 uint16

func init() {
	kernel.Declare[Float16](kernel.Float16)
	kernel.Declare[BFloat16](kernel.BFloat16)
}

// Float32 returns x exactly.
func (x Float16) Float32() float32 { return kernel.Float16.Widen(uint16(x)) }

// Float32 returns x exactly.
func (x BFloat16) Float32() float32 { return kernel.BFloat16.Widen(uint16(x)) }

// ToFloat16 rounds each of src to the nearest Float16, and a tie to the even one. What is too
// large becomes an infinity, and a NaN stays one. It panics if dst is shorter than src.
func ToFloat16(dst []Float16, src []float32) { kernel.NarrowAll(kernel.Float16, dst, src) }

// ToBFloat16 is [ToFloat16] for a BFloat16.
func ToBFloat16(dst []BFloat16, src []float32) { kernel.NarrowAll(kernel.BFloat16, dst, src) }

// FromFloat16 converts each of src exactly. It panics if dst is shorter than src.
func FromFloat16(dst []float32, src []Float16) { kernel.WidenAll(kernel.Float16, dst, src) }

// FromBFloat16 is [FromFloat16] for a BFloat16.
func FromBFloat16(dst []float32, src []BFloat16) { kernel.WidenAll(kernel.BFloat16, dst, src) }
