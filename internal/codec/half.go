package codec

import (
	"reflect"

	"github.com/troupe/troupe/internal/kernel"
)

// A half float travels as the float32 that equals it, so that no receiver takes its bits
// for an integer's or for the other format's. A packed list keeps two bytes for each.

func unsignedFormOf(t reflect.Type) form {
	if h, declared := kernel.HalfOf(t); declared {
		return float16Form + form(h)
	}
	return uintForm
}

func (f form) isHalf() bool      { return f == float16Form || f == bfloat16Form }
func (f form) half() kernel.Half { return kernel.Half(f - float16Form) }

// assignHalf reports whether a half can hold a float32 exactly.
func assignHalf(t *token, v reflect.Value, p *plan) bool {
	bits, exact := p.form.half().NarrowBits(uint32(t.n))
	if exact {
		v.SetUint(uint64(bits))
	}
	return exact
}
