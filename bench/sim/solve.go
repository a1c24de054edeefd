package sim

import "container/heap"

// solve raises the open flows' levels together, and stops each when it is at its greatest rate or one of its links is full.
func (s *sharing) solve() {
	for _, l := range s.involved {
		l.full, l.unsolved, l.weight = false, 0, 0
		l.spare = max(l.bandwidth-l.load, l.bandwidth*1e-12) // a level of 0 would mean unsolved
	}
	for _, f := range s.open {
		f.trial = 0
		for _, c := range f.crossings {
			c.link.unsolved++
			c.link.weight += f.weight
		}
	}
	// A link with one open flow is just one more bound on that flow.
	s.queue = s.queue[:0]
	for _, f := range s.open {
		own := limit{level: f.maxRate / f.weight, flow: f}
		for _, c := range f.crossings {
			if l := c.link; l.unsolved == 1 && l.spare/f.weight < own.level {
				own.level, own.link = l.spare/f.weight, l
			}
		}
		s.queue = append(s.queue, own)
	}
	for _, l := range s.involved {
		if l.unsolved > 1 {
			l.counted = l.weight
			s.queue = append(s.queue, limit{level: l.spare / l.weight, link: l})
		}
	}
	heap.Init(&s.queue)
	for left := len(s.open); left > 0; {
		switch next := &s.queue[0]; {
		case next.flow != nil:
			left -= next.flow.settle(next.level, next.link)
		case next.link.unsolved == 0:
		case next.rise():
			heap.Fix(&s.queue, 0)
			continue
		default:
			for _, p := range next.link.flows {
				left -= p.flow.settle(next.level, next.link)
			}
		}
		heap.Pop(&s.queue)
	}
}

// settle gives a level and a bottleneck to a flow that is open and has none yet. It returns 1 if so.
func (f *flow) settle(level float64, bottleneck *link) int {
	if !f.open || f.trial > 0 {
		return 0
	}
	f.trial, f.bottleneck = level, bottleneck
	if bottleneck != nil {
		bottleneck.full, bottleneck.level = true, level
	}
	for _, c := range f.crossings {
		c.link.spare -= float64(level * f.weight)
		c.link.weight -= f.weight
		c.link.unsolved--
	}
	return 1
}

// limit is a lower bound on the level at which a link fills up, or the level at which one flow must stop.
type limit struct {
	level float64
	link  *link
	flow  *flow
}

// rise brings a link's limit up to date, and reports whether it was too low.
func (m *limit) rise() bool {
	l := m.link
	if l.weight < 1e-3*l.counted { // rounding may be all that is left of it
		l.weight = 0
		for _, p := range l.flows {
			if p.flow.open && p.flow.trial == 0 {
				l.weight += p.flow.weight
			}
		}
		l.counted = l.weight
	}
	level := l.spare / l.weight
	if level <= m.level || nearlyEqual(level, m.level) {
		return false
	}
	m.level = level
	return true
}

// limitQueue is a heap with the lowest level first.
type limitQueue []limit

func (q limitQueue) Len() int           { return len(q) }
func (q limitQueue) Less(i, j int) bool { return q[i].level < q[j].level }
func (q limitQueue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *limitQueue) Push(m any)        { *q = append(*q, m.(limit)) }

// Pop returns nothing, since the limit would have to be allocated.
func (q *limitQueue) Pop() any {
	*q = (*q)[:len(*q)-1]
	return nil
}
