package sim

import (
	"cmp"
	"math"
	"slices"
)

// envelopeBytes travel with every message.
const envelopeBytes = 16

// network moves flows between hosts in virtual time. The same calls give the
// same results, in the same order.
//
// Sharing is worked out in two parts, so that an event costs time only near the
// hosts that it touches. [sharing] gives each flow its fair rate on the hosts'
// links alone. The backbone, which all those flows cross, then caps every rate
// at one level. Flows with the same rate before that cap form a [cohort] and
// advance together, so a new cap touches no flow.
type network struct {
	now      float64 // seconds
	platform Platform
	sharing  sharing
	remote   delayLine
	local    delayLine
	cohorts  []*cohort // by rising rate
	loopback cohort
	started  uint64
	finished []uint64
	unused   []*flow
	retired  []*cohort
}

type flow struct {
	label  uint64
	serial uint64
	bytes  float64 // left to move, while it is in no cohort
	due    float64 // when its latency ends
	cohort *cohort
	index  int // in the cohort's heap

	links [2]*hostLink // up and down
	slots [2]int32     // its index in each link's flows
	rate  float64      // its fair share of those links; 0 until known
	trial float64      // the rate being worked out; 0 until known
	open  bool         // its rate is being worked out
}

// delayLine holds flows until their latency ends. All have the same, so it is a queue.
type delayLine struct {
	latency float64
	flows   []*flow
	head    int
}

func (d *delayLine) nextDue() float64 {
	if d.head == len(d.flows) {
		return math.Inf(1)
	}
	return d.flows[d.head].due
}

func (d *delayLine) pop() *flow {
	f := d.flows[d.head]
	if d.head++; 2*d.head >= len(d.flows) {
		d.flows, d.head = d.flows[:copy(d.flows, d.flows[d.head:])], 0
	}
	return f
}

// newNetwork models the first hosts of a platform that has passed its check.
func newNetwork(p Platform, hosts int) *network {
	return &network{
		platform: p,
		sharing:  sharing{bandwidth: p.Link.Bandwidth, links: make([]hostLink, 2*hosts)},
		remote:   delayLine{latency: 2*p.Link.LatencySeconds + p.Backbone.LatencySeconds},
		local:    delayLine{latency: p.Loopback.LatencySeconds},
		loopback: cohort{speed: p.Loopback.Bandwidth},
	}
}

// start begins a transfer between two hosts now. advance returns its label when it ends.
func (n *network) start(from, to, bytes int, label uint64) {
	f, line := reuse(&n.unused), n.line(from, to)
	n.started++
	*f = flow{label: label, serial: n.started, bytes: float64(bytes) + envelopeBytes, due: n.now + line.latency}
	f.links = [2]*hostLink{&n.sharing.links[2*from], &n.sharing.links[2*to+1]}
	line.flows = append(line.flows, f)
}

func (n *network) line(from, to int) *delayLine {
	if from == to && n.platform.Loopback.Bandwidth > 0 {
		return &n.local
	}
	return &n.remote
}

func reuse[T any](pool *[]*T) *T {
	last := len(*pool) - 1
	if last < 0 {
		return new(T)
	}
	item := (*pool)[last]
	*pool = (*pool)[:last]
	return item
}

// advance moves time on until some transfers end, and returns their labels,
// which last until the next call. It returns none if until comes first, or if
// until is infinite and nothing is under way.
func (n *network) advance(until float64) []uint64 {
	n.finished = n.finished[:0]
	for len(n.finished) == 0 {
		n.admit()
		n.sharing.update(n.regroup)
		n.capRates()
		next := min(until, n.remote.nextDue(), n.local.nextDue(), n.now+n.loopback.timeToNext())
		for _, c := range n.cohorts {
			next = min(next, n.now+c.timeToNext())
		}
		if math.IsInf(next, 1) {
			break
		}
		elapsed := max(next-n.now, 0)
		n.now += elapsed
		n.serve(&n.loopback, elapsed)
		for _, c := range n.cohorts {
			n.serve(c, elapsed)
		}
		if next >= until {
			break
		}
	}
	return n.finished
}

// instant is the span within which events count as one, since only rounding parts them.
func (n *network) instant() float64 { return n.now * 1e-13 }

func (n *network) admit() {
	for n.remote.nextDue() <= n.now+n.instant() {
		n.sharing.add(n.remote.pop())
	}
	for n.local.nextDue() <= n.now+n.instant() {
		n.loopback.add(n.local.pop())
	}
}

// regroup moves a flow to the cohort for its new rate.
func (n *network) regroup(f *flow) {
	if f.cohort != nil {
		f.cohort.remove(f)
	}
	at, found := slices.BinarySearchFunc(n.cohorts, f.rate, func(c *cohort, rate float64) int {
		if sameRate(c.rate, rate) {
			return 0
		}
		return cmp.Compare(c.rate, rate)
	})
	if !found {
		c := reuse(&n.retired)
		c.rate = f.rate
		n.cohorts = slices.Insert(n.cohorts, at, c)
	}
	n.cohorts[at].add(f)
}

// capRates shares the backbone. Slow flows keep their rates, and the rest split what is left.
func (n *network) capRates() {
	flows := 0
	n.cohorts = slices.DeleteFunc(n.cohorts, func(c *cohort) bool {
		flows += len(c.heap)
		if len(c.heap) == 0 {
			n.retired = append(n.retired, c)
		}
		return len(c.heap) == 0
	})
	spare := cmp.Or(n.platform.Backbone.Bandwidth, math.Inf(1))
	for _, c := range n.cohorts {
		c.speed = min(c.rate, spare/float64(flows))
		spare -= float64(c.speed * float64(len(c.heap)))
		flows -= len(c.heap)
	}
}

func (n *network) serve(c *cohort, elapsed float64) {
	c.served += float64(c.speed * elapsed)          // the conversion forbids a fused multiply-add, so all processors agree
	if (c.latest-c.served)/c.speed <= n.instant() { // a whole round often ends at once, and needs no sorting
		for _, m := range c.heap {
			n.finish(m.flow, c)
		}
		c.heap = c.heap[:0]
	}
	for c.timeToNext() <= n.instant() {
		f := c.heap[0].flow
		c.remove(f)
		n.finish(f, c)
	}
}

func (n *network) finish(f *flow, c *cohort) {
	if c != &n.loopback {
		n.sharing.remove(f)
	}
	n.finished, n.unused = append(n.finished, f.label), append(n.unused, f)
}
