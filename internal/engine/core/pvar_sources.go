package core

import (
	"strconv"
	"strings"

	"github.com/troupe/troupe/internal/engine/p2p"
	"github.com/troupe/troupe/internal/engine/p2p/match"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/transport"
	"github.com/troupe/troupe/internal/network/transport/lifecycle"
)

// tally holds a performance variable's values by their labels, joined. A timer
// counts nanoseconds, and a percentage the parts of wholeShare.
type tally map[string]uint64

const (
	labelSeparator = "\x00"
	wholeShare     = 100e9
)

func single[N ~int | ~int64 | ~uint64](n N) tally { return tally{"": uint64(n)} }

// gauges has the levels behind the high watermarks.
var gauges = map[string]gauge{"unexpected_messages_peak": unexpectedGauge, "pending_transfers_peak": pendingGauge}

// sources reads each of the other performance variables from what the engine keeps anyway.
var sources = map[string]func(c *Comm) tally{
	"wait_time":           func(c *Comm) tally { return single(c.self.Waited) },
	"sleeps":              func(c *Comm) tally { return single(c.self.Parks) },
	"sent_messages":       byNetmod(func(t *transport.Traffic) uint64 { return t.Messages }),
	"sent_bytes":          byNetmod(func(t *transport.Traffic) uint64 { return t.Bytes }),
	"unexpected_messages": func(c *Comm) tally { return single(c.self.Engine.Counters.Unexpected) },
	"unexpected_bytes":    func(c *Comm) tally { return single(c.self.Engine.Counters.UnexpectedBytes) },
	"pending_transfers":   func(c *Comm) tally { return single(c.self.Engine.Counters.Pending) },
	"credit_stalls":       func(c *Comm) tally { return single(c.self.Engine.Counters.CreditStalls) },
	"uncached_bytes":      func(c *Comm) tally { return single(c.self.Endpoint.UncachedBytes) },
	"algorithm_calls":     (*Comm).tallyAlgorithms,
	"collective_calls":    func(c *Comm) tally { return single(c.collectives.UserCalls()) },
	"plugin_restarts":     func(c *Comm) tally { return single(c.self.world.pluginRestarts.Load()) },
	"undelivered_events":  (*Comm).tallyUndelivered,
	"members":             func(c *Comm) tally { return single(len(c.members)) },
	"members_alive":       (*Comm).tallyAlive,
	"links":               (*Comm).tallyLinks,
	"link_state":          (*Comm).tallyLinkStates,
	"reconnects":          func(c *Comm) tally { return single(c.self.world.node.Reconnects.Load()) },
	"dropped_events":      func(c *Comm) tally { return single(c.self.world.bus.Dropped()) },
	"peer_messages":       byPeer(func(row *p2p.Count) (uint64, uint64) { return row.Sent, row.Received }),
	"peer_bytes":          byPeer(func(row *p2p.Count) (uint64, uint64) { return row.SentBytes, row.ReceivedBytes }),
}

func joinLabels(labels ...string) string { return strings.Join(labels, labelSeparator) }

func byNetmod(value func(*transport.Traffic) uint64) func(*Comm) tally {
	return func(c *Comm) tally {
		t := tally{}
		for netmod, traffic := range c.self.Endpoint.Traffic {
			t[netmod] = value(traffic)
		}
		return t
	}
}

func byPeer(values func(*p2p.Count) (sent, received uint64)) func(*Comm) tally {
	return func(c *Comm) tally {
		t := tally{}
		for _, row := range c.context.Counts() {
			peer, tag := strconv.Itoa(row.Peer), strconv.Itoa(row.Tag)
			if row.Peer == match.Any {
				peer, tag = "other", "other"
			}
			t[joinLabels("sent", peer, tag)], t[joinLabels("received", peer, tag)] = values(&row)
		}
		return t
	}
}

func (c *Comm) tallyAlgorithms() tally {
	t := tally{}
	for algorithm, calls := range c.self.collectives.Algorithms {
		t[joinLabels(algorithm.Kind.String(), algorithm.Name)] = calls
	}
	return t
}

func (c *Comm) tallyUndelivered() tally {
	t := tally{}
	for _, publisher := range c.self.world.publishers {
		t[publisher.Info().Name] += publisher.Dropped()
	}
	return t
}

func (c *Comm) tallyAlive() tally {
	alive := uint64(0)
	for _, member := range c.members {
		if member.Fate() == membership.Alive {
			alive++
		}
	}
	return single(alive * wholeShare / uint64(len(c.members)))
}

func (c *Comm) tallyLinks() tally {
	t := tally{}
	for state := range lifecycle.States {
		t[state.String()] = 0
	}
	for peer := range c.self.Endpoint.Peers() {
		if peer.Member != c.self.member {
			t[peer.State().String()]++
		}
	}
	return t
}

func (c *Comm) tallyLinkStates() tally {
	t := tally{}
	for peer := range c.self.Endpoint.Peers() {
		index, among := c.rankOf[peer.Member]
		if rank := index - c.remote.first; among && peer.Member != c.self.member && rank >= 0 && rank < c.remote.count {
			t[strconv.Itoa(rank)] = uint64(peer.State())
		}
	}
	return t
}
