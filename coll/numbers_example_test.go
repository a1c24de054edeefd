package coll_test

import (
	"context"
	"fmt"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
)

func ExampleToFloat16() {
	x, short := []float32{0.1, 2049, 1e5}, make([]coll.Float16, 3)
	coll.ToFloat16(short, x)
	coll.FromFloat16(x, short)
	fmt.Println(x)
	// Output: [0.099975586 2048 +Inf]
}

func ExampleAvg() {
	fmt.Println(comm.Run(context.Background(), 4, func(ctx context.Context, c *comm.Comm) error {
		gradient, short := []float32{float32(c.Rank()), 3e38}, make([]coll.BFloat16, 2)
		coll.ToBFloat16(short, gradient)
		err := coll.Allreduce(ctx, c, short, short, coll.Avg)
		coll.FromBFloat16(gradient, short)
		if c.Rank() == 0 {
			fmt.Printf("%.2g\n", gradient)
		}
		return err
	}))
	// Output:
	// [1.5 3e+38]
	// <nil>
}

func ExampleNewVectorOp() {
	saturatingSum := coll.NewVectorOp(func(dst, a, b []uint8) {
		for i := range dst {
			dst[i] = a[i] + min(b[i], 255-a[i])
		}
	}, coll.Commutative())
	fmt.Println(comm.Run(context.Background(), 3, func(ctx context.Context, c *comm.Comm) error {
		x := []uint8{10, 100}
		err := coll.Allreduce(ctx, c, x, x, saturatingSum)
		if c.Rank() == 0 {
			fmt.Printf("%d\n", x)
		}
		return err
	}))
	// Output:
	// [30 255]
	// <nil>
}

func ExampleReduceScatterv() {
	fmt.Println(comm.Run(context.Background(), 2, func(ctx context.Context, c *comm.Comm) error {
		src := [][]int{{1}, {10, 20, 30}}
		own := src[c.Rank()]
		err := coll.ReduceScatterv(ctx, c, own, src, coll.Sum)
		fmt.Println("rank", c.Rank(), "has", own)
		return err
	}))
	// Unordered output:
	// rank 0 has [2]
	// rank 1 has [20 40 60]
	// <nil>
}
