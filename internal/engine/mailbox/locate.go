package mailbox

import "github.com/troupe/troupe/internal/callsite"

// A wait records nothing about its caller. Whoever wants to know wakes the
// waiter, which looks at its own stack just before it goes to sleep again.

// Waiter is a question to a goroutine in Await, and then its answer.
type Waiter struct {
	Answered  chan struct{} // closed once the rest is set, or will stay zero
	Stack     callsite.Stack
	Goroutine uint64
}

// Locate asks a goroutine that waits for s where it is. For nil it asks one that waits for a Condition.
// Forget must follow, at the latest when s is raised. Locate may be called within Inspect.
func (m *Mailbox) Locate(s *Signal) *Waiter {
	if m.sought == nil {
		m.sought = map[*Signal]*Waiter{}
	}
	if m.sought[s] == nil {
		m.sought[s] = &Waiter{Answered: make(chan struct{})}
	}
	if s == nil {
		m.Nudge()
		return m.sought[s]
	}
	for asleep := s.sleepers; asleep != nil; asleep = asleep.next {
		asleep.Wake()
	}
	return m.sought[s]
}

// Forget ends the question about s, if there is one.
func (m *Mailbox) Forget(s *Signal) {
	waiter := m.sought[s]
	if waiter == nil {
		return
	}
	close(waiter.Answered)
	delete(m.sought, s)
	if len(m.sought) == 0 {
		m.sought = nil
	}
}

// AwaitsCondition reports whether a goroutine sleeps until a Condition is met.
func (m *Mailbox) AwaitsCondition() bool { return len(m.watching) > 0 }

// answer tells those who have asked that the calling goroutine waits for s.
func (m *Mailbox) answer(s *Signal, condition Condition) {
	if m.sought[s] == nil && condition != nil {
		s = nil
	}
	if waiter := m.sought[s]; waiter != nil {
		waiter.Stack, waiter.Goroutine = callsite.Capture(), callsite.GoroutineID()
		m.Forget(s)
	}
}
