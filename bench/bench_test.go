package bench

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/tool/workload"
)

func TestEveryCaseVerifies(t *testing.T) {
	cases, err := workload.Plan{Algorithms: []string{"all"}, Sizes: []string{"0", "4", "1004"}}.Cases()
	if err != nil {
		t.Fatal(err)
	}
	for _, ranks := range []int{2, 5} {
		err := comm.Run(t.Context(), ranks, func(ctx context.Context, c *comm.Comm) error {
			for _, what := range cases {
				trial := newTrial(ctx, c, what)
				algorithm, err := trial.verify()
				if err == nil {
					_, err = trial.batch(2)
				}
				if err != nil || what.Op.Collective() && algorithm != what.Algorithm {
					return fmt.Errorf("%v ran by %q: %w", what, algorithm, err)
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
	for _, op := range workload.Ops() {
		if src, dst := op.Blocks(2); src+dst == 0 {
			continue
		}
		for _, thorough := range []bool{false, true} {
			err := comm.Run(t.Context(), 2, func(ctx context.Context, c *comm.Comm) error {
				trial := newTrial(ctx, c, workload.Case{Op: op, Algorithm: workload.Auto, Bytes: 256})
				trial.thorough = thorough
				// Rank 1 has the same roots as rank 0, but other values.
				return trial.run(2*c.Rank(), 2)
			})
			if err == nil || !strings.Contains(err.Error(), "wrong result") {
				t.Errorf("%v, thorough %v: %v", op, thorough, err)
			}
		}
	}
}

func TestTotalsAreExact(t *testing.T) {
	var sum float32
	for count := range 1 << 16 {
		if got := total(count, 6); got != sum || got+float32(count*ripple) >= 1<<24 {
			t.Fatalf("the total of %d ranks is %v, and the sum %v", count, got, sum)
		}
		sum += value(count, 6)
	}
}

func TestRanksAgreeOnTheTiming(t *testing.T) {
	var timings [3]Timing
	err := comm.Run(t.Context(), len(timings), func(ctx context.Context, c *comm.Comm) (err error) {
		for _, bad := range []Case{{Op: "sum"}, {Op: "bcast", Bytes: 6}, {Op: "bcast", Bytes: -4}, {Op: "scan", Algorithm: "ring"}} {
			if _, err := Measure(ctx, c, bad); !errors.Is(err, faults.ErrArgument) {
				t.Errorf("%+v: %v", bad, err)
			}
		}
		timings[c.Rank()], err = Measure(ctx, c, Case{Op: "stream", Bytes: 64})
		return err
	})
	if first := timings[0]; err != nil || first.Seconds <= 0 || first.P99Seconds <= 0 || timings != [3]Timing{first, first, first} {
		t.Errorf("%+v, %v", timings, err)
	}
}
