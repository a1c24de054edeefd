// Command gen writes package kernel's AVX2 loops. Run it with go generate.
// It imports nothing of Troupe's.
package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	vectorBytes = 32
	unroll      = 4
	unordered   = operand.U8(3) // the comparison that is true if either side is NaN
)

// A combiner emits x = x op y. It may overwrite y.
type combiner func(x, y reg.VecVirtual)

func main() {
	build.ConstraintExpr("!purego")

	single := floats{build.VADDPS, build.VMULPS, build.VDIVPS, build.VMINPS, build.VMAXPS, build.VCMPPS}
	double := floats{build.VADDPD, build.VMULPD, build.VDIVPD, build.VMINPD, build.VMAXPD, build.VCMPPD}
	loop("sumFloat32", single.sum)
	loop("sumFloat64", double.sum)
	loop("minFloat32", single.extreme(single.min, build.VORPS))
	loop("minFloat64", double.extreme(double.min, build.VORPS))
	loop("maxFloat32", single.extreme(single.max, build.VANDPS))
	loop("maxFloat64", double.extreme(double.max, build.VANDPS))

	loop("sumInt32", plain(build.VPADDD))
	loop("sumInt64", plain(build.VPADDQ))
	loop("minInt32", plain(build.VPMINSD))
	loop("maxInt32", plain(build.VPMAXSD))
	// AVX2 has no 64-bit minimum or maximum.
	loop("minInt64", func(x, y reg.VecVirtual) { build.VBLENDVPD(greater(x, y), y, x, x) })
	loop("maxInt64", func(x, y reg.VecVirtual) { build.VBLENDVPD(greater(y, x), y, x, x) })

	begin("addAndDivideFloat32", factors)
	body(single.sumOver(factor("p")))
	begin("addAndDivideFloat64", factors)
	divisor := factor("p")
	build.VCVTPS2PD(divisor.AsX(), divisor)
	body(double.sumOver(divisor))

	halves(single)
	build.Generate()
}

type instruction func(...operand.Op)

func plain(op instruction) combiner {
	return func(x, y reg.VecVirtual) { op(y, x, x) }
}

func greater(x, y reg.VecVirtual) reg.VecVirtual {
	mask := build.YMM()
	build.VPCMPGTQ(y, x, mask)
	return mask
}

// floats holds the instructions for one width.
type floats struct{ add, multiply, divide, min, max, compare instruction }

func (f floats) sum(x, y reg.VecVirtual) {
	f.add(y, x, x)
	f.oneNaN(x, y)
}

func (f floats) product(x, y reg.VecVirtual) {
	f.multiply(y, x, x)
	f.oneNaN(x, y)
}

func (f floats) sumOver(divisor reg.VecVirtual) combiner {
	return func(x, y reg.VecVirtual) {
		f.add(y, x, x)
		f.divide(divisor, x, x)
		f.oneNaN(x, y)
	}
}

// oneNaN sets every bit of each NaN in x.
func (f floats) oneNaN(x, spare reg.VecVirtual) {
	f.compare(unordered, x, x, spare)
	build.VORPS(spare, x, x)
}

// extreme follows Go's min or max. Given two zeros the instruction returns
// its second operand, so it runs both ways round and mergeSigns picks the sign.
func (f floats) extreme(op, mergeSigns instruction) combiner {
	return func(x, y reg.VecVirtual) {
		nan, swapped := build.YMM(), build.YMM()
		f.compare(unordered, y, x, nan)
		op(x, y, swapped)
		op(y, x, x)
		mergeSigns(swapped, x, x)
		build.VORPS(nan, x, x)
	}
}

func loop(name string, combine combiner) {
	begin(name, "")
	body(combine)
}

// factors are the further parameters of a loop that scales.
const factors = ", p, q float32"

func begin(name, moreParams string) { text(name, "func(dst, a, b *byte, vectors int"+moreParams+")") }

func text(name, signature string) {
	build.TEXT(name, 0, signature)
	// A leaf gets a stack check, which is where the runtime preempts, only if its frame is this large.
	build.AllocLocal(128)
}

func pointer(param string) operand.Mem {
	return operand.Mem{Base: build.Load(build.Param(param), build.GP64())}
}

// factor returns a vector with a parameter in each element.
func factor(param string) reg.VecVirtual {
	place, err := build.Param(param).Resolve()
	if err != nil {
		panic(err)
	}
	v := build.YMM()
	build.VBROADCASTSS(place.Addr, v)
	return v
}

func body(combine combiner) {
	dst, a, b := pointer("dst"), pointer("a"), pointer("b")
	left := build.Load(build.Param("vectors"), build.GP64())

	stage := func(label, next string, width int) {
		build.Label(label)
		build.CMPQ(left, operand.U8(width))
		build.JL(operand.LabelRef(next))
		results := make([]reg.VecVirtual, width)
		for i := range results {
			x, y := build.YMM(), build.YMM()
			build.VMOVDQU(a.Offset(i*vectorBytes), x)
			build.VMOVDQU(b.Offset(i*vectorBytes), y)
			combine(x, y)
			results[i] = x
		}
		for i, x := range results {
			build.VMOVDQU(x, dst.Offset(i*vectorBytes))
		}
		for _, p := range []operand.Mem{dst, a, b} {
			build.ADDQ(operand.U32(width*vectorBytes), p.Base)
		}
		build.SUBQ(operand.U8(width), left)
		build.JMP(operand.LabelRef(label))
	}
	stage("unrolled", "single", unroll)
	stage("single", "done", 1)

	build.Label("done")
	build.VZEROUPPER()
	build.RET()
}
