package calls

import (
	"github.com/troupe/troupe/internal/callsite"
	"github.com/troupe/troupe/internal/engine/mailbox"
)

// LocateWaiters asks each goroutine that waits for a call where it is. They answer once the
// mailbox is free, and [Call.Waiter] then has it.
func (t *Table) LocateWaiters() (asked []*mailbox.Waiter) {
	t.watchNewCalls()
	for k := range t.All() {
		if k.HasWaiter() {
			k.locate()
			asked = append(asked, k.watch.waiter)
		}
	}
	return asked
}

// locate needs the call to be watched, so that Finish ends the question.
func (k *Call) locate() { k.watch.waiter = k.Scope.table.box.Locate(&k.Signal) }

// HasWaiter reports whether a goroutine waits in the call, or for its request alone.
func (k *Call) HasWaiter() bool { return k.request == nil || k.waiters > 0 }

// HasChannel reports whether the program has asked for the request's Done, and so may be in a select.
func (k *Call) HasChannel() bool { return k.done != nil }

// Waiter returns where the call's waiter is, and its goroutine, if it has answered.
func (k *Call) Waiter() (position callsite.Position, goroutine uint64) {
	if k.watch.waiter == nil {
		return position, 0
	}
	return k.watch.waiter.Stack.Position(), k.watch.waiter.Goroutine
}
