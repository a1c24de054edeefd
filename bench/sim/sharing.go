package sim

import (
	"container/heap"
	"math"
)

// sharing keeps the max-min fair rates of flows over the hosts' links.
//
// Rates are fair when every flow has a bottleneck: a full link on which no flow
// is faster. After a change, the flows on the changed links are opened and
// solved with all others held at their rates. If that disturbs a further link,
// its flows are opened too, and so on until none is disturbed.
type sharing struct {
	bandwidth float64
	links     []hostLink
	changed   []*hostLink // whose flows are all to be opened
	open      []*flow
	involved  []*hostLink // those that carry an open flow
	queue     linkQueue
}

type hostLink struct {
	flows    []*flow
	changed  bool
	involved bool
	// While solving:
	spare       float64 // bandwidth not yet given out
	unsolved    int     // open flows with no rate yet
	fastestHeld float64
	level       float64 // a lower bound on spare/unsolved, and the key in the queue
	bottleneck  bool
}

// sameRate allows for rounding.
func sameRate(a, b float64) bool { return math.Abs(a-b) <= 1e-10*a }

func (s *sharing) add(f *flow) {
	for side, l := range f.links {
		f.slots[side] = int32(len(l.flows))
		l.flows = append(l.flows, f)
		s.markChanged(l)
	}
}

func (s *sharing) remove(f *flow) {
	for side, l := range f.links {
		last := len(l.flows) - 1
		moved := l.flows[last]
		l.flows[f.slots[side]], moved.slots[side] = moved, f.slots[side]
		if l.flows = l.flows[:last]; last > 0 {
			s.markChanged(l)
		}
	}
}

func (s *sharing) markChanged(l *hostLink) {
	if !l.changed {
		l.changed = true
		s.changed = append(s.changed, l)
	}
}

// update makes the rates fair again, and reports each flow whose rate is new.
func (s *sharing) update(report func(*flow)) {
	for opened, reach := 0, 1; opened < len(s.changed); reach *= 2 {
		// Reaching twice as far each time keeps a long ripple from costing a solution a link.
		for hop := range reach {
			if hop > 0 {
				for _, l := range s.involved {
					s.markChanged(l)
				}
			}
			for ; opened < len(s.changed); opened++ {
				s.openFlows(s.changed[opened])
			}
		}
		s.solve()
		for _, l := range s.involved {
			if !l.changed && l.disturbed() {
				s.markChanged(l)
			}
		}
	}
	for _, f := range s.open {
		if f.open = false; !sameRate(f.trial, f.rate) {
			f.rate = f.trial
			report(f)
		}
	}
	for _, l := range s.involved {
		l.involved = false
	}
	for _, l := range s.changed {
		l.changed = false
	}
	s.changed, s.open, s.involved = s.changed[:0], s.open[:0], s.involved[:0]
}

func (s *sharing) openFlows(l *hostLink) {
	for _, f := range l.flows {
		if f.open {
			continue
		}
		f.open = true
		s.open = append(s.open, f)
		if len(f.links[0].flows) == 1 && len(f.links[1].flows) == 1 {
			f.trial = s.bandwidth
			continue
		}
		for _, crossed := range f.links {
			if !crossed.involved {
				crossed.involved = true
				s.involved = append(s.involved, crossed)
			}
		}
	}
}

// disturbed reports whether the held flows on a link may have to change.
func (l *hostLink) disturbed() bool {
	if l.fastestHeld == 0 {
		return false
	}
	for _, f := range l.flows {
		if f.open && !sameRate(f.trial, f.rate) {
			return true
		}
	}
	return l.bottleneck && l.fastestHeld > l.level && !sameRate(l.fastestHeld, l.level)
}

// solve raises the open flows' rates together, and stops each when one of its links is full.
func (s *sharing) solve() {
	for _, l := range s.involved {
		l.spare, l.unsolved, l.fastestHeld, l.bottleneck = s.bandwidth, 0, 0, false
		for _, f := range l.flows {
			if f.open {
				f.trial = 0
				l.unsolved++
			} else {
				l.spare -= f.rate
				l.fastestHeld = max(l.fastestHeld, f.rate)
			}
		}
		l.level = l.spare / float64(l.unsolved)
	}
	s.queue = append(s.queue[:0], s.involved...)
	heap.Init(&s.queue)
	for len(s.queue) > 0 {
		l := s.queue[0]
		if l.unsolved > 0 {
			if level := l.spare / float64(l.unsolved); level > l.level && !sameRate(level, l.level) {
				l.level = level
				heap.Fix(&s.queue, 0)
				continue
			}
			l.fill()
		}
		heap.Pop(&s.queue)
	}
}

// fill gives the link's level to its unsolved flows.
func (l *hostLink) fill() {
	l.bottleneck = true
	for _, f := range l.flows {
		if f.open && f.trial == 0 {
			f.trial = l.level
			for _, crossed := range f.links {
				crossed.spare -= l.level
				crossed.unsolved--
			}
		}
	}
}

// linkQueue is a heap with the lowest level first.
type linkQueue []*hostLink

func (q linkQueue) Len() int           { return len(q) }
func (q linkQueue) Less(i, j int) bool { return q[i].level < q[j].level }
func (q linkQueue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *linkQueue) Push(l any)        { *q = append(*q, l.(*hostLink)) }

func (q *linkQueue) Pop() any {
	last := len(*q) - 1
	l := (*q)[last]
	*q = (*q)[:last]
	return l
}
