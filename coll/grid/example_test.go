package grid_test

import (
	"context"
	"fmt"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/coll/grid"
	"github.com/troupe/troupe/comm"
)

func ExampleHalo() {
	fmt.Println(comm.Run(context.Background(), 3, func(ctx context.Context, c *comm.Comm) error {
		g, err := grid.New(ctx, c, []int{0}, nil)
		if err != nil {
			return err
		}
		cells := []int{-1, 10*c.Rank() + 1, 10*c.Rank() + 2, -1} // two cells, and a ghost on either side
		err = grid.Halo(ctx, g, cells, []int{4}, 1)
		fmt.Println("rank", c.Rank(), "has", cells)
		return err
	}))
	// Unordered output:
	// rank 0 has [-1 1 2 11]
	// rank 1 has [2 11 12 21]
	// rank 2 has [12 21 22 -1]
	// <nil>
}

func ExampleGrid_Shift() {
	fmt.Println(comm.Run(context.Background(), 3, func(ctx context.Context, c *comm.Comm) error {
		g, err := grid.New(ctx, c, []int{0}, nil)
		if err != nil {
			return err
		}
		from, to := g.Shift(0, 1) // comm.NoPeer at the ends, which need no special case
		got := []int{-1}
		_, err = comm.Sendrecv(ctx, g.Comm(), got, from, 0, []int{c.Rank()}, to, 0)
		fmt.Println("rank", c.Rank(), "has", got)
		return err
	}))
	// Unordered output:
	// rank 0 has [-1]
	// rank 1 has [0]
	// rank 2 has [1]
	// <nil>
}

func ExampleGrid_Sub() {
	fmt.Println(comm.Run(context.Background(), 6, func(ctx context.Context, c *comm.Comm) error {
		g, err := grid.New(ctx, c, []int{2, 0}, nil)
		if err != nil {
			return err
		}
		row, err := g.Sub(ctx, false, true)
		if err != nil {
			return err
		}
		ranks, err := coll.GatherValue(ctx, row.Comm(), c.Rank(), 0)
		if ranks != nil {
			fmt.Println("row", g.Coords()[0], "has ranks", ranks)
		}
		return err
	}))
	// Unordered output:
	// row 0 has ranks [0 1 2]
	// row 1 has ranks [3 4 5]
	// <nil>
}
