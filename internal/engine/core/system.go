package core

import (
	"log/slog"
	"sync"
	"weak"

	"github.com/asynkron/protoactor-go/actor"
)

// stopOnFailure supervises the ranks that the user doesn't. A system keeps a guardian for each strategy, so there is one.
var stopOnFailure = actor.NewOneForOneStrategy(0, 0, func(any) actor.Directive { return actor.StopDirective })

// shared is the actor system of the worlds that are given none. They share it, since its registry takes
// megabytes. It has no goroutine and holds no setting, and the collector frees it after the last of them.
var shared struct {
	sync.Mutex
	system weak.Pointer[actor.ActorSystem]
}

func privateSystem() *actor.ActorSystem {
	shared.Lock()
	defer shared.Unlock()
	system := shared.system.Value()
	if system == nil {
		system = actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
			return slog.New(slog.DiscardHandler) // it would log the payloads of dead letters
		}))
		shared.system = weak.Make(system)
	}
	return system
}
