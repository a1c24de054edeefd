package coll_test

import (
	"context"
	"fmt"
	"log"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
)

func ExampleBarrier() {
	err := comm.Run(context.Background(), 3, func(ctx context.Context, c *comm.Comm) error {
		if c.Rank() == 2 {
			fmt.Print("ready, ")
		}
		err := coll.Barrier(ctx, c)
		if c.Rank() == 0 {
			fmt.Println("go")
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: ready, go
}

func ExampleReduce() {
	err := comm.Run(context.Background(), 4, func(ctx context.Context, c *comm.Comm) error {
		best := []coll.Loc[int]{{Value: c.Rank() * 5 % 7, Index: c.Rank()}}
		err := coll.Reduce(ctx, c, best, best, coll.MaxLoc, 0)
		if c.Rank() == 0 {
			fmt.Println("rank", best[0].Index, "has", best[0].Value)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: rank 1 has 5
}

func ExampleAllgather() {
	err := comm.Run(context.Background(), 2, func(ctx context.Context, c *comm.Comm) error {
		all := make([]int, 2*c.Size())
		err := coll.Allgather(ctx, c, all, []int{c.Rank(), 10 + c.Rank()})
		fmt.Println(c.Rank(), all)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// 0 [0 10 1 11]
	// 1 [0 10 1 11]
}

// The root deals out the work, and gathers the results.
func ExampleScatter() {
	err := comm.Run(context.Background(), 3, func(ctx context.Context, c *comm.Comm) error {
		var all []int
		if c.Rank() == 0 {
			all = []int{3, 4, 5}
		}
		mine := make([]int, 1)
		if err := coll.Scatter(ctx, c, mine, all, 0); err != nil {
			return err
		}
		mine[0] *= mine[0]
		err := coll.Gather(ctx, c, all, mine, 0)
		if c.Rank() == 0 {
			fmt.Println(all)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [9 16 25]
}

func ExampleReduceScatter() {
	err := comm.Run(context.Background(), 2, func(ctx context.Context, c *comm.Comm) error {
		mine := make([]int, 2)
		err := coll.ReduceScatter(ctx, c, mine, []int{1, 2, 3, 4}, coll.Sum)
		fmt.Println(c.Rank(), mine)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// 0 [2 4]
	// 1 [6 8]
}

// Each rank learns where its records start in a shared file.
func ExampleExscan() {
	err := comm.Run(context.Background(), 3, func(ctx context.Context, c *comm.Comm) error {
		offset, length := []int{0}, []int{10 * (c.Rank() + 1)}
		err := coll.Exscan(ctx, c, offset, length, coll.Sum)
		fmt.Println("rank", c.Rank(), "starts at", offset[0])
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// rank 0 starts at 0
	// rank 1 starts at 10
	// rank 2 starts at 30
}

// One layer is summed while the next is computed.
func ExampleIallreduce() {
	err := comm.Run(context.Background(), 4, func(ctx context.Context, c *comm.Comm) error {
		layers := make([][]float64, 3)
		var requests []*comm.Request
		for i := range layers {
			layers[i] = []float64{float64(i * c.Rank())}
			requests = append(requests, coll.Iallreduce(ctx, c, layers[i], layers[i], coll.Sum))
		}
		err := comm.WaitAll(requests...)
		if c.Rank() == 0 {
			fmt.Println(layers)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [[0] [6] [12]]
}

// Each number goes to the rank that owns it.
func ExampleAlltoallv() {
	err := comm.Run(context.Background(), 2, func(ctx context.Context, c *comm.Comm) error {
		outgoing := make([][]int, c.Size())
		for _, number := range [][]int{{1, 2, 3}, {5, 7}}[c.Rank()] {
			owner := number % c.Size()
			outgoing[owner] = append(outgoing[owner], number)
		}
		incoming, err := coll.Alltoallv(ctx, c, outgoing)
		fmt.Println(c.Rank(), incoming)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// 0 [[2] []]
	// 1 [[1 3] [5 7]]
}

func ExampleAllreduceValue() {
	err := comm.Run(context.Background(), 3, func(ctx context.Context, c *comm.Comm) error {
		first, err := coll.AllreduceValue(ctx, c, []string{"pear", "apple", "plum"}[c.Rank()], coll.Min)
		if c.Rank() == 0 {
			fmt.Println(first)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: apple
}

func ExampleAlgorithm() {
	err := comm.Run(context.Background(), 4, func(ctx context.Context, c *comm.Comm) error {
		sum := []int{1, c.Rank()}
		err := coll.Allreduce(ctx, c, sum, sum, coll.Sum, coll.Algorithm("ring"))
		if c.Rank() == 0 {
			fmt.Println(sum)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [4 6]
}

func ExampleGather() {
	err := comm.Run(context.Background(), 3, func(ctx context.Context, c *comm.Comm) error {
		squares := make([]int, c.Size())
		err := coll.Gather(ctx, c, squares, []int{c.Rank() * c.Rank()}, 0)
		if c.Rank() == 0 {
			fmt.Println(squares)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0 1 4]
}

func ExampleScan() {
	err := comm.Run(context.Background(), 3, func(ctx context.Context, c *comm.Comm) error {
		factorial := []int{c.Rank() + 1}
		err := coll.Scan(ctx, c, factorial, factorial, coll.Prod)
		fmt.Printf("%d! = %d\n", c.Rank()+1, factorial[0])
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// 1! = 1
	// 2! = 2
	// 3! = 6
}
