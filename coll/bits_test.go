package coll_test

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/sched"
	"github.com/troupe/troupe/internal/worldtest"
)

// roundedSum returns a sum whose last bits depend on the order of its additions, once all ranks have the same.
func roundedSum(t *testing.T, ranks []*comm.Comm, length int, algorithm string) []float64 {
	t.Helper()
	sums := make([][]float64, len(ranks))
	worldtest.Together(t, ranks, func(ctx context.Context, c *comm.Comm) error {
		random, sum := rand.New(rand.NewPCG(6, uint64(c.Rank()))), make([]float64, length)
		for i := range sum {
			sum[i] = math.Ldexp(random.NormFloat64(), random.IntN(20))
		}
		sums[c.Rank()] = sum
		return coll.Allreduce(ctx, c, sum, sum, coll.Sum, coll.Algorithm(algorithm))
	})
	for rank, sum := range sums {
		if !slices.Equal(sum, sums[0]) {
			t.Errorf("%s of %d: rank %d has other bits than rank 0", algorithm, length, rank)
		}
	}
	return sums[0]
}

func TestAllreduceGivesTheSameBitsOnEveryRankRunAndPath(t *testing.T) {
	reference := worldtest.Inproc.New(t, 5)
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		ranks := path.New(t, 5)
		for _, algorithm := range sched.Of(sched.Allreduce) {
			for _, length := range []int{20, 5000} {
				if !slices.Equal(roundedSum(t, ranks, length, algorithm.Name), roundedSum(t, reference, length, algorithm.Name)) {
					t.Errorf("%s of %d has other bits than in another run", algorithm.Name, length)
				}
			}
		}
	})
}

func TestASwapOrAFallbackKeepsTheBits(t *testing.T) {
	swapped, fallen := worldtest.Inproc.New(t, 5), worldtest.Processes.New(t, 5, comm.WithVar("shm_limit", "0"))
	want := roundedSum(t, swapped, 5000, "auto")
	worldtest.Together(t, swapped, func(ctx context.Context, c *comm.Comm) error { return c.SwapNetmod(ctx, "tcp") })
	for name, ranks := range map[string][]*comm.Comm{"swap": swapped, "fallback": fallen} {
		if !slices.Equal(roundedSum(t, ranks, 5000, "auto"), want) {
			t.Errorf("a %s has changed the bits", name)
		}
		worldtest.Equal(t, "netmod after a "+name, ranks[0].Netmod(), "tcp")
	}
}

func TestMinAndMaxTreatNaNAndZerosAsGoDoes(t *testing.T) {
	special := []float64{math.NaN(), math.Copysign(0, -1), 0, 1, math.Inf(-1)}
	var operands [2][]float64
	var least, greatest []float64
	for _, a := range special {
		for _, b := range special {
			operands[0], operands[1] = append(operands[0], a), append(operands[1], b)
			least, greatest = append(least, min(a, b)), append(greatest, max(a, b))
		}
	}
	worldtest.Inproc.Run(t, 2, func(ctx context.Context, c *comm.Comm) error {
		got := make([]float64, len(least))
		for _, algorithm := range []string{"direct", "recursive-doubling"} {
			worldtest.Is(t, coll.Allreduce(ctx, c, got, operands[c.Rank()], coll.Min, coll.Algorithm(algorithm)), nil)
			worldtest.Equal(t, "Min", got, least)
			worldtest.Is(t, coll.Allreduce(ctx, c, got, operands[c.Rank()], coll.Max, coll.Algorithm(algorithm)), nil)
			worldtest.Equal(t, "Max", got, greatest)
		}
		return nil
	})
}
