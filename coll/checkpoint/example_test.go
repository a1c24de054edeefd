package checkpoint_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/coll/checkpoint"
	"github.com/troupe/troupe/comm"
)

// Three ranks each double a number ten times. One fails halfway, and another takes its number over.
func Example() {
	_ = comm.Run(context.Background(), 3, func(ctx context.Context, c *comm.Comm) error {
		store, doomed := checkpoint.NewStore[int](2), c.Rank() == 1
		var total int
		c, err := comm.Retry(ctx, c, func(ctx context.Context, c *comm.Comm) error {
			state, err := store.Load(ctx, c)
			if state.Step == 0 {
				state.Shards = map[int]int{c.Rank(): c.Rank() + 1}
			}
			for step := state.Step + 1; step <= 10 && err == nil; step++ {
				if doomed && step == 5 {
					c.Abort(errors.New("disk full"))
				}
				for number := range state.Shards {
					state.Shards[number] *= 2
				}
				err = store.Save(ctx, c, step, state.Shards)
			}
			if err != nil {
				return err
			}
			sum := 0
			for _, value := range state.Shards {
				sum += value
			}
			total, err = coll.AllreduceValue(ctx, c, sum, coll.Sum)
			return err
		})
		if err == nil && c.Rank() == 0 {
			fmt.Println(c.Size(), "ranks got", total)
		}
		return err
	})
	// Output: 2 ranks got 6144
}
