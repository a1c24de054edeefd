package mailbox

import (
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/internal/network/transport"
	"github.com/troupe/troupe/internal/network/wire"
)

// Envelope is the message by which a frame reaches a rank's Receive. Without middleware,
// the short messages right behind it that receives await go along. It is valid only during that call.
type Envelope struct {
	from  *transport.Peer
	frame *wire.Frame // nil once handled
}

// Spawner starts an actor from a producer, with props that include the option.
type Spawner func(producer actor.Producer, mailbox actor.PropsOption) (*actor.PID, error)

type letter struct {
	system  bool
	message any
}

// spacer is as large as Proto.Actor's context, which is written for every
// message. One after each keeps two ranks' contexts out of one cache line.
type spacer [12]*byte

// actorState is the side of the mailbox that Proto.Actor sees.
type actorState struct {
	PID *actor.PID
	// Hosted says that the actor system is the user's. Set it before Spawn.
	Hosted bool
	// Bypassed keeps frames from the middleware.
	Bypassed bool

	intercepted bool        // the actor has middleware
	abandoned   atomic.Bool // middleware is ending the goroutine that holds the mailbox

	system     *actor.ActorSystem
	invoker    actor.MessageInvoker
	dispatcher actor.Dispatcher
	envelope   Envelope
	suspended  bool
	dismissed  bool
	held       []letter // the user messages that came while it was suspended
	stopped    chan struct{}
	stoppedAs  *actor.PID
	spacer     *spacer

	lettersMu sync.Mutex
	letters   []letter
}

// Spawn starts the actor. The mailbox must not be held.
func (m *Mailbox) Spawn(system *actor.ActorSystem, spawn Spawner) error {
	m.system, m.stopped = system, make(chan struct{})
	pid, err := spawn(func() actor.Actor { return (*rankActor)(m) }, actor.WithMailbox(func() actor.Mailbox { return m }))
	if err != nil {
		return err
	}
	m.Enter()
	defer m.Leave()
	m.PID, m.spacer = pid, new(spacer)
	return nil
}

// Dismiss stops the actor of a closed mailbox, which must not be held. A
// failure goes to its supervisor first. The channel is closed once it has stopped.
func (m *Mailbox) Dismiss(failure error) <-chan struct{} {
	m.Enter()
	defer m.Leave()
	switch {
	case m.dismissed:
	case failure != nil:
		m.escalate(failure, nil)
	default:
		m.system.Root.Stop(m.PID)
	}
	m.dismissed = true
	return m.stopped
}

// RegisterHandlers implements actor.Mailbox.
func (m *Mailbox) RegisterHandlers(invoker actor.MessageInvoker, dispatcher actor.Dispatcher) {
	m.invoker, m.dispatcher = invoker, dispatcher
	if reflect.TypeOf(dispatcher) != reflect.TypeOf(actor.NewDefaultDispatcher(0)) {
		m.dispatcher = detached{dispatcher}
	}
	m.intercepted = hasMiddleware(invoker)
}

// detached calls a dispatcher from a goroutine of its own. Work is scheduled under locks, the mailbox's
// among them, so a dispatcher that runs it on the spot, or that waits for a free worker, would deadlock.
type detached struct{ actor.Dispatcher }

func (d detached) Schedule(work func()) { go d.Dispatcher.Schedule(work) }

// Start implements actor.Mailbox.
func (m *Mailbox) Start() {}

// PostUserMessage implements actor.Mailbox.
func (m *Mailbox) PostUserMessage(message any) { m.post(letter{message: message}) }

// PostSystemMessage implements actor.Mailbox.
func (m *Mailbox) PostSystemMessage(message any) { m.post(letter{system: true, message: message}) }

// UserMessageCount implements actor.Mailbox.
func (m *Mailbox) UserMessageCount() int {
	m.lettersMu.Lock()
	defer m.lettersMu.Unlock()
	return len(m.letters)
}

func (m *Mailbox) post(l letter) {
	m.lettersMu.Lock()
	m.letters = append(m.letters, l)
	first := len(m.letters) == 1
	m.lettersMu.Unlock()
	if !first {
		return
	}
	open := m.Endpoint.Post(m.readLetters)
	if !open {
		m.dispatcher.Schedule(m.dispatch)
	}
}

