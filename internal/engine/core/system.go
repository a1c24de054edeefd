package core

import (
	"log/slog"
	"slices"
	"sync"
	"weak"

	"github.com/asynkron/protoactor-go/actor"
)

// stopOnFailure supervises the ranks that the user doesn't. A system keeps a guardian for each strategy, so there is one.
var stopOnFailure = actor.NewOneForOneStrategy(0, 0, func(any) actor.Directive { return actor.StopDirective })

// shared is the actor system of the worlds that are given none. They share it, since making one
// allocates megabytes. It has no goroutine and holds no setting, and the collector frees it after the last of them.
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
		shrinkRegistry(system.ProcessRegistry.LocalPIDs)
		shared.system = weak.Make(system)
	}
	return system
}

// shrinkRegistry is for a system that nobody uses yet. Proto.Actor starts with 32,768 maps,
// and the collector would scan them in each cycle: a fifth of the CPU time of a small, busy replica.
func shrinkRegistry(registry *actor.SliceMap) {
	const kept = 4 // it divides their number, so what is in these is in its place
	buckets := registry.LocalPIDs
	registry.LocalPIDs = slices.Clone(buckets[:kept])
	for _, bucket := range buckets[kept:] {
		bucket.IterCb(func(id string, process any) { registry.GetBucket(id).Set(id, process) })
	}
}
