// Watch shows ordinary Proto.Actor actors in three processes, with Troupe as their
// transport. They greet and watch each other. Then one process is killed, and its watchers hear of it.
//
//	go build ./examples/watch
//	troupe run -n 3 --keep-going -- ./watch
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"

	protoactor "github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/actor"
	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
)

// The messages that travel. Protobuf ones would need no RegisterType.
type (
	hello   struct{}
	welcome struct{ Name string }
)

// meet tells a greeter who the others are.
type meet struct{ others []*protoactor.PID }

// greeter is an actor that knows nothing of Troupe.
type greeter struct {
	name      string
	names     map[string]string // of those who have welcomed it, by address
	met, lost chan<- string
}

func (g *greeter) Receive(self protoactor.Context) {
	switch message := self.Message().(type) {
	case meet:
		for _, other := range message.others {
			self.Watch(other)
			self.Request(other, hello{})
		}
	case hello:
		self.Request(self.Sender(), welcome{g.name})
	case welcome:
		g.names[self.Sender().Address] = message.Name
		g.met <- message.Name
	case *protoactor.Terminated:
		g.lost <- fmt.Sprintf("%s (%v)", g.names[message.Who.Address], message.Why)
	}
}

func main() {
	err := comm.Run(context.Background(), 1, body, comm.Launched())
	if err != nil {
		log.Fatal(err)
	}
}

func body(ctx context.Context, c *comm.Comm) error {
	if c.Size() < 3 {
		return errors.New("start three or more, as with: troupe run -n 3 --keep-going -- ./watch")
	}
	system := protoactor.NewActorSystem(protoactor.WithLoggerFactory(func(*protoactor.ActorSystem) *slog.Logger {
		return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	}))
	defer system.Shutdown()
	troupe := actor.Register(system) // before the system is in use
	name, met, lost := fmt.Sprint("greeter ", c.Rank()), make(chan string, c.Size()), make(chan string, c.Size())
	own, err := system.Root.SpawnNamed(protoactor.PropsFromProducer(func() protoactor.Actor {
		return &greeter{name: name, names: map[string]string{}, met: met, lost: lost}
	}), "greeter")

	// This takes the place of remote.Start.
	err = errors.Join(err, actor.RegisterType[hello](troupe, "hello"), actor.RegisterType[welcome](troupe, "welcome"))
	if err != nil {
		return err
	}
	remote, err := troupe.Connect(ctx, c)
	if err != nil {
		return err
	}
	var others []*protoactor.PID
	for rank := range c.Size() {
		if rank != c.Rank() {
			others = append(others, remote.PID(c.ID(rank), "greeter"))
		}
	}

	system.Root.Send(own, meet{others})
	for range others {
		fmt.Println(name, "has met", <-met)
	}
	if c.Rank() == c.Size()-1 {
		return crash(ctx, c)
	}
	_ = coll.Barrier(ctx, c) // the last rank may be gone before it is over here
	fmt.Println(name, "has lost", <-lost)

	// The survivors agree to go on without it, so the job ends with status 0.
	_, err = c.Shrink(ctx)
	return errors.Join(err, remote.Close(ctx))
}

// crash kills this process, once everyone has met everyone.
func crash(ctx context.Context, c *comm.Comm) error {
	process, err := os.FindProcess(os.Getpid())
	err = errors.Join(err, coll.Barrier(ctx, c))
	if err == nil {
		err = process.Kill()
	}
	if err != nil {
		return err
	}
	select {} // the signal is on its way
}
