// Actors shows eight actors of an existing Proto.Actor system becoming the ranks
// of a world. Each counts the sales of one shop, and they add up their takings
// with an allreduce, while they go on selling.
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

const shops = 8

// The messages of a shop.
type (
	sale    struct{ cents int }
	enlist  struct{ comm *comm.Comm }
	closeUp struct{}
)

type report struct {
	total, since int
	err          error
}

type shop struct {
	takings int
	comm    *comm.Comm
	reports chan<- report
}

func (s *shop) Receive(self protoactor.Context) {
	switch message := self.Message().(type) {
	case sale:
		s.takings += message.cents
	case enlist:
		s.comm = message.comm
		actor.Adopt(self, s.comm) // if this actor crashes, the others get an error
	case closeUp:
		total := []int{s.takings}
		s.takings = 0
		actor.Pipe(self, coll.Iallreduce(context.Background(), s.comm, total, total, coll.Sum), total)
	case actor.Outcome[[]int]:
		err := errors.Join(message.Err, s.comm.Close(context.Background()))
		s.reports <- report{message.Value[0], s.takings, err}
	}
}

func run() error {
	system := protoactor.NewActorSystem(protoactor.WithLoggerFactory(func(*protoactor.ActorSystem) *slog.Logger {
		return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	}))
	defer system.Shutdown()
	troupe, root := actor.Register(system), system.Root

	var pids [shops]*protoactor.PID
	var reports [shops]chan report
	for i := range shops {
		reports[i] = make(chan report, 1)
		pids[i] = root.Spawn(protoactor.PropsFromProducer(func() protoactor.Actor { return &shop{reports: reports[i]} }))
		root.Send(pids[i], sale{100 * (i + 1)})
	}

	comms, err := comm.New(context.Background(), shops, troupe.Under(root))
	if err != nil {
		return err
	}
	for i, pid := range pids {
		root.Send(pid, enlist{comms[i]})
		root.Send(pid, closeUp{})
		if i < shops-1 {
			root.Send(pid, sale{5}) // the allreduce awaits the last shop, and this one still sells
		}
	}
	for i := range shops {
		r := <-reports[i]
		if r.err != nil {
			return r.err
		}
		fmt.Printf("shop %d: all shops took %d, and this one %d while they added up\n", i, r.total, r.since)
	}
	return nil
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}
