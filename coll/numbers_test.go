package coll_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/sched"
	"github.com/troupe/troupe/internal/worldtest"
)

type half interface {
	coll.Float16 | coll.BFloat16
	Float32() float32
}

func halves[H half](values ...float32) []H {
	converted := make([]H, len(values))
	switch dst := any(converted).(type) {
	case []coll.Float16:
		coll.ToFloat16(dst, values)
	case []coll.BFloat16:
		coll.ToBFloat16(dst, values)
	}
	return converted
}

func checkHalfOperators[H half](ctx context.Context, t *testing.T, c *comm.Comm) {
	own := halves[H]([]float32{-3, 0.5, -2}[c.Rank()])
	for i, op := range []coll.Op[H]{coll.Sum[H], coll.Prod[H], coll.Min[H], coll.Max[H], coll.Avg[H]} {
		got, want := slices.Repeat(own, 37), halves[H](-4.5, 3, -3, 0.5, -1.5)[i]
		worldtest.Is(t, coll.Allreduce(ctx, c, got, got, op), nil)
		worldtest.Equal(t, "the result", got, slices.Repeat([]H{want}, 37))
		value, err := coll.AllreduceValue(ctx, c, own[0], op)
		worldtest.Is(t, err, nil)
		worldtest.Equal(t, "the value", value, want)
	}
	for index, op := range []coll.Op[coll.Loc[H]]{coll.MinLoc[H], coll.MaxLoc[H]} {
		found := []coll.Loc[H]{{own[0], c.Rank()}}
		worldtest.Is(t, coll.Allreduce(ctx, c, found, found, op), nil)
		worldtest.Equal(t, "the index", found[0].Index, index)
	}
	for _, op := range []coll.Op[H]{coll.BitAnd[H], coll.BitOr[H], coll.BitXor[H]} {
		worldtest.Is(t, coll.Allreduce(ctx, c, own, own, op), faults.ErrArgument, "not defined on coll.")
	}
	worldtest.Is(t, coll.Scan(ctx, c, own, own, coll.Avg), faults.ErrArgument, "Avg")
	worldtest.Is(t, coll.Exscan(ctx, c, own, own, coll.Avg), faults.ErrArgument, "Avg")
}

func TestOperatorsTakeHalvesForFloats(t *testing.T) {
	worldtest.Inproc.Run(t, 3, func(ctx context.Context, c *comm.Comm) error {
		checkHalfOperators[coll.Float16](ctx, t, c)
		checkHalfOperators[coll.BFloat16](ctx, t, c)
		return nil
	})
}

type foreignHalf uint16

func (foreignHalf) Float32() float32 { return 0 }

func TestAnotherPackagesHalfIsNeverAnInteger(t *testing.T) {
	worldtest.Inproc.Run(t, 2, func(ctx context.Context, c *comm.Comm) error {
		x, found := []foreignHalf{1}, []coll.Loc[foreignHalf]{{}}
		for _, op := range []coll.Op[foreignHalf]{coll.Sum[foreignHalf], coll.Prod[foreignHalf], coll.Min[foreignHalf], coll.Max[foreignHalf]} {
			worldtest.Is(t, coll.Allreduce(ctx, c, x, x, op), faults.ErrArgument, "foreignHalf", "coll.Float16")
		}
		worldtest.Is(t, coll.Allreduce(ctx, c, found, found, coll.MaxLoc), faults.ErrArgument, "coll.Float16")
		worldtest.Is(t, worldtest.Second(coll.AllreduceValue(ctx, c, x[0], coll.Sum)), faults.ErrArgument, "coll.Float16")
		return coll.Bcast(ctx, c, x, 0)
	})
}

// passes sends a slice or a value to the rank itself, and receives it as another type.
func passes[To, From any](ctx context.Context, c *comm.Comm, sent From, asValue bool) (got To, err error) {
	if asValue {
		comm.IsendValue(ctx, c, sent, 0, 0)
		got, _, err = comm.RecvValue[To](ctx, c, 0, 0)
		return got, err
	}
	buf := make([]To, 1)
	comm.Isend(ctx, c, []From{sent}, 0, 0)
	_, err = comm.Recv(ctx, c, buf, 0, 0)
	return buf[0], err
}

