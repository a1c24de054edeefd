package sim

import (
	"math"

	"github.com/troupe/troupe/bench/sim/internal/topology"
)

// envelopeBytes travel with every message.
const envelopeBytes = 16

// network moves flows between ranks in virtual time. The same calls give the same results, in the
// same order. A float64 conversion around a product forbids a fused multiply-add, so all processors agree too.
type network struct {
	now      float64 // seconds
	hostOf   []int   // by rank
	router   *topology.Router
	links    linkTable
	sharing  sharing
	delayed  flowHeap // by the time at which the route's latency ends
	moving   flowHeap // by the time at which they end, unless they cross the trunk
	trunk    trunk
	started  uint64
	finished []uint64
	due      []*flow
	unused   []*flow
}

// flow is a transfer under way. Its rate is its level times its weight.
type flow struct {
	label  uint64
	serial uint64
	bytes  float64 // left to move, when it was last given a level
	index  int     // in its flowHeap
	cohort *cohort

	next    *flow // the one that waits for it to end
	waits   int8  // for how many of its latency and the flow before it
	onTrunk bool

	open            bool // its level is being worked out
	weight, maxRate float64
	crossings       []crossing
	short           [2]crossing // holds the crossings of a short route
	level, trial    float64     // as it is, and as it is being worked out; 0 until known
	bottleneck      *link       // nil if maxRate is what limits it
}

// newNetwork is for ranks that fit a platform.
func newNetwork(p *Platform, hostOf []int) *network {
	router := p.newRouter(hostOf[len(hostOf)-1] + 1)
	return &network{hostOf: hostOf, router: router, links: linkTable{}, trunk: trunk{bandwidth: router.TrunkBandwidth()}}
}

// route returns the way between two ranks, which lasts until the next call.
func (n *network) route(from, to int) (*topology.Route, error) {
	return n.router.Route(n.hostOf[from], n.hostOf[to])
}

// start begins a transfer now. advance returns its label when it ends, and the flow is then no longer the caller's to use.
// If it is given a flow to follow, its latency passes meanwhile, but it moves no byte until that one has ended.
func (n *network) start(route *topology.Route, bytes int, label uint64, follows *flow) *flow {
	f := reuse(&n.unused)
	n.started++
	*f = flow{
		label: label, serial: n.started, bytes: float64(bytes) + envelopeBytes, waits: 1,
		onTrunk: route.Trunk, weight: 1, maxRate: route.MaxRate, crossings: f.crossings[:0],
	}
	if route.Latency > 0 { // TCP favours short routes in this way
		f.weight = 1 / max(route.Latency, leastWeighedLatency)
	}
	if f.crossings == nil {
		f.crossings = f.short[:0]
	}
	for _, hop := range route.Hops {
		f.crossings = append(f.crossings, crossing{link: n.links.find(hop)})
	}
	if follows != nil {
		follows.next = f
		f.waits++
	}
	n.delayed.add(f, n.now+route.Latency)
	return f
}

// leastWeighedLatency keeps weights finite.
const leastWeighedLatency = 1e-15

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
		n.due = n.delayed.takeDue(n.now+n.instant(), n.due[:0])
		for _, f := range n.due {
			n.release(f)
		}
		n.sharing.update(n.reschedule)
		next := min(until, n.delayed.nextDue(), n.moving.nextDue(), n.now+n.trunk.share())
		if math.IsInf(next, 1) {
			break
		}
		elapsed := max(next-n.now, 0)
		n.now = max(n.now, next)
		n.due = n.trunk.serve(elapsed, n.instant(), n.moving.takeDue(n.now+n.instant(), n.due[:0]))
		for _, f := range n.due {
			n.finish(f)
		}
		if next >= until {
			break
		}
	}
	return n.finished
}

// instant is the span within which events count as one, since only rounding parts them.
func (n *network) instant() float64 { return float64(n.now * 1e-13) }

// release ends one of a flow's waits.
func (n *network) release(f *flow) {
	f.waits--
	if f.waits == 0 {
		n.sharing.add(f)
	}
}

// reschedule works out when a flow with a new level ends.
func (n *network) reschedule(f *flow, oldLevel float64) {
	if f.onTrunk {
		n.trunk.add(f)
		return
	}
	if oldLevel > 0 {
		f.bytes = (n.moving.remove(f) - n.now) * oldLevel * f.weight
	}
	n.moving.add(f, n.now+f.bytes/(f.level*f.weight))
}

func (n *network) finish(f *flow) {
	n.sharing.remove(f)
	if f.next != nil {
		n.release(f.next)
	}
	n.finished, n.unused = append(n.finished, f.label), append(n.unused, f)
}

// linkTable holds the links that have been used, in pages so that those of neighbouring hosts lie together in memory.
type linkTable map[uint64]*[linksInPage]link

const linksInPage = 16

func (t linkTable) find(hop topology.Hop) *link {
	page := t[hop.ID/linksInPage]
	if page == nil {
		page = new([linksInPage]link)
		t[hop.ID/linksInPage] = page
	}
	l := &page[hop.ID%linksInPage]
	l.bandwidth = hop.Bandwidth
	return l
}
