package actor

import (
	"context"
	"fmt"

	protoactor "github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/engine/core"
)

// Adopt ties c's rank to the calling actor. If the actor stops or is restarted
// before it has closed the rank's communicators, the rank fails, so that the
// others don't wait for it.
//
// The tie is a child of the actor. Adopt returns its PID, for which the actor
// gets Terminated once the rank has ended.
func Adopt(self protoactor.Context, c *comm.Comm) *protoactor.PID {
	engine, root := (*core.Comm)(c), self.ActorSystem().Root
	cause := fmt.Errorf("its actor %s was stopped or restarted", self.Self().Id)
	tie := self.SpawnPrefix(protoactor.PropsFromFunc(func(ctx protoactor.Context) {
		if _, stopping := ctx.Message().(*protoactor.Stopping); stopping {
			go engine.Kill(context.Background(), cause)
		}
	}), "tie")
	go func() {
		<-engine.Ended()
		root.Stop(tie)
	}()
	return tie
}