func TestHalvesMatchNoOtherType(t *testing.T) {
	worldtest.Inproc.Run(t, 1, func(ctx context.Context, c *comm.Comm) error {
		third, many := halves[coll.Float16](1.0 / 3)[0], [20]coll.Float16{7: 0x3555}
		for _, asValue := range []bool{false, true} {
			worldtest.Is(t, worldtest.Second(passes[uint16](ctx, c, third, asValue)), faults.ErrMismatch)
			worldtest.Is(t, worldtest.Second(passes[coll.BFloat16](ctx, c, third, asValue)), faults.ErrMismatch)
			worldtest.Is(t, worldtest.Second(passes[coll.BFloat16](ctx, c, uint16(1), asValue)), faults.ErrMismatch)
			worldtest.Is(t, worldtest.Second(passes[[20]uint16](ctx, c, many, asValue)), faults.ErrMismatch)
			worldtest.Is(t, worldtest.Second(passes[[20]coll.BFloat16](ctx, c, many, asValue)), faults.ErrMismatch)
		}
		widened, err := passes[[]float64](ctx, c, many, true)
		worldtest.Is(t, err, nil)
		worldtest.Equal(t, "a widened half", widened[7], float64(third.Float32()))

		type mixed struct {
			One   coll.Float16
			Few   []coll.BFloat16
			Many  []coll.Float16
			Index map[coll.Float16]int
		}
		sent := mixed{0x7c01, []coll.BFloat16{0xff81, 0x8000, 1}, many[:], map[coll.Float16]int{0: 1, 0x8000: 2}}
		got, err := passes[mixed](ctx, c, sent, true)
		worldtest.Equal(t, "a value of halves", got, sent)
		return err
	})
	errs := worldtest.Errors(worldtest.Context(t), worldtest.Inproc.New(t, 2), func(ctx context.Context, c *comm.Comm) error {
		if c.Rank() == 0 {
			return coll.Allreduce(ctx, c, []coll.Float16{0}, []coll.Float16{0}, coll.Sum)
		}
		return coll.Allreduce(ctx, c, []coll.BFloat16{0}, []coll.BFloat16{0}, coll.Sum)
	})
	for _, err := range errs {
		worldtest.Is(t, err, faults.ErrMismatch, "× Float16", "× BFloat16")
	}
}

// reduceBy runs a reduction of any kind on blocks of src's length, and returns this rank's result, or nil.
func reduceBy[T any](ctx context.Context, t *testing.T, c *comm.Comm, algorithm *sched.Algorithm, src []T, op coll.Op[T]) []T {
	dst, forced := make([]T, len(src)), coll.Algorithm(algorithm.Name)
	switch algorithm.Kind {
	case sched.Allreduce:
		worldtest.Is(t, coll.Allreduce(ctx, c, dst, src, op, forced), nil)
	case sched.ReduceScatter:
		worldtest.Is(t, coll.ReduceScatter(ctx, c, dst, slices.Repeat(src, c.Size()), op, forced), nil)
	default:
		worldtest.Is(t, comm.WaitAll(coll.Ireduce(ctx, c, dst, src, op, 2, forced)), nil)
		if c.Rank() != 2 {
			return nil
		}
	}
	return dst
}

func TestAvgByEveryAlgorithm(t *testing.T) {
	const size, length = 7, 700
	operands := func(rank int) (values []float32) {
		for r := rand.New(rand.NewPCG(1, uint64(rank))); len(values) < length; {
			// Among Float16, a sum of the second would overflow, and a seventh of the third underflow.
			values = append(values, r.Float32()+float32(rank), 65504, 0x1p-24, r.Float32())
		}
		return values
	}
	means := make([]float64, length)
	for rank := range size {
		for i, x := range halves[coll.Float16](operands(rank)...) {
			means[i] += float64(x.Float32()) / size
		}
	}
	body := func(ctx context.Context, c *comm.Comm) error {
		own := operands(c.Rank())
		for _, algorithm := range slices.Concat(sched.Of(sched.Allreduce), sched.Of(sched.Reduce), sched.Of(sched.ReduceScatter)) {
			sums := reduceBy(ctx, t, c, algorithm, own, coll.Sum)
			for i, got := range reduceBy(ctx, t, c, algorithm, own, coll.Avg) {
				if got != sums[i]/size {
					return fmt.Errorf("%v by %s: element %d is %v, and its sum %v", algorithm.Kind, algorithm.Name, i, got, sums[i])
				}
			}
			mean := reduceBy(ctx, t, c, algorithm, halves[coll.Float16](own...), coll.Avg)
			for i, got := range mean {
				if !(math.Abs(float64(got.Float32())-means[i]) <= means[i]/400) {
					return fmt.Errorf("%v by %s: half %d is %v, want %v", algorithm.Kind, algorithm.Name, i, got.Float32(), means[i])
				}
			}
			if algorithm.Kind == sched.Allreduce {
				first := slices.Clone(mean)
				worldtest.Is(t, coll.Bcast(ctx, c, first, 0), nil)
				worldtest.Equal(t, "has rank 0's bits", slices.Equal(mean, first), true)
			}
		}
		return nil
	}
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) { path.Run(t, size, body) })
	worldtest.Inproc.Run(t, size, body, worldtest.OnHosts([]int{0, 1, 0, 2, 0, 1, 0}))
}

// appendDigits is associative, and shows the order of its operands.
var appendDigits = coll.NewVectorOp(func(dst, a, b []int64) {
	for i := range dst {
		shifted := a[i]
		for rest := b[i]; rest > 0; rest /= 10 {
			shifted *= 10
		}
		dst[i] = shifted + b[i]
	}
})

