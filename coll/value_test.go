package coll_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

func allreducingValue[T any](v T, op coll.Op[T]) worldtest.Body {
	return func(ctx context.Context, c *comm.Comm) error {
		return worldtest.Second(coll.AllreduceValue(ctx, c, v, op))
	}
}

func reducingValue[T any](v T, op coll.Op[T]) worldtest.Body {
	return func(ctx context.Context, c *comm.Comm) error {
		return worldtest.Second(coll.ReduceValue(ctx, c, v, op, 0))
	}
}

func keepFirst[T any]() coll.Op[T] { return coll.NewOp(func(a, _ T) T { return a }) }

// eachItsOwn runs one body on each rank.
func eachItsOwn(t *testing.T, path worldtest.Path, bodies ...worldtest.Body) []error {
	return worldtest.Errors(worldtest.Context(t), path.New(t, len(bodies)), func(ctx context.Context, c *comm.Comm) error {
		return bodies[c.Rank()](ctx, c)
	})
}

func TestValuesOfDifferentTypesAreNotReduced(t *testing.T) {
	type narrow struct{ Totals []float32 }
	type wide struct{ Totals []float64 }
	type alike struct{ Totals []float64 }
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		for _, err := range eachItsOwn(t, path, allreducingValue[int32](2e9, coll.Sum), allreducingValue[int64](2e9, coll.Sum)) {
			worldtest.Is(t, err, faults.ErrMismatch, "int32", "int64")
		}
		atRoot := eachItsOwn(t, path, reducingValue(wide{}, keepFirst[wide]()), reducingValue(narrow{}, keepFirst[narrow]()))[0]
		worldtest.Is(t, atRoot, faults.ErrMismatch)

		// As with slices, a type's name doesn't count.
		worldtest.Is(t, errors.Join(eachItsOwn(t, path, allreducingValue[int64](1, coll.Sum), allreducingValue(time.Second, coll.Sum))...), nil)
		worldtest.Is(t, errors.Join(eachItsOwn(t, path, allreducingValue(wide{}, keepFirst[wide]()), allreducingValue(alike{}, keepFirst[alike]()))...), nil)
	})
}

// failsEverywhere checks that no rank succeeded, and that the cause is ErrArgument with some words.
func failsEverywhere(t *testing.T, errs []error, words ...string) {
	t.Helper()
	cause := slices.IndexFunc(errs, func(err error) bool { return errors.Is(err, faults.ErrArgument) })
	if cause < 0 || slices.Contains(errs, nil) {
		t.Fatalf("the ranks got %v", errs)
	}
	worldtest.Is(t, errs[cause], faults.ErrArgument, words...)
}

func TestAReductionLosesNoUnexportedField(t *testing.T) {
	type mean struct {
		Sum float64
		n   int
	}
	add := coll.NewOp(func(a, b mean) mean { return mean{a.Sum + b.Sum, a.n + b.n} })
	count := coll.NewOp(func(a, b mean) mean { return mean{a.Sum + b.Sum, a.n + b.n + 1} })
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		ctx, ranks := worldtest.Context(t), path.New(t, 3)
		failsEverywhere(t, worldtest.Errors(ctx, ranks, allreducingValue(mean{2, 1}, add)), "field n", `msgpack:"-"`)
		failsEverywhere(t, worldtest.Errors(ctx, ranks, allreducingValue(mean{Sum: 2}, count)), "operator's result", "field n")
		worldtest.Together(t, ranks, allreducingValue(mean{Sum: 2}, add))
	})
}

func TestAnOperatorsResultIsHeldToMaxValue(t *testing.T) {
	join := coll.NewOp(func(a, b string) string { return a + b })
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		ranks := path.New(t, 2, comm.WithVar("max_value", "1KiB"))
		failsEverywhere(t, worldtest.Errors(worldtest.Context(t), ranks, allreducingValue(strings.Repeat("x", 600), join)), "max_value")
	})
}

// Long slices keep the memory that they arrived in, which no other result and no argument may share.
func TestLongSlicesAreEachRanksOwn(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		path.Run(t, 5, func(ctx context.Context, c *comm.Comm) error {
			own := worldtest.Filled(worldtest.Long, c.Rank())
			all, err := coll.AllgatherValue(ctx, c, own)
			if err != nil {
				return err
			}
			last, err := coll.BcastValue(ctx, c, own, 4)
			for want, got := range append(all[:4:4], last) {
				if len(got) != worldtest.Long || !worldtest.All(got, want) {
					err = errors.Join(err, fmt.Errorf("the value of rank %d is wrong", want))
				}
				copy(got, worldtest.Filled(worldtest.Long, -1))
			}
			err = errors.Join(err, coll.Barrier(ctx, c))
			if !worldtest.All(own, c.Rank()) || !worldtest.All(all[4], 4) {
				return errors.New("changing a result changed another slice")
			}
			return err
		})
	})
}

func BenchmarkBcastValue(b *testing.B) {
	const length = 1 << 20
	calls := []struct {
		name string
		call func(ctx context.Context, c *comm.Comm, data []float64) error
	}{
		{"slice", func(ctx context.Context, c *comm.Comm, data []float64) error { return coll.Bcast(ctx, c, data, 0) }},
		{"new slice", func(ctx context.Context, c *comm.Comm, data []float64) error { // as BcastValue gives every rank
			if c.Rank() == 0 {
				return coll.Bcast(ctx, c, slices.Clone(data), 0)
			}
			return coll.Bcast(ctx, c, make([]float64, length), 0)
		}},
		{"value", func(ctx context.Context, c *comm.Comm, data []float64) error {
			return worldtest.Second(coll.BcastValue(ctx, c, data, 0))
		}},
	}
	for _, path := range []worldtest.Path{worldtest.Inproc, worldtest.Shm, worldtest.TCP} {
		for _, form := range calls {
			b.Run(string(path)+"/"+form.name, func(b *testing.B) {
				b.SetBytes(8 * length)
				worldtest.Together(b, path.New(b, 4), func(ctx context.Context, c *comm.Comm) (err error) {
					data := slices.Repeat([]float64{1}, length)
					for i := 0; i < b.N && err == nil; i++ {
						err = form.call(ctx, c, data)
					}
					return err
				})
			})
		}
	}
}
