package sim

import (
	"cmp"
	"slices"

	"github.com/troupe/troupe/bench/sim/internal/topology"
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

	pairs      map[[2]int]*pair // those with parcels on their way
	flowing    map[uint64]*shipment
	streams    int   // flows that follow no other
	sending    []int // by host, how many of those are its own
	trunkQueue queue
}

// pair keeps the parcels from one rank to another in order.
type pair struct {
	first, last *shipment
	tail        *shipment // the last that is still a flow
	broken      bool      // a parcel was lost with its sender, and so are all later ones
}

type shipment struct {
	transport.Parcel
	pair   *pair // nil for bulk, which may be overtaken
	next   *shipment
	flow   *flow // while it is one
	landed bool
}

// queue is the time at which a link would be free, had it moved its transfers one after another.
type queue float64

func (q *queue) add(now, bytes, bandwidth float64) float64 {
	*q = queue(max(float64(*q), now) + bytes/bandwidth)
	return float64(*q)
}

func newCourier(platform *Platform, ranks int, agenda *agenda, crashed func(rank int) bool) *courier {
	return &courier{
		network: newNetwork(platform, platform.place(ranks)), agenda: agenda, crashed: crashed,
		pairs: map[[2]int]*pair{}, flowing: map[uint64]*shipment{}, sending: make([]int, platform.HostOf(ranks-1)+1),
	}
}

// sendAll sorts by receiver first, since the engine goes through some of its links in no fixed order.
// A message that has no route arrives at once, so that the run can be wound up, and is an error.
func (c *courier) sendAll(parcels []transport.Parcel) (err error) {
	slices.SortStableFunc(parcels, func(a, b transport.Parcel) int { return cmp.Compare(a.To, b.To) })
	for _, parcel := range parcels {
		if parcel.Cargo == transport.Obituary || !c.crashed(parcel.From) {
			err = cmp.Or(err, c.send(&shipment{Parcel: parcel}))
		}
	}
	return err
}

func (c *courier) send(s *shipment) error {
	if key := [2]int{s.From, s.To}; s.Cargo != transport.Bulk {
		if s.pair = c.pairs[key]; s.pair == nil {
			s.pair = &pair{first: s}
			c.pairs[key] = s.pair
		} else {
			s.pair.last.next = s
		}
		s.pair.last = s
	}
	if s.Cargo == transport.Handshake {
		c.land(s)
		return nil
	}
	route, err := c.route(s.From, s.To)
	switch {
	case err != nil:
		c.land(s)
		if s.Cargo != transport.Obituary { // which the program didn't ask for
			return err
		}
	case s.Cargo == transport.Obituary:
		c.agenda.at(c.now+route.Latency, func() { c.land(s) })
	default:
		c.carry(s, route)
	}
	return nil
}

// carry starts a parcel's transfer. A pair's messages are one stream, in which each follows the one before.
func (c *courier) carry(s *shipment, route *topology.Route) {
	end, host := c.enqueue(route, s.Bytes), c.hostOf[s.From]
	var follows *flow
	if s.pair != nil && s.pair.tail != nil {
		follows = s.pair.tail.flow
	} else {
		if c.streams >= mostSharedFlows && c.sending[host] >= mostFlowsPerHost && (len(route.Hops) > 0 || route.Trunk) {
			c.agenda.at(end+route.Latency, func() { c.land(s) })
			return
		}
		c.streams++
		c.sending[host]++
	}
	label := c.started
	c.flowing[label], s.flow = s, c.start(route, s.Bytes, label, follows)
	if s.pair != nil {
		s.pair.tail = s
	}
}

// enqueue charges a transfer to the links of its route, and returns when the busiest would be done with it.
func (c *courier) enqueue(route *topology.Route, bytes int) float64 {
	load := float64(bytes) + envelopeBytes
	end := c.now + load/route.MaxRate
	for _, hop := range route.Hops {
		end = max(end, c.links.find(hop).queue.add(c.now, load, hop.Bandwidth))
	}
	if route.Trunk {
		end = max(end, c.trunkQueue.add(c.now, load, c.trunk.bandwidth))
	}
	return end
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
		if s.pair == nil || s.pair.tail == s {
			c.streams--
			c.sending[c.hostOf[s.From]]--
		}
		if s.pair != nil && s.pair.tail == s {
			s.pair.tail = nil
		}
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