func TestReduceScatterv(t *testing.T) {
	body := func(ctx context.Context, c *comm.Comm) error {
		me, inOrder := c.Rank(), map[int]int{1: 1, 2: 12, 6: 123456}[c.Size()]
		for step := range 6 {
			src := blocksBy(c.Size(), func(to int) []int64 { return worldtest.Filled(len(blockFor(0, to, step))+to%2, me+1) })
			dst := make([]int64, len(src[me]))
			if step%2 == 1 {
				dst = src[me]
			}
			worldtest.Is(t, coll.ReduceScatterv(ctx, c, dst, src, appendDigits), nil)
			worldtest.Equal(t, fmt.Sprint("step ", step, " is right"), worldtest.All(dst, inOrder), true)
		}
		mean, src := make([]float64, me), make([][]float64, c.Size())
		for to := range src {
			src[to] = slices.Repeat([]float64{float64(2*me + to)}, to)
		}
		worldtest.Is(t, coll.ReduceScatterv(ctx, c, mean, src, coll.Avg, coll.Key("mean")), nil)
		worldtest.Equal(t, "the mean", mean, slices.Repeat([]float64{float64(c.Size() - 1 + me)}, me))
		return nil
	}
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		for _, size := range []int{1, 2, 6} {
			path.Run(t, size, body)
		}
	})
	worldtest.Inproc.Run(t, 6, body, worldtest.OnHosts([]int{0, 1, 0, 2, 0, 1}))
}

func TestReduceScattervRefusesWhatDoesNotFit(t *testing.T) {
	worldtest.Inproc.Run(t, 2, func(ctx context.Context, c *comm.Comm) error {
		me, src := c.Rank(), [][]int{{1, 2}, {3, 4}}
		worldtest.Is(t, coll.ReduceScatterv(ctx, c, []int{0}, src, coll.Sum), faults.ErrArgument, "dst has 1")
		worldtest.Is(t, coll.ReduceScatterv(ctx, c, src[1-me], src, coll.Sum), faults.ErrArgument, "overlaps")
		worldtest.Is(t, coll.ReduceScatterv(ctx, c, src[me], src[:1], coll.Sum), faults.ErrArgument, "one for each")
		worldtest.Is(t, coll.ReduceScatterv(ctx, c, src[me], src, coll.Sum, coll.Algorithm("ring")), faults.ErrArgument, "only direct")
		worldtest.Is(t, coll.ReduceScatterv(ctx, c, src[me], src, coll.NewVectorOp[int](nil)), faults.ErrArgument, "nil")
		if err := coll.ReduceScatterv(ctx, c, src[me], src, coll.NewVectorOp(func(_, _, _ []int) { panic("no") })); err == nil {
			t.Error("an operator that panics went unnoticed")
		}
		nothing := [][]struct{}{{{}}, {{}, {}}}
		worldtest.Is(t, coll.ReduceScatterv(ctx, c, nothing[me], nothing, coll.NewVectorOp(func(_, _, _ []struct{}) {})), nil)
		src[me] = src[me][:1]
		worldtest.Is(t, coll.ReduceScatterv(ctx, c, src[me], src, coll.Sum), faults.ErrMismatch, "other lengths")
		return nil
	})
}

// BenchmarkAllreduceOfHalves reduces as many elements of each type as make 16 MiB of halves.
func BenchmarkAllreduceOfHalves(b *testing.B) {
	b.Run("float32/Sum", timeAllreduce(coll.Sum[float32]))
	b.Run("Float16/Sum", timeAllreduce(coll.Sum[coll.Float16]))
	b.Run("BFloat16/Sum", timeAllreduce(coll.Sum[coll.BFloat16]))
	b.Run("float32/Avg", timeAllreduce(coll.Avg[float32]))
	b.Run("Float16/Avg", timeAllreduce(coll.Avg[coll.Float16]))
	b.Run("BFloat16/Avg", timeAllreduce(coll.Avg[coll.BFloat16]))
}

func timeAllreduce[T coll.Float](op coll.Op[T]) func(*testing.B) {
	return func(b *testing.B) {
		for _, path := range []worldtest.Path{worldtest.Inproc, worldtest.Processes} {
			b.Run(string(path), func(b *testing.B) {
				comms, buffers := path.New(b, 2), make([][]T, 4)
				for i := range buffers {
					buffers[i] = slices.Repeat([]T{0x3c00}, 8<<20)
				}
				b.ResetTimer()
				worldtest.Together(b, comms, func(ctx context.Context, c *comm.Comm) (err error) {
					for i := 0; i < b.N && err == nil; i++ {
						err = coll.Allreduce(ctx, c, buffers[c.Rank()], buffers[2+c.Rank()], op)
					}
					return err
				})
				b.StopTimer()
			})
		}
	}
}
