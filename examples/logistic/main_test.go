package main

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/troupe/troupe/comm"
)

func trainSerially(samples []*sample, steps int) []float64 {
	weights := make([]float64, features)
	for range steps {
		before := slices.Clone(weights)
		for _, s := range samples {
			step := learningRate * s.residual(before) / float64(len(samples))
			for j, x := range &s.x {
				weights[j] -= step * x
			}
		}
	}
	return weights
}

func TestEqualsASerialRun(t *testing.T) {
	const total, steps = 1001, 10
	samples := makeSamples(total, 0, 1)
	want := trainSerially(samples, steps)
	if wrong := slices.DeleteFunc(samples, func(s *sample) bool { return math.Abs(s.residual(want)) < 0.5 }); len(wrong) > total/10 {
		t.Errorf("the serial run gets %d of %d samples wrong", len(wrong), total)
	}
	for _, run := range []struct {
		ranks     int
		halves    bool
		tolerance float64
	}{{1, false, 1e-5}, {4, false, 1e-5}, {7, false, 1e-5}, {7, true, 1e-2}} {
		ranks := run.ranks
		got := make([][]float64, ranks)
		err := comm.Run(t.Context(), ranks, func(ctx context.Context, c *comm.Comm) (err error) {
			got[c.Rank()], err = train(ctx, c, makeSamples(total, c.Rank(), ranks), options{total, steps, run.halves})
			return err
		})
		if err != nil || !slices.EqualFunc(got[0], want, func(a, b float64) bool { return math.Abs(a-b) < run.tolerance }) {
			t.Errorf("%+v differs from a serial run: %v", run, err)
		}
		if len(slices.CompactFunc(got, slices.Equal)) != 1 {
			t.Errorf("%d ranks differ from each other", ranks)
		}
	}
}
