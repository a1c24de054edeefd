// Hello has every rank greet rank 0, and then all add up their numbers.
//
//	go run ./examples/hello -n 4
//	troupe run -n 4 -- ./hello
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
)

func hello(ctx context.Context, c *comm.Comm) error {
	const tag = 0
	greeting := fmt.Sprintf("hello from rank %d of %d", c.Rank(), c.Size())
	if err := comm.SendValue(ctx, c, greeting, 0, tag); err != nil {
		return err
	}
	sum, err := coll.AllreduceValue(ctx, c, c.Rank(), coll.Sum)
	if err != nil || c.Rank() != 0 {
		return err
	}
	for from := range c.Size() {
		greeting, _, err := comm.RecvValue[string](ctx, c, from, tag)
		if err != nil {
			return err
		}
		fmt.Println(greeting)
	}
	fmt.Println("the ranks add up to", sum)
	return nil
}

func main() {
	n := flag.Int("n", 1, "ranks in this process")
	flag.Parse()
	if err := comm.Run(context.Background(), *n, hello, comm.Launched()); err != nil {
		log.Fatal(err)
	}
}
