package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	nearestEven = operand.U8(0) // VCVTPS2PH's rounding
	halfBits    = operand.U8(16)
)

// A lifter makes a combiner of 16 halves from one of 8 float32. It may emit constants, so it runs before the loop.
type lifter func(combiner) combiner

func halves(single floats) {
	for _, format := range []struct {
		name string
		lift lifter
	}{{"Float16", liftFloat16}, {"BFloat16", liftBFloat16}} {
		lifted := func(name string, combine combiner) {
			begin(name+format.name, "")
			body(format.lift(combine))
		}
		lifted("sum", single.sum)
		lifted("prod", single.product)
		lifted("min", single.extreme(single.min, build.VORPS))
		lifted("max", single.extreme(single.max, build.VANDPS))

		begin("blend"+format.name, factors)
		p, q := factor("p"), factor("q")
		body(format.lift(func(x, y reg.VecVirtual) {
			single.multiply(p, x, x)
			single.multiply(q, y, y)
			single.sum(x, y)
		}))
	}
	conversions()
}

func liftFloat16(combine combiner) combiner {
	return func(x, y reg.VecVirtual) {
		upperX, upperY := build.YMM(), build.YMM()
		build.VEXTRACTF128(operand.U8(1), x, upperX.AsX())
		build.VEXTRACTF128(operand.U8(1), y, upperY.AsX())
		for _, v := range []reg.VecVirtual{x, y, upperX, upperY} {
			build.VCVTPH2PS(v.AsX(), v)
		}
		combine(x, y)
		combine(upperX, upperY)
		build.VCVTPS2PH(nearestEven, x, x.AsX())
		build.VCVTPS2PH(nearestEven, upperX, upperX.AsX())
		build.VINSERTF128(operand.U8(1), upperX.AsX(), x, x)
	}
}

// liftBFloat16 takes the even and the odd elements apart, which needs no shuffle.
func liftBFloat16(combine combiner) combiner {
	upper, round := constant(0xffff0000), newRounder()
	return func(x, y reg.VecVirtual) {
		evenX, evenY := build.YMM(), build.YMM()
		build.VPSLLD(halfBits, x, evenX)
		build.VPSLLD(halfBits, y, evenY)
		combine(evenX, evenY)
		round(evenX)
		build.VPAND(upper, x, x)
		build.VPAND(upper, y, y)
		combine(x, y)
		round(x)
		build.VPSRLD(halfBits, evenX, evenX)
		build.VPBLENDW(operand.U8(0x55), evenX, x, x)
	}
}

// newRounder returns what emits the rounding of each float32 to its upper half. It leaves a NaN as it is.
func newRounder() func(x reg.VecVirtual) {
	one, belowHalf := constant(1), constant(0x7fff)
	return func(x reg.VecVirtual) {
		carry, nan := build.YMM(), build.YMM()
		build.VPSRLD(halfBits, x, carry)
		build.VPAND(one, carry, carry)
		build.VPADDD(belowHalf, carry, carry)
		build.VCMPPS(unordered, x, x, nan)
		build.VPANDN(carry, nan, carry)
		build.VPADDD(carry, x, x)
	}
}

func constant(bits uint32) reg.VecVirtual {
	word, v := build.GP32(), build.YMM()
	build.MOVL(operand.U32(bits), word)
	build.VMOVD(word, v.AsX())
	build.VPBROADCASTD(v.AsX(), v)
	return v
}

func conversions() {
	const wide, narrow = vectorBytes, vectorBytes / 2
	beginConversion("widenFloat16")
	convert(wide, narrow, func(dst, src operand.Mem, x reg.VecVirtual) {
		build.VCVTPH2PS(src, x)
		build.VMOVDQU(x, dst)
	})
	beginConversion("narrowFloat16")
	convert(narrow, wide, func(dst, src operand.Mem, x reg.VecVirtual) {
		build.VMOVDQU(src, x)
		build.VCVTPS2PH(nearestEven, x, dst)
	})
	beginConversion("widenBFloat16")
	convert(wide, narrow, func(dst, src operand.Mem, x reg.VecVirtual) {
		build.VPMOVZXWD(src, x)
		build.VPSLLD(halfBits, x, x)
		build.VMOVDQU(x, dst)
	})
	beginConversion("narrowBFloat16")
	quiet, round := constant(1<<22), newRounder()
	convert(narrow, wide, func(dst, src operand.Mem, x reg.VecVirtual) {
		nan, upper := build.YMM(), build.XMM()
		build.VMOVDQU(src, x)
		build.VCMPPS(unordered, x, x, nan)
		build.VPAND(quiet, nan, nan)
		build.VPOR(nan, x, x)
		round(x)
		build.VPSRLD(halfBits, x, x)
		build.VEXTRACTI128(operand.U8(1), x, upper)
		build.VPACKUSDW(upper, x.AsX(), x.AsX())
		build.VMOVDQU(x.AsX(), dst)
	})
}

func beginConversion(name string) { text(name, "func(dst, src *byte, vectors int)") }

// convert emits a loop over one or more vectors of 8 elements, each of which takes so many bytes in dst and src.
func convert(dstBytes, srcBytes int, one func(dst, src operand.Mem, x reg.VecVirtual)) {
	dst, src := pointer("dst"), pointer("src")
	left := build.Load(build.Param("vectors"), build.GP64())
	build.Label("next")
	one(dst, src, build.YMM())
	build.ADDQ(operand.U32(dstBytes), dst.Base)
	build.ADDQ(operand.U32(srcBytes), src.Base)
	build.DECQ(left)
	build.JG(operand.LabelRef("next"))
	build.VZEROUPPER()
	build.RET()
}
