package mailbox

import (
	"context"
	"time"

	"github.com/troupe/troupe/internal/network/transport"
	"github.com/troupe/troupe/internal/network/wire"
)

// A long message leaves only once its offer has been accepted. If the program goes on
// to compute and the process has no thread to spare, the mailbox runs only when Go
// preempts it, about every 20 ms, and the link idles for one such turn on each side.
// So the call that starts a long transfer sees to as much of the handshake as it can.

// initiateBytesPerMicrosecond bounds that time by a small part of what the kernel takes to copy the bytes.
const initiateBytesPerMicrosecond = 50_000

// shortestSleep is the least budget that is worth a sleep, which Go may stretch to a millisecond.
const shortestSleep = 250 * time.Microsecond

// Initiate follows the start of a nonblocking send or collective of so many bytes.
// If it is long, Initiate polls for a moment, and leaves the sockets full.
func (m *Mailbox) Initiate(bytes int) {
	if bytes > wire.MaxData {
		m.pollAndHandOff(bytes)
	}
}

// InitiateReceive is Initiate for a receive into so many bytes. It only accepts an
// offer that has come, since a long buffer may well be for a short or late message.
func (m *Mailbox) InitiateReceive(bytes int) {
	if bytes > wire.MaxData {
		m.acceptOffers()
	}
}

func (m *Mailbox) acceptOffers() {
	if m.lacksThreadForStreams() {
		m.Poll()
		m.keepListening()
	}
}

func (m *Mailbox) lacksThreadForStreams() bool {
	return m.localRanks >= m.threads && m.Endpoint.HasStreams()
}

func (m *Mailbox) pollAndHandOff(bytes int) {
	if !m.lacksThreadForStreams() {
		return
	}
	budget := time.Duration(bytes/initiateBytesPerMicrosecond) * time.Microsecond
	switch {
	case m.Endpoint.Polling() == transport.PollSockets:
		m.pollFor(budget)
	case budget < shortestSleep:
		m.Poll()
	default:
		// Goroutines or other processes bring the frames, and need the CPU. Await gives it up.
		ctx, cancel := context.WithTimeout(context.Background(), budget)
		defer cancel()
		_ = m.Await(ctx, new(Signal), nil) // it can only time out
	}
	m.HandOff()
	m.keepListening()
}

// pollFor reads the clock itself, since no timer fires while it keeps the only thread.
func (m *Mailbox) pollFor(budget time.Duration) {
	for last := time.Since(m.began); budget > 0; {
		m.Poll()
		now := time.Since(m.began)
		budget -= max(now-last, shortestRound)
		last = now
	}
}

// keepListening follows a poll by a caller that is not going to wait, since polling uses up the paths' signals.
func (m *Mailbox) keepListening() {
	if m.state.Load() != attended {
		m.sleep()
	}
}
