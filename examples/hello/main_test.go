package main

import (
	"context"
	"fmt"

	"github.com/troupe/troupe/comm"
)

func Example() {
	for _, n := range []int{1, 3} {
		if err := comm.Run(context.Background(), n, hello); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// hello from rank 0 of 1
	// the ranks add up to 0
	// hello from rank 0 of 3
	// hello from rank 1 of 3
	// hello from rank 2 of 3
	// the ranks add up to 3
}
