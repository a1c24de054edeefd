package actor_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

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

func ExampleExtension_Connect() {
	type greeting struct{ Text string }
	err := comm.Run(context.Background(), 2, func(ctx context.Context, c *comm.Comm) error {
		system := quietSystem() // each member has its own, mostly in its own process
		defer system.Shutdown()
		troupe := actor.Register(system)
		_, err := system.Root.SpawnNamed(protoactor.PropsFromFunc(func(self protoactor.Context) {
			if message, ok := self.Message().(greeting); ok {
				self.Respond(greeting{fmt.Sprint(message.Text, " from rank ", c.Rank())})
			}
		}), "greeter")
		if err = errors.Join(err, actor.RegisterType[greeting](troupe, "greeting")); err != nil {
			return err
		}
		remote, err := troupe.Connect(ctx, c)
		if err != nil {
			return err
		}
		if c.Rank() == 0 {
			fmt.Println(system.Root.RequestFuture(remote.PID(c.ID(1), "greeter"), greeting{"hello"}, time.Minute).Result())
		}
		return errors.Join(coll.Barrier(ctx, c), remote.Close(ctx))
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: {hello from rank 1} <nil>
}
