package mailbox

import (
	"reflect"
	"runtime"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/internal/callback"
	"github.com/troupe/troupe/internal/network/transport"
)

// Operators and middleware run while the mailbox is held, and may call getters.
// So for the length of a callback the holder lends the mailbox out: any
// goroutine, the holder included, may then borrow it for a moment, one at a time.
//
// Callbacks of two ranks that inspect each other can't deadlock. Each lends its
// own mailbox before it looks at the other's, so the later of them finds a loan.
const (
	notLent = iota
	lent
	borrowed
)

// CallOut runs the user's code with the mailbox lent.
func (m *Mailbox) CallOut(f func()) {
	m.loan.Store(lent)
	defer m.recall()
	callback.Run(f)
}

// recall ends the loan, once a borrower has finished.
func (m *Mailbox) recall() {
	for !m.loan.CompareAndSwap(lent, notLent) {
		runtime.Gosched()
	}
}

// Lent reports whether some goroutine is in CallOut. It needs no mailbox.
func (m *Mailbox) Lent() bool { return m.loan.Load() != notLent }

// Inspect takes or borrows the mailbox for f, so a callback may call it. f may
// find a call in mid-step: it must not wait, poll, or start or end a call.
func (m *Mailbox) Inspect(f func()) {
	for m.Lent() {
		got := m.loan.CompareAndSwap(lent, borrowed)
		if got {
			defer m.loan.Store(lent)
			f()
			return
		}
		runtime.Gosched()
	}
	m.Enter()
	defer m.Leave()
	f()
}

// hasMiddleware reports whether a message passes through the user's code on its
// way to Receive. Spawn middleware can add some unseen, so only the actor's own
// props can tell, and Proto.Actor doesn't export them. In doubt it says yes.
func hasMiddleware(invoker actor.MessageInvoker) bool {
	field := func(of reflect.Value, name string) reflect.Value {
		if of = reflect.Indirect(of); of.Kind() != reflect.Struct {
			return reflect.Value{}
		}
		return of.FieldByName(name)
	}
	props := field(reflect.ValueOf(invoker), "props")
	for _, name := range []string{"receiverMiddlewareChain", "contextDecoratorChain"} {
		if chain := field(props, name); !chain.IsValid() || !chain.IsZero() {
			return true
		}
	}
	return false
}

// invoke calls Proto.Actor with anything but a frame, and returns why the call has
// not returned, if it hasn't. Where that may reach the user's code, it happens on
// another goroutine while this one waits, so that runtime.Goexit can end no call of Troupe's.
func (m *Mailbox) invoke(reachesUser bool, f func()) (reason any) {
	if reachesUser {
		return m.invokeAside(f)
	}
	defer func() { reason = recover() }()
	f()
	return nil
}

func (m *Mailbox) invokeAside(f func()) any {
	outcome := make(chan any, 1)
	go func() {
		var reason any = errMiddlewareExited
		defer func() {
			if recovered := recover(); recovered != nil {
				reason = recovered
			}
			outcome <- reason
		}()
		m.CallOut(f)
		reason = nil
	}()
	return <-outcome
}

var errMiddlewareExited = callback.Failure("its middleware", nil)

// escalate tells the supervisor of a failure, if there is one. A supervisor that fails in turn stops the actor.
func (m *Mailbox) escalate(reason, message any) {
	if reason == nil {
		return
	}
	failure := m.invoke(m.Hosted, func() { m.invoker.EscalateFailure(reason, message) })
	if failure != nil {
		m.system.Root.Stop(m.PID)
	}
}

// exited fails a rank whose middleware has called runtime.Goexit on a frame. The
// goroutine may have been in any call, which is now half done. No frame passes through middleware again.
func (m *Mailbox) exited(from *transport.Peer) {
	from.Consume()
	m.Bypassed = true
	m.abandoned.Store(true)
	m.host.Exited(errMiddlewareExited)
}

// Rescue gives the mailbox up if middleware is ending the calling goroutine, and no deferred Leave has.
func (m *Mailbox) Rescue() {
	if m.abandoned.Load() {
		m.Leave()
	}
}
