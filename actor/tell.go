package actor

import (
	"strconv"
	"strings"

	protoactor "github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/codec"
	"github.com/troupe/troupe/internal/engine/core"
)

// toldPrefix and a tag make the type URL of the Any that Tell sends. As a protobuf message, it goes wherever a PID leads.
const toldPrefix = "troupe/told/"

// Tell sends a value from an ordinary actor, or the Root, to a rank's PID. The rank may be
// in any system that the sender's reaches, through a [Remote] or Proto.Actor's remote.
// Tell encodes v as comm.SendValue does, and doesn't wait. The rank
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
	}
	system := sender.ActorSystem()
	process, resolved := system.ProcessRegistry.Get(rank)
	if !resolved && !isLocal(system, rank) {
		return argumentError("Tell", tag, "nothing connects this actor system to "+rank.Address)
	}
	data, err := encodeFor(process, rank, v)
	if err != nil {
		return &faults.Error{Op: "Tell", Rank: faults.None, Peer: faults.None, Tag: tag, Err: err}
	}
	sender.Send(rank, &anypb.Any{TypeUrl: toldPrefix + strconv.Itoa(tag), Value: data})
	return nil
}

// encodeFor makes the PIDs in v work where the rank is.
func encodeFor[T any](process protoactor.Process, rank *protoactor.PID, v T) ([]byte, error) {
	if r, ours := process.(*router); ours {
		l := r.route(rank.Address)
		if l != nil {
			return l.node.appendMessage(nil, valueType[T](""), v)
		}
	}
	return codec.Marshal(v)
}

// tagOf returns the tag of a message that Tell has sent.
func tagOf(message *anypb.Any) (tag int, told bool) {
	number, found := strings.CutPrefix(message.GetTypeUrl(), toldPrefix)
	tag, err := strconv.Atoi(number)
	return tag, found && err == nil
}

// receive takes what is sent to a rank's PID, with its mailbox held.
func receive(world *core.Comm, ctx protoactor.Context) {
	system, self := ctx.ActorSystem(), ctx.Self()
	letter := &protoactor.MessageEnvelope{Message: ctx.Message(), Sender: ctx.Sender()}
	lost := func() { system.DeadLetter.SendUserMessage(self, letter) }
	switch message := ctx.Message().(type) {
	case protoactor.AutoRespond, protoactor.SystemMessage:
		return
	case *anypb.Any:
		if tag, told := tagOf(message); told {
			world.Messages().Deposit(message.Value, tag, lost)
			return
		}
	}
	go lost() // a subscriber may call Troupe
}
