// Peer is the Troupe side of the benchmarks of starting and recovering. ../peer.c is the same program for MPI.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"syscall"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
)

func note(what string, count int32) { fmt.Println(what, count, time.Now().UnixNano()) }

func countRanks(ctx context.Context, c *comm.Comm) (int32, error) {
	count := []int32{1}
	err := coll.Allreduce(ctx, c, count, count, coll.Sum)
	return count[0], err
}

func outliveLastRank(ctx context.Context, c *comm.Comm) error {
	for round := 0; ; round++ {
		count, err := countRanks(ctx, c)
		if err != nil {
			break
		}
		if round == 100 && c.Rank() == c.Size()-1 {
			note("killed", count)
			return syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}
	}
	c.Revoke()
	survivors, err := c.Shrink(ctx)
	if err != nil {
		return err
	}
	count, err := countRanks(ctx, survivors)
	if err == nil {
		note("recovered", count)
	}
	return err
}

func body(ctx context.Context, c *comm.Comm) error {
	count, err := countRanks(ctx, c)
	if err != nil {
		return err
	}
	if os.Args[1] == "recover" {
		return outliveLastRank(ctx, c)
	}
	note("started", count)
	return nil
}

func main() {
	if err := comm.Run(context.Background(), 1, body, comm.Launched()); err != nil {
		log.Fatal(err)
	}
}
