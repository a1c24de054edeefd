package sim

import (
	"cmp"
	"math"
	"slices"

	"github.com/troupe/troupe/internal/network/transport"
)

// Fair sharing among n entangled flows of different lengths takes time n². So
// past these numbers, on the network and from one host, a transfer queues instead.
const (
	mostSharedFlows  = 2048
	mostFlowsPerHost = 2
)

// courier takes the engine's parcels across the network.
//
// Handshakes take no time, so that a large transfer starts when both sides have
// posted it, as in [Predict]. The news of a rank's end takes the route's latency.
type courier struct {
	*network
	agenda  *agenda
	crashed func(rank int) bool

	pairs    map[[2]int]*pair // those with parcels on their way
	flowing  map[uint64]*shipment
	hosts    []hostLoad
	backbone queue
}

// pair keeps the parcels from one rank to another in order.
type pair struct {
	first, last *shipment
	broken      bool // a parcel was lost with its sender, and so are all later ones
}

type shipment struct {
	transport.Parcel
	pair   *pair // nil for bulk, which may be overtaken
	next   *shipment
	landed bool
}

type hostLoad struct {
	flows    int // that it is sending
	up, down queue
}

// queue is the time at which a link would be free, had it moved its transfers one after another.
type queue float64

func (q *queue) add(now, bytes, bandwidth float64) float64 {
	*q = queue(max(float64(*q), now) + bytes/bandwidth)
	return float64(*q)
}

func newCourier(platform Platform, ranks int, agenda *agenda, crashed func(rank int) bool) *courier {
	hosts := platform.hostOf(ranks-1) + 1
	return &courier{
		network: newNetwork(platform, hosts), agenda: agenda, crashed: crashed,
		pairs: map[[2]int]*pair{}, flowing: map[uint64]*shipment{}, hosts: make([]hostLoad, hosts),
	}
}

// sendAll sorts by receiver first, since the engine goes through some of its links in no fixed order.
func (c *courier) sendAll(parcels []transport.Parcel) {
	slices.SortStableFunc(parcels, func(a, b transport.Parcel) int { return cmp.Compare(a.To, b.To) })
	for _, parcel := range parcels {
		if parcel.Cargo == transport.Obituary || !c.crashed(parcel.From) {
			c.send(&shipment{Parcel: parcel})
		}
	}
}

func (c *courier) send(s *shipment) {
	if key := [2]int{s.From, s.To}; s.Cargo != transport.Bulk {
		if s.pair = c.pairs[key]; s.pair == nil {
			s.pair = &pair{first: s}
			c.pairs[key] = s.pair
		} else {
			s.pair.last.next = s
		}
		s.pair.last = s
	}
	from, to := c.platform.hostOf(s.From), c.platform.hostOf(s.To)
	line := c.line(from, to)
	switch s.Cargo {
	case transport.Handshake:
		c.land(s)
	case transport.Obituary:
		c.agenda.at(c.now+line.latency, func() { c.land(s) })
	case transport.Mail, transport.Bulk:
		if line == &c.remote {
			if end := c.enqueue(from, to, s.Bytes); len(c.flowing) >= mostSharedFlows && c.hosts[from].flows >= mostFlowsPerHost {
				c.agenda.at(end+line.latency, func() { c.land(s) })
				return
			}
		}
		c.hosts[from].flows++
		c.flowing[c.started] = s
		c.start(from, to, s.Bytes, c.started)
	}
}

// enqueue charges a transfer to the links of its route, and returns when the busiest would be done with it.
func (c *courier) enqueue(from, to, bytes int) float64 {
	load, p := float64(bytes)+envelopeBytes, &c.platform
	return max(
		c.hosts[from].up.add(c.now, load, p.Link.Bandwidth),
		c.hosts[to].down.add(c.now, load, p.Link.Bandwidth),
		c.backbone.add(c.now, load, cmp.Or(p.Backbone.Bandwidth, math.Inf(1))),
	)
}

// travel moves time on until some transfers end, or to a limit.
func (c *courier) travel(limit float64) {
	labels := c.advance(limit)
	if len(labels) == 0 {
		c.now = max(c.now, limit)
	}
	for _, label := range labels {
		s := c.flowing[label]
		delete(c.flowing, label)
		c.hosts[c.platform.hostOf(s.From)].flows--
		c.land(s)
	}
}

func (c *courier) land(s *shipment) {
	if s.landed = true; s.pair == nil || s.pair.first == s {
		c.agenda.deliveries = append(c.agenda.deliveries, func() { c.deliver(s) })
	}
}

func (c *courier) deliver(s *shipment) {
	p := s.pair
	if p == nil {
		if !c.crashed(s.From) {
			s.Arrive()
		}
		return
	}
	p.broken = p.broken || c.crashed(s.From) && c.agenda.random.IntN(2) == 0
	if !p.broken || s.Cargo == transport.Obituary {
		s.Arrive()
	}
	if p.first = s.next; p.first == nil {
		delete(c.pairs, [2]int{s.From, s.To})
	} else if p.first.landed {
		c.land(p.first)
	}
}
