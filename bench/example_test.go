package bench_test

import (
	"context"
	"fmt"
	"log"

	"github.com/troupe/troupe/bench"
	"github.com/troupe/troupe/comm"
)

func ExampleMeasure() {
	err := comm.Run(context.Background(), 4, func(ctx context.Context, c *comm.Comm) error {
		timing, err := bench.Measure(ctx, c, bench.Case{Op: "allreduce", Algorithm: "ring", Bytes: 64 << 10})
		if err == nil && c.Rank() == 0 {
			fmt.Println(timing.Algorithm, timing.Seconds > 0)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: ring true
}