func (m *Mailbox) readLetters() {
	m.lettersMu.Lock()
	letters := m.letters
	m.letters = nil
	m.lettersMu.Unlock()
	for _, l := range letters {
		m.read(l)
	}
}

func (m *Mailbox) read(l letter) {
	switch l.message.(type) {
	case *actor.SuspendMailbox:
		m.suspended = true
	case *actor.ResumeMailbox:
		m.resume()
		if m.dismissed { // a rank that has failed can't be resumed
			m.system.Root.Stop(m.PID)
		}
	default:
		switch {
		case l.system:
			m.readSystemMessage(l.message)
		case m.stoppedAs != nil: // Proto.Actor would drop it unseen
			go m.system.DeadLetter.SendUserMessage(m.stoppedAs, l.message) // a subscriber may call Troupe
		case m.suspended:
			m.held = append(m.held, l)
		default:
			m.escalate(m.invoke(m.intercepted, func() { m.invoker.InvokeUserMessage(l.message) }), l.message)
		}
	}
}

func (m *Mailbox) readSystemMessage(message any) {
	reason := m.invoke(m.Hosted, func() { m.invoker.InvokeSystemMessage(message) })
	if _, stops := message.(*actor.Stop); stops && reason != nil {
		// Receive may not have heard of the stop, and Proto.Actor doesn't try again.
		m.interrupt(fmt.Errorf("its actor was stopped, and its middleware failed: %v", reason))
	}
	m.escalate(reason, message)
}

func (m *Mailbox) resume() {
	held := m.held
	m.suspended, m.held = false, nil
	for _, earlier := range held {
		m.read(earlier)
	}
}

// Deliver implements transport.Handler.
func (m *Mailbox) Deliver(from *transport.Peer, f *wire.Frame) {
	m.envelope.from, m.envelope.frame = from, f
	returned := false
	defer func() {
		var reason any
		if !returned {
			reason = recover()
			m.escalate(reason, nil)
		}
		// Neither middleware nor a stopped actor may lose a frame: peers count on an answer.
		if m.envelope.frame != nil {
			m.open()
		}
		if !returned && reason == nil {
			m.exited(from)
		}
	}()
	switch {
	case m.suspended:
	case !m.Hosted: // Troupe's own actor system has no middleware and no metrics that could see the frame
		m.open()
	case !m.intercepted:
		m.invoker.InvokeUserMessage(&m.envelope)
	case !m.Bypassed:
		m.CallOut(func() { m.invoker.InvokeUserMessage(&m.envelope) })
	}
	returned = true
}

// open hands the envelope's frame to the engine, and then the short messages that lie behind it while receives are posted.
// Middleware is to see each frame, so with any there is one to an envelope.
func (m *Mailbox) open() {
	from, frame := m.envelope.from, m.envelope.frame
	m.envelope.frame = nil
	for {
		err := m.Engine.Handle(&from.Peer, frame)
		if err != nil {
			from.Violated(err)
			return
		}
		if frame.Kind != wire.Eager || !m.Engine.Expecting() || m.intercepted {
			return
		}
		more := from.Advance(frame)
		if !more {
			return
		}
	}
}

type rankActor Mailbox

// Receive implements actor.Actor.
func (a *rankActor) Receive(ctx actor.Context) {
	m := (*Mailbox)(a)
	envelope, isEnvelope := ctx.Message().(*Envelope)
	if m.Lent() { // the user's code has called Troupe's back
		m.recall()
		defer m.loan.Store(lent)
	}
	switch {
	case !isEnvelope:
		m.receive(ctx)
	case envelope != &m.envelope || envelope.frame == nil:
	default:
		m.open()
	}
}

func (m *Mailbox) receive(ctx actor.Context) {
	switch ctx.Message().(type) {
	case *actor.Started:
	case *actor.Stopping:
		m.interrupt(errors.New("its actor was stopped"))
	case *actor.Restarting:
		// A new incarnation would have lost the messages of the old.
		m.interrupt(fmt.Errorf("its supervisor %v restarted it", ctx.Parent()))
		ctx.Stop(ctx.Self())
	case *actor.Stopped:
		m.stoppedAs = ctx.Self()
		m.resume()
		close(m.stopped)
	default:
		m.host.Received(ctx)
	}
}

func (m *Mailbox) interrupt(cause error) {
	if !m.dismissed {
		m.dismissed = true
		m.host.Broken(cause)
	}
}
