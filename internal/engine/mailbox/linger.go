package mailbox

import (
	"context"
	"time"
)

// Lingerer is the state of a server that polls for its next piece of work. Raise its Signal when there is some.
type Lingerer struct {
	Signal
	cutShortAt time.Duration // when it last stopped because polling was not expected to pay; else 0
}

// Linger polls for up to the spin variable, and reports whether l was raised meanwhile. Others may enter.
//
// It is for a goroutine of Troupe's that expects more work soon, but is started again if that comes later.
// Such a goroutine must not sleep in Await: while anyone does, every call of the program's has to arm the
// links when it leaves. For the same reason it stops polling for the program's own waiters.
func (m *Mailbox) Linger(l *Lingerer) bool {
	if m.spinning || m.closed {
		return false
	}
	if l.cutShortAt != 0 {
		m.forecast.record(m.Age()-l.cutShortAt >= m.Settings.Spin)
		l.cutShortAt = 0
	}
	m.attend()
	l.Raised, m.spinning, m.returned = false, true, true
	defer func() { // middleware may end the goroutine
		m.spinning = false
		if l.Raised || m.sleepers > 0 {
			m.passOn()
		} else {
			m.HandOff()
		}
	}()
	sleepers := m.sleepers
	switch m.spin(context.Background(), &l.Signal, When(func() bool { return m.sleepers > sleepers || m.closed })) {
	case outlasted:
		m.forecast.record(true)
	case cutShort:
		l.cutShortAt = m.Age()
	}
	return l.Raised
}
