package coll_test

import (
	"context"
	"fmt"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
)

func ExampleBcast() {
	fmt.Println(comm.Run(context.Background(), 2, func(ctx context.Context, c *comm.Comm) error {
		weights := make([]float32, 2)
		if c.Rank() == 0 {
			weights = []float32{0.5, 2}
		}
		err := coll.Bcast(ctx, c, weights, 0)
		fmt.Println(weights)
		return err
	}))
	// Output:
	// [0.5 2]
	// [0.5 2]
	// <nil>
}

func ExampleAllreduce() {
	fmt.Println(comm.Run(context.Background(), 4, func(ctx context.Context, c *comm.Comm) error {
		x := []int{1, c.Rank()}
		err := coll.Allreduce(ctx, c, x, x, coll.Sum)
		if c.Rank() == 0 {
			fmt.Println(x)
		}
		return err
	}))
	// Output:
	// [4 6]
	// <nil>
}

func ExampleAlltoall() {
	fmt.Println(comm.Run(context.Background(), 2, func(ctx context.Context, c *comm.Comm) error {
		src, dst := []int{10 * c.Rank(), 10*c.Rank() + 1}, make([]int, 2)
		err := coll.Alltoall(ctx, c, dst, src)
		fmt.Println("rank", c.Rank(), "gave", src, "and got", dst)
		return err
	}))
	// Unordered output:
	// rank 0 gave [0 1] and got [0 10]
	// rank 1 gave [10 11] and got [1 11]
	// <nil>
}

func ExampleGatherv() {
	fmt.Println(comm.Run(context.Background(), 3, func(ctx context.Context, c *comm.Comm) error {
		all, err := coll.Gatherv(ctx, c, []int{7, 8}[:c.Rank()], 0)
		if c.Rank() == 0 {
			fmt.Println(all)
		}
		return err
	}))
	// Output:
	// [[] [7] [7 8]]
	// <nil>
}

// An operator that is not Commutative is applied in rank order.
func ExampleNewOp() {
	join := coll.NewOp(func(a, b string) string { return a + "," + b }, coll.Named("join"))
	fmt.Println(comm.Run(context.Background(), 3, func(ctx context.Context, c *comm.Comm) error {
		list, err := coll.ReduceValue(ctx, c, fmt.Sprint(c.Rank()), join, 0)
		if c.Rank() == 0 {
			fmt.Println(list)
		}
		return err
	}))
	// Output:
	// 0,1,2
	// <nil>
}

// The ranks start these two in different orders.
func ExampleKey() {
	fmt.Println(comm.Run(context.Background(), 2, func(ctx context.Context, c *comm.Comm) error {
		stock := map[string][]int{"apples": {1}, "pears": {10}}
		var requests []*comm.Request
		for _, fruit := range [][]string{{"apples", "pears"}, {"pears", "apples"}}[c.Rank()] {
			requests = append(requests, coll.Iallreduce(ctx, c, stock[fruit], stock[fruit], coll.Sum, coll.Key(fruit)))
		}
		err := comm.WaitAll(requests...)
		if c.Rank() == 0 {
			fmt.Println(stock)
		}
		return err
	}))
	// Output:
	// map[apples:[2] pears:[20]]
	// <nil>
}
