package actor_test

import (
	"context"
	"fmt"
	"log"

	protoactor "github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/actor"
	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
)

func ExampleExtension_Spawn() {
	system := quietSystem()
	defer system.Shutdown()
	troupe := actor.Register(system)

	heard := make(chan string)
	pids, err := troupe.Spawn(context.Background(), 3, func(ctx context.Context, c *comm.Comm) (err error) {
		var order string
		if c.Rank() == 0 {
			if order, _, err = comm.RecvValue[string](ctx, c, c.Rank(), 7); err != nil {
				return err
			}
		}
		order, err = coll.BcastValue(ctx, c, order, 0)
		heard <- order
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := actor.Tell(system.Root, pids[0], "reload", 7); err != nil {
		log.Fatal(err)
	}
	fmt.Println(<-heard, <-heard, <-heard)
	// Output: reload reload reload
}

func ExamplePipe() {
	ctx, system := context.Background(), quietSystem()
	defer system.Shutdown()
	comms, err := comm.New(ctx, 2, actor.Register(system).Under(system.Root))
	if err != nil {
		log.Fatal(err)
	}

	totals := make(chan int)
	for _, c := range comms {
		system.Root.Spawn(protoactor.PropsFromFunc(func(self protoactor.Context) {
			switch message := self.Message().(type) {
			case *protoactor.Started:
				actor.Adopt(self, c)
				sum := []int{10 + c.Rank()}
				actor.Pipe(self, coll.Iallreduce(ctx, c, sum, sum, coll.Sum), sum)
			case actor.Outcome[[]int]:
				_ = c.Close(ctx)
				totals <- message.Value[0]
			}
		}))
	}
	fmt.Println(<-totals, <-totals)
	// Output: 21 21
}
