// Package actor puts Troupe inside a program's own Proto.Actor system.
//
// [Register] adds the [Extension]. Its ranks are children of the program's
// actors, and their fault events appear on the EventStream as [faults.Event]
// values. [Extension.Spawn] runs a function on each rank. Existing actors can
// be the ranks instead: see [Adopt] and [Pipe]. Any actor can [Tell] a rank a value.
//
// [Extension.Connect] and [Extension.Follow] make Troupe the transport of the system's own messages, in place
// of Proto.Actor's remote or beside it. A message is encoded on its sender's goroutine, and
// decoded on one that its link has to itself. Locks are taken in the order
// Remote, router, link, and neither an actor nor a subscriber is called under any.
package actor

import (
	"context"
	"fmt"
	"slices"

	protoactor "github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/extensions"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/engine/mailbox"
)

var extensionID = extensions.NextExtensionID()

// Extension is Troupe's presence in an actor system, which it never shuts down.
type Extension struct {
	system *protoactor.ActorSystem
	router *router
	props  []protoactor.PropsOption
	// guardian supervises ranks that have no parent. A system never forgets a guardian, so all worlds share one.
	guardian protoactor.PropsOption
}

// Register adds Troupe to a system. Every rank's actor gets the props, such as
// middleware. Call it before the system is in use, since Proto.Actor doesn't lock its
// extensions. For [Extension.Connect], it must also come before remote.Start or StartMember.
func Register(system *protoactor.ActorSystem, props ...protoactor.PropsOption) *Extension {
	stop := protoactor.NewOneForOneStrategy(0, 0, func(any) protoactor.Directive { return protoactor.StopDirective })
	e := &Extension{system: system, props: slices.Clone(props), guardian: protoactor.WithGuardian(stop)}
	if earlier := Get(system); earlier != nil {
		e.router = earlier.router // a resolver can't be taken back
	} else {
		e.router = newRouter(system)
	}
	system.Extensions.Register(e)
	return e
}

// Get returns what [Register] has added to a system, or nil.
func Get(system *protoactor.ActorSystem) *Extension {
	e, _ := system.Extensions.Get(extensionID).(*Extension)
	return e
}

// ExtensionID implements extensions.Extension.
func (*Extension) ExtensionID() extensions.ExtensionID { return extensionID }

// Under is an option of [Extension.Spawn], comm.Run, comm.New and comm.Join. It
// makes the ranks children of parent: the system's Root, or an actor's context,
// in which case the ranks must be started within that call of Receive.
//
// The ranks' actors get the props, after those given to [Register], but keep
// their own mailbox. Receiver middleware sees each frame from another rank, and
// must not keep it. It may call getters, but a call that communicates or waits returns ErrArgument.
func (e *Extension) Under(parent protoactor.SpawnerContext, props ...protoactor.PropsOption) comm.Option {
	spawn := func(producer protoactor.Producer, mailbox protoactor.PropsOption) (*protoactor.PID, error) {
		if parent == nil || parent.ActorSystem() != e.system {
			return nil, fmt.Errorf("%w: the parent is not of the actor system that the extension was registered in", faults.ErrArgument)
		}
		options := slices.Concat(e.props, props, []protoactor.PropsOption{mailbox})
		if parent.Self() == nil {
			options = slices.Insert(options, 0, e.guardian)
		}
		return parent.SpawnNamed(protoactor.PropsFromProducer(producer, options...), "rank"+e.system.ProcessRegistry.NextID())
	}
	return core.NewOption[comm.Option](func(config *core.Config) {
		config.System, config.Received = e.system, receive
		config.Spawn = func(int) mailbox.Spawner { return spawn }
		config.Raised = func(event faults.Event) { e.system.EventStream.Publish(event) }
	})
}

// Spawn starts n ranks, runs body on a goroutine for each, and returns their
// PIDs without waiting. They are under the system's Root unless an option is
// [Extension.Under]. As in [comm.Run], the bodies' contexts end with ctx.
//
// A body's error or panic fails its rank and goes to the supervisor, which also
// gets the error of a rank that ends with messages undelivered. Stopping
// a PID fails the rank too, and cancels its body's context. Either way, and
// when the body returns nil, the actor stops: no directive restarts a rank.
func (e *Extension) Spawn(ctx context.Context, n int, body func(context.Context, *comm.Comm) error, opts ...comm.Option) ([]*protoactor.PID, error) {
	if body == nil {
		return nil, argumentError("Spawn", faults.None, "the body is nil")
	}
	comms, err := core.Start(ctx, "Spawn", n, core.NewConfig(append([]comm.Option{e.Under(e.system.Root)}, opts...)))
	if err != nil {
		return nil, err
	}
	pids := make([]*protoactor.PID, len(comms))
	for i, c := range comms {
		pids[i] = c.PID()
		ctx, cancel := context.WithCancel(ctx)
		go c.Drive(ctx, func(ctx context.Context, c *core.Comm) error { return body(ctx, (*comm.Comm)(c)) }, func(error) {})
		go func() {
			<-c.Ended()
			cancel()
		}()
	}
	return pids, nil
}

// PID returns the actor of c's rank, to watch, stop or [Tell]. It means nothing
// to the program's system unless the rank was started with [Extension.Under].
func PID(c *comm.Comm) *protoactor.PID { return (*core.Comm)(c).PID() }

func argumentError(op string, tag int, text string) error {
	return &faults.Error{Op: op, Rank: faults.None, Peer: faults.None, Tag: tag, Err: fmt.Errorf("%w: %s", faults.ErrArgument, text)}
}
