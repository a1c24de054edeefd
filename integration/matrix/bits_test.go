package matrix

import (
	"math"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/sched"
)

// floats differ so much in size that a sum in another order has other bits.
var floats = element[float64]{
	"float64", func(x uint64) float64 { return math.Ldexp(float64(int64(x)), int(x%24)-70) }, coll.Sum[float64], add[float64], true,
}

func bitsOf(v []float64) []uint64 {
	bits := make([]uint64, len(v))
	for i, x := range v {
		if bits[i] = math.Float64bits(x); math.IsNaN(x) {
			bits[i] = math.MaxUint64
		}
	}
	return bits
}

// sumBits sums the same floats every time, and checks that the result is near the serial one.
func sumBits(r *rank, x trial) []uint64 {
	r.doing = x
	inputs := fromEach(r, func(rank int) []float64 { return floats.vector(rank, 0, x.count) })
	want, got := floats.fold(inputs), make([]float64, x.count)
	if x.nonblocking {
		r.ok(comm.WaitAll(start(r, x, got, inputs[r.Rank()], coll.Sum)))
	} else {
		r.ok(call(r, x, got, inputs[r.Rank()], coll.Sum))
	}
	for i := range got {
		if !(math.Abs(got[i]-want[i]) < 1e-8) {
			r.fail("element %d is %v, want about %v", i, got[i], want[i])
		}
	}
	return bitsOf(got)
}

// sameBitsEverywhere compares each algorithm's sums between ranks, and between its forms.
func sameBitsEverywhere(r *rank, _ *sampler) {
	for _, algorithm := range sched.Of(sched.Allreduce) {
		for _, count := range []int{3, 101} {
			x := trial{algorithm: algorithm, count: count, element: floats.name}
			bits := sumBits(r, x)
			all, err := coll.Allgatherv(r.ctx, r.Comm, bits)
			r.ok(err)
			sameSlice(r, "this rank's bits, beside rank 0's,", bits, all[0])
			x.nonblocking = true
			sameSlice(r, "the nonblocking form's bits", sumBits(r, x), bits)
		}
	}
}

// directIsTheLeftFold holds both forms to the exact left fold, with or without shared memory.
func directIsTheLeftFold(r *rank, s *sampler) {
	for _, algorithm := range sched.Table() {
		if !algorithm.Direct() || !algorithm.Kind.Reduces() {
			continue
		}
		for _, count := range []int{1, 101, 260 * r.Size()} {
			x := s.pick(algorithm, r.Size(), count)[0]
			x.keyed = false
			for _, x.nonblocking = range []bool{false, true} {
				begin(r, floats, x)()
			}
		}
	}
}

func extremesFollowGo(r *rank, _ *sampler) {
	special := []float64{math.NaN(), 0, math.Copysign(0, -1), 0, math.Copysign(0, -1), math.Inf(1), math.Inf(-1), 1}
	from := func(x uint64) float64 { return special[x%uint64(len(special))] }
	for _, e := range []element[float64]{
		{"min", from, coll.Min[float64], func(a, b float64) float64 { return min(a, b) }, true},
		{"max", from, coll.Max[float64], func(a, b float64) float64 { return max(a, b) }, true},
	} {
		inputs := fromEach(r, func(rank int) []float64 { return e.vector(rank, 0, 67) })
		for _, algorithm := range sched.Of(sched.Allreduce) {
			r.at("%s by %s", e.name, algorithm.Name)
			got := make([]float64, 67)
			r.ok(coll.Allreduce(r.ctx, r.Comm, got, inputs[r.Rank()], e.op, coll.Algorithm(algorithm.Name)))
			sameSlice(r, "the bits", bitsOf(got), bitsOf(e.fold(inputs)))
		}
	}
}
