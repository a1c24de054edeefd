package actor

import (
	"context"
	"fmt"

	protoactor "github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/codec"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/engine/p2p"
	"github.com/troupe/troupe/internal/engine/p2p/message"
)

// Outcome is the message that tells an actor how a call has ended. The outcomes
// of calls that are in progress together come in any order.
type Outcome[T any] struct {
	Value  T
	Status comm.Status
	Err    error
}

// Pipe sends the calling actor an Outcome[T] when a request has ended. The value
// comes back in it, to say which call that was: pass the buffer, or a type made
// for the purpose. Pipe doesn't wait.
func Pipe[T any](self protoactor.Context, request *comm.Request, value T) {
	later(self, "Pipe", func() Outcome[T] {
		<-request.Done()
		status, err := request.Wait()
		return Outcome[T]{Value: value, Status: status, Err: err}
	})
}

// RecvValue starts a comm.RecvValue, which takes its place among the receives
// now, and sends the calling actor an Outcome[T]. It doesn't wait.
func RecvValue[T any](ctx context.Context, self protoactor.Context, c *comm.Comm, from, tag int) {
	engine := (*core.Comm)(c)
	m := &p2p.Message{Element: p2p.Value, Mode: message.Allocate, Invalid: codec.Check[T]()}
	engine.Begin(&m.Note, "RecvValue", from, tag)
	finish := engine.Messages().PostReceive(ctx, m)
	later(self, "RecvValue", func() (outcome Outcome[T]) {
		err := finish()
		if err == nil {
			outcome.Value, err = codec.Decode[T](m.Data, codec.Options{Adopt: true, Lenient: m.Lenient})
		}
		outcome.Status, outcome.Err = comm.Status(m.Status(err)), engine.End(&m.Note, err)
		return outcome
	})
}

// Go makes a call that has no nonblocking form, such as Shrink or
// coll.AllreduceValue, on another goroutine, and sends the calling actor an
// Outcome[T]. A collective takes its turn only there, so give it a coll.Key or
// await its outcome before starting another. A panic or a Goexit becomes the outcome's error.
func Go[T any](self protoactor.Context, call func() (T, error)) {
	later(self, "Go", func() (outcome Outcome[T]) {
		outcome.Value, outcome.Err = call()
		return outcome
	})
}

func aborted(op, reason string) error {
	return &faults.Error{Op: op, Rank: faults.None, Peer: faults.None, Tag: faults.None, Err: fmt.Errorf("%w: %s", faults.ErrAborted, reason)}
}

// later sends through the Root, since an actor's context is good only within its Receive.
// await runs the user's code, such as an error handler, so the outcome is sent however it ends.
func later[T any](self protoactor.Context, op string, await func() Outcome[T]) {
	root, pid := self.ActorSystem().Root, self.Self()
	go func() {
		var outcome Outcome[T]
		returned := false
		defer func() {
			if reason := recover(); reason != nil {
				outcome.Err = aborted(op, fmt.Sprintf("panic: %v", reason))
			} else if !returned {
				outcome.Err = aborted(op, "the call ran runtime.Goexit")
			}
			root.Send(pid, outcome)
		}()
		outcome = await()
		returned = true
	}()
}
