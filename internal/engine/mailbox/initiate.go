package mailbox

import (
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

// Initiate follows the start of a nonblocking send or collective of so many bytes.
// If it is long, Initiate polls for a moment, and leaves the sockets full.
func (m *Mailbox) Initiate(bytes int) {
	if bytes > wire.MaxData && m.lacksThreadForStreams() {
		m.pollAndHandOff(time.Duration(bytes/initiateBytesPerMicrosecond) * time.Microsecond)
	}
}

// InitiateReceive is Initiate for a receive into so many bytes. It only accepts an
// offer that has come, since a long buffer may well be for a short or late message.
func (m *Mailbox) InitiateReceive(bytes int) {
	if bytes > wire.MaxData && m.lacksThreadForStreams() {
		m.Poll()
		m.keepListening()
	}
}

func (m *Mailbox) lacksThreadForStreams() bool {
	return m.localRanks >= m.threads && m.Endpoint.HasStreams()
}

func (m *Mailbox) pollAndHandOff(budget time.Duration) {
	if m.Endpoint.Polling() != transport.PollSockets {
		budget = 0 // polling would only keep what it awaits from running
	}
	m.Poll()
	for last := time.Since(m.began); budget > 0; {
		m.Poll()
		now := time.Since(m.began)
		budget -= max(now-last, shortestRound)
		last = now
	}
	m.HandOff()
	m.keepListening()
}

// keepListening follows a poll by a caller that is not going to wait, since polling uses up the paths' signals.
func (m *Mailbox) keepListening() {
	if m.state.Load() != attended {
		m.sleep()
	}
}
