// Resilient is a computation whose state is divided among its ranks. It loses a rank, takes
// in a replacement, and reaches the same answer as if nothing had happened. Compare:
//
//	go build ./examples/resilient
//	troupe run -n 4 -- ./resilient
//	troupe run -n 4 --keep-going --set publishers=file -- ./resilient -lose 0
//	troupe events troupe-events.jsonl
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"syscall"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/coll/checkpoint"
	"github.com/troupe/troupe/comm"
)

const shards, cells, stepsPerSave = 12, 1000, 10

var (
	steps    = flag.Int("steps", 100, "how many steps to take")
	copies   = flag.Int("copies", 2, "how many ranks keep each shard")
	lose     = flag.Int("lose", -1, "have this `rank`'s process crash halfway")
	ranks    = flag.Int("ranks", 0, "replace ranks until there are this many (default: as at the start)")
	port     = os.Getenv("RESILIENT_PORT") // set in a replacement; a flag would show its secret to other users
	detached *syscall.SysProcAttr          // lets a replacement outlive the rank that starts it
)

func main() {
	flag.Parse()
	var opts []comm.Option
	if port == "" { // a replacement has inherited the launcher's variables, but they are not meant for it
		opts = append(opts, comm.Launched())
	}
	if err := comm.Run(context.Background(), 1, body, opts...); err != nil {
		log.Fatal(err)
	}
}

func body(ctx context.Context, c *comm.Comm) (err error) {
	store, doomed := checkpoint.NewStore[[]uint64](*copies), c.Rank() == *lose && port == ""
	if *ranks == 0 {
		*ranks = c.Size()
	}
	if port != "" {
		c, err = c.GrowInto(ctx, port, 0)
	}
	for step := 0; step < *steps && err == nil; {
		if doomed && step >= *steps/2 {
			os.Exit(3)
		}
		c, err = comm.Retry(ctx, c, func(ctx context.Context, c *comm.Comm) (err error) {
			step, err = advance(ctx, c, store)
			return err
		})
		if err == nil && step < *steps && c.Size() < *ranks {
			c = replace(ctx, c)
		}
	}
	return err
}

// advance goes from the last checkpoint to the next, on however many ranks there are.
func advance(ctx context.Context, c *comm.Comm, store *checkpoint.Store[[]uint64]) (step int, err error) {
	state, err := store.Load(ctx, c)
	if state.Step == 0 {
		state.Shards = map[int][]uint64{}
		for number := c.Rank(); number < shards; number += c.Size() {
			state.Shards[number] = make([]uint64, cells)
		}
	}
	for step = state.Step; err == nil; step++ {
		sum := []uint64{0}
		for _, shard := range state.Shards {
			for _, cell := range shard {
				sum[0] += cell
			}
		}
		switch err = coll.Allreduce(ctx, c, sum, sum, coll.Sum); {
		case err != nil:
		case step == *steps && c.Rank() == 0: // inside the step, so that it isn't lost with rank 0
			fmt.Printf("%d ranks reached the answer %016x\n", c.Size(), sum[0])
			fallthrough
		case step == *steps || step == state.Step+stepsPerSave:
			return step, store.Save(ctx, c, step, state.Shards)
		}
		for number, shard := range state.Shards {
			for i, cell := range shard {
				shard[i] = 3*cell + (cell^sum[0])>>7 + uint64(number*cells+i)
			}
		}
	}
	return step, err
}

// replace has rank 0 start a process, where a service would ask its scheduler for one.
// If a rank or the newcomer fails meanwhile, the rest go on as they are.
func replace(ctx context.Context, c *comm.Comm) *comm.Comm {
	waiting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var name string
	if c.Rank() == 0 {
		name, _ = c.OpenPort(ctx, "") // without a port, Grow fails on all
		defer func() { _ = c.ClosePort(name) }()
		replacement := exec.Command(os.Args[0], append(os.Args[1:], fmt.Sprint("-ranks=", *ranks))...)
		replacement.Env, replacement.SysProcAttr = append(os.Environ(), "RESILIENT_PORT="+name), detached
		replacement.Stdout, replacement.Stderr = os.Stdout, os.Stderr
		go func() {
			_ = replacement.Run() // the others notice how it ends
			giveUp()
		}()
	}
	grown, err := c.Grow(waiting, name, 0)
	if err != nil {
		log.Print(err)
		return c
	}
	if grown.Rank() == 0 {
		fmt.Printf("a replacement is rank %d of %d\n", grown.Size()-1, grown.Size())
	}
	_ = c.Close(ctx) // it has nothing left to deliver
	return grown
}
