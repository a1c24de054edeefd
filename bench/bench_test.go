package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/tool/workload"
)

func casesOf(t *testing.T, plans ...workload.Plan) (all []workload.Case) {
	for _, plan := range plans {
		cases, err := plan.Cases()
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, cases...)
	}
	return all
}

// everyOp has all operations but the map, which is made of others, and service calls, whose groups are slow to leave.
func everyOp() (names []string) {
	for _, op := range workload.Ops()[:workload.Call] {
		names = append(names, op.String())
	}
	return names
}

func TestEveryCaseVerifies(t *testing.T) {
	all, sizes := []string{"all"}, []string{"8", "200"}
	cases := casesOf(t,
		workload.Plan{Algorithms: all, Sizes: []string{"0", "4", "1004"}},
		workload.Plan{Ops: everyOp(), Forms: []string{"all", "plain", "uneven+nonblocking+keyed", "in-place+nonblocking"}, Sizes: sizes},
		workload.Plan{Ops: everyOp(), Types: all, Operators: all, Sizes: sizes[1:]},
		workload.Plan{Forms: []string{"uneven", "in-place"}, Algorithms: all, Sizes: sizes[1:]},
	)
	worlds := map[int][]workload.Case{2: cases, 4: casesOf(t, workload.Plan{Ops: []string{"call:8", "call-all:200"}})}
	if !testing.Short() {
		worlds[5], worlds[6] = cases, cases
	}
	for ranks, cases := range worlds {
		err := comm.Run(t.Context(), ranks, func(ctx context.Context, c *comm.Comm) error {
			for _, what := range cases {
				if what.Op.Paired() && ranks%2 == 1 || what.Algorithm != workload.Auto && ranks == 6 {
					continue
				}
				trial, err := newTrial(ctx, c, what)
				if err != nil {
					return err
				}
				algorithm, err := trial.verify()
				if err == nil {
					_, _, err = trial.batch(2)
				}
				if err = cmp.Or(err, trial.close()); err != nil || what.Algorithm != workload.Auto && algorithm != what.Algorithm {
					return fmt.Errorf("%s ran by %q: %w", what.Describe(), algorithm, err)
				}
			}
			return nil
		})
		if err != nil {
			t.Errorf("%d ranks: %v", ranks, err)
		}
	}
}

func TestWrongResultsAreCaught(t *testing.T) {
	sizes := []string{"256"}
	cases := casesOf(t,
		workload.Plan{Ops: everyOp(), Forms: []string{"plain", "uneven", "in-place"}, Sizes: sizes},
		workload.Plan{Ops: []string{"allreduce"}, Types: []string{"all"}, Operators: []string{"all"}, Sizes: sizes},
	)
	for _, what := range cases {
		if what.Bytes == 0 {
			continue
		}
		for _, thorough := range []bool{false, true} {
			err := comm.Run(t.Context(), 2, func(ctx context.Context, c *comm.Comm) error {
				trial, err := newTrial(ctx, c, what)
				if err != nil {
					return err
				}
				// Rank 1 has the same roots and lengths as rank 0, but other values.
				trial.thorough, trial.next = thorough, 2*c.Rank()
				return trial.run(2)
			})
			if err == nil || !strings.Contains(err.Error(), "wrong result") {
				t.Errorf("%s, thorough %v: %v", what.Describe(), thorough, err)
			}
		}
	}
}

func TestResultsFitTheirTypesAndChangeWithEachStep(t *testing.T) {
	for _, what := range casesOf(t, workload.Plan{Ops: []string{"allreduce:8"}, Types: []string{"all"}, Operators: []string{"all"}}) {
		for _, ranks := range []int{1, 2, 3, 28, 29, 1000, 1 << 16} {
			results := map[float64]bool{}
			for phase := range phases {
				result := combined(what, ranks, 0, ranks, phase)
				results[result] = true
				if result <= 0 || result > float64(what.Type.Exact()) {
					t.Errorf("%s on %d ranks gives %g", what.Describe(), ranks, result)
				}
			}
			if len(results) < phases-2 {
				t.Errorf("%s on %d ranks gives only %v, so stale data could pass", what.Describe(), ranks, results)
			}
		}
	}
}

func TestRanksAgreeOnTheTiming(t *testing.T) {
	var timings [5]Timing
	err := comm.Run(t.Context(), len(timings), func(ctx context.Context, c *comm.Comm) (err error) {
		for _, bad := range []Case{
			{Op: "sum"}, {Op: "map", Bytes: 8}, {Op: "bcast", Bytes: 6}, {Op: "bcast", Bytes: -4}, {Op: "scan", Algorithm: "ring"},
			{Op: "bcast", Type: "float64", Bytes: 4}, {Op: "bcast", Type: "text"}, {Op: "bcast", Operator: "max"},
			{Op: "bcast", Pairs: 2}, {Op: "stream", Pairs: 3}, {Op: "stream", Pairs: -2}, {Op: "bcastv"},
		} {
			if _, err := Measure(ctx, c, bad); !errors.Is(err, faults.ErrArgument) {
				t.Errorf("%+v: %v", bad, err)
			}
		}
		timings[c.Rank()], err = Measure(ctx, c, Case{Op: "stream", Bytes: 64, Pairs: AllPairs})
		return err
	})
	first := timings[0]
	if err != nil || timings != [5]Timing{first, first, first, first, first} || first.Pairs != 2 || first.To != 1 || first.P99Seconds <= 0 {
		t.Errorf("%+v, %v", timings, err)
	}
	if !(0 < first.LowSeconds && first.LowSeconds <= first.Seconds && first.Seconds <= first.HighSeconds) ||
		!(0 < first.MinSeconds && first.MinSeconds <= first.MeanSeconds && first.MeanSeconds <= first.MaxSeconds) {
		t.Errorf("the figures are out of order: %+v", first)
	}
}

func TestOverlapIsTheShareThatIsHidden(t *testing.T) {
	for times, want := range map[[2]float64]float64{{1, 4}: 0.75, {5, 4}: 0, {-1, 4}: 1, {0, 0}: 0} {
		if got := hidden(times[0], times[1]); got != want {
			t.Errorf("%v gives %g", times, got)
		}
	}
}
