package comm_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
)

func ExampleRun() {
	err := comm.Run(context.Background(), 3, func(_ context.Context, c *comm.Comm) error {
		fmt.Println("rank", c.Rank(), "of", c.Size())
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// rank 0 of 3
	// rank 1 of 3
	// rank 2 of 3
}

// One goroutine can drive several ranks, as long as no call waits for a later one.
func ExampleNew() {
	ctx := context.Background()
	ranks, err := comm.New(ctx, 2)
	if err != nil {
		log.Fatal(err)
	}
	defer ranks[0].Close(ctx)
	defer ranks[1].Close(ctx)
	sending := comm.IsendValue(ctx, ranks[0], "hello", 1, 0)
	greeting, _, err := comm.RecvValue[string](ctx, ranks[1], 0, 0)
	fmt.Println(greeting, errors.Join(err, comm.WaitAll(sending)))
	// Output: hello <nil>
}

// Under troupe run, mpiexec or srun, each process gets a rank of its own.
func ExampleJoin() {
	ctx := context.Background()
	c, err := comm.Join(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close(ctx)
	fmt.Println("rank", c.Rank(), "of", c.Size())
	// Output: rank 0 of 1
}

func ExampleSend() {
	type point struct{ X, Y float64 }
	fmt.Println(comm.Run(context.Background(), 2, func(ctx context.Context, c *comm.Comm) error {
		if c.Rank() == 0 {
			return comm.Send(ctx, c, []point{{1, 2}, {3, 4}}, 1, 7)
		}
		buf := make([]point, 10)
		status, err := comm.Recv(ctx, c, buf, 0, comm.AnyTag)
		fmt.Println(buf[:status.Count], "with tag", status.Tag)
		return err
	}))
	// Output:
	// [{1 2} {3 4}] with tag 7
	// <nil>
}

func ExampleSendValue() {
	fmt.Println(comm.Run(context.Background(), 2, func(ctx context.Context, c *comm.Comm) error {
		if c.Rank() == 0 {
			return comm.SendValue(ctx, c, map[string]int{"pears": 3}, 1, 0)
		}
		stock, status, err := comm.RecvValue[map[string]int](ctx, c, comm.AnySource, 0)
		fmt.Println(stock, "from rank", status.Source)
		return err
	}))
	// Output:
	// map[pears:3] from rank 0
	// <nil>
}

func ExampleWaitAll() {
	fmt.Println(comm.Run(context.Background(), 2, func(ctx context.Context, c *comm.Comm) error {
		other, in := 1-c.Rank(), make([]int, 1)
		err := comm.WaitAll(comm.Irecv(ctx, c, in, other, 0), comm.Isend(ctx, c, []int{10 * c.Rank()}, other, 0))
		fmt.Println("rank", c.Rank(), "got", in)
		return err
	}))
	// Unordered output:
	// rank 0 got [10]
	// rank 1 got [0]
	// <nil>
}

func ExampleComm_Split() {
	fmt.Println(comm.Run(context.Background(), 3, func(ctx context.Context, c *comm.Comm) error {
		half, err := c.Split(ctx, c.Rank()%2, c.Rank())
		if err != nil {
			return err
		}
		fmt.Println("rank", c.Rank(), "is now", half.Rank(), "of", half.Size())
		return half.Close(ctx)
	}))
	// Unordered output:
	// rank 0 is now 0 of 2
	// rank 1 is now 0 of 1
	// rank 2 is now 1 of 2
	// <nil>
}

func ExampleRetry() {
	err := comm.Run(context.Background(), 3, func(ctx context.Context, c *comm.Comm) error {
		if c.Rank() == 1 {
			return errors.New("disk full")
		}
		var survivors int
		c, err := comm.Retry(ctx, c, func(ctx context.Context, c *comm.Comm) (err error) {
			survivors, err = coll.AllreduceValue(ctx, c, 1, coll.Sum)
			return err
		})
		if c.Rank() == 0 {
			fmt.Println(survivors, "survivors")
		}
		return err
	})
	if failure, ok := errors.AsType[*faults.Error](err); ok {
		fmt.Println("rank", failure.Rank, "failed")
	}
	// Output:
	// 2 survivors
	// rank 1 failed
}

// Under troupe run -n 3, this makes one world of six ranks.
func ExampleLaunched() {
	err := comm.Run(context.Background(), 2, func(_ context.Context, c *comm.Comm) error {
		fmt.Println("rank", c.Rank(), "of", c.Size())
		return nil
	}, comm.Launched())
	if err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// rank 0 of 2
	// rank 1 of 2
}

func ExampleComm_SwapNetmod() {
	err := comm.Run(context.Background(), 2, func(ctx context.Context, c *comm.Comm) error {
		for _, name := range []string{"tcp", "auto"} {
			if err := c.SwapNetmod(ctx, name); err != nil {
				return err
			}
			if c.Rank() == 0 {
				fmt.Println(c.Netmod())
			}
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// tcp
	// inproc
}
