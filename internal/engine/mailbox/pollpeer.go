package mailbox

import (
	"time"

	"github.com/troupe/troupe/internal/network/transport"
)

// PollPeer polls one link for up to the spin variable, and reports whether done became true.
//
// It is for a goroutine that has another way to wait, and may be away for long afterwards. So it leaves
// the mailbox's state as it is, the other links go on signalling, and it stops as soon as there is other work.
func (m *Mailbox) PollPeer(peer *transport.Peer, done func() bool) bool {
	polling := m.Endpoint.Polling()
	if m.spinning || m.closed || polling >= transport.PollCrowded || m.localRanks >= m.threads {
		return false
	}
	peer.Wake()
	defer peer.Sleep()
	var spent time.Duration
	for last, met := m.Age(), done(); !met; {
		if spent >= m.Settings.Spin || m.entering.Load() > 0 || m.Endpoint.HasPost() {
			return false
		}
		worked := peer.Poll()
		if worked {
			m.report(false)
			met = done()
		} else {
			m.yield(polling, false, spent)
		}
		now := m.Age()
		spent, last = spent+max(now-last, shortestRound), now
	}
	return true
}
