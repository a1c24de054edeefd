package actor

import (
	protoactor "github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/codec"
	"github.com/troupe/troupe/internal/engine/core"
)

// tagged is the message that Tell sends.
type tagged struct {
	tag  int
	data []byte
}

// Tell sends a value from an ordinary actor, or the Root, to a rank's PID in the
// same system. It encodes v as comm.SendValue does, and doesn't wait. The rank
// gets it from comm.RecvValue on its world communicator, with its own rank as the
// source. One sender's values keep their order.
//
// A value becomes a dead letter if it is over the rank's max_value, or the rank
// closes that communicator or ends without receiving it. So does any other message to a rank.
func Tell[T any](sender protoactor.SenderContext, rank *protoactor.PID, v T, tag int) error {
	switch {
	case rank == nil:
		return argumentError("Tell", tag, "the PID is nil")
	case tag < 0:
		return argumentError("Tell", tag, "the tag is negative")
	case !isLocal(sender.ActorSystem(), rank):
		return argumentError("Tell", tag, rank.String()+" is in another actor system: send from a rank instead")
	}
	data, err := codec.Marshal(v)
	if err != nil {
		return &faults.Error{Op: "Tell", Rank: faults.None, Peer: faults.None, Tag: tag, Err: err}
	}
	sender.Send(rank, &tagged{tag: tag, data: data})
	return nil
}

// isLocal allows for a PID that was made before the system had an address.
func isLocal(system *protoactor.ActorSystem, pid *protoactor.PID) bool {
	return pid.Address == system.Address() || pid.Address == "nonhost"
}

// receive takes what is sent to a rank's PID, with its mailbox held.
func receive(world *core.Comm, ctx protoactor.Context) {
	system, self := ctx.ActorSystem(), ctx.Self()
	letter := &protoactor.MessageEnvelope{Message: ctx.Message(), Sender: ctx.Sender()}
	lost := func() { system.DeadLetter.SendUserMessage(self, letter) }
	switch message := ctx.Message().(type) {
	case *tagged:
		world.Messages().Deposit(message.data, message.tag, lost)
	case protoactor.AutoRespond, protoactor.SystemMessage:
	default:
		go lost() // a subscriber may call Troupe
	}
}
