package sim

import "math"

// sharing keeps the weighted max-min fair levels of flows.
//
// Levels are fair when every flow is at its greatest rate or has a bottleneck: a full link on which no
// flow has a higher level. After a change, the flows of the bottlenecks that it touches are opened, and
// solved with all others held at their levels. If that disturbs a further link, its flows are opened
// too, and so on until none is disturbed. So a link with room to spare costs nothing for the flows on it.
type sharing struct {
	fresh    []*flow // added since the last update
	changed  []*link // whose flows are all to be opened
	open     []*flow
	involved []*link // those that carry an open flow
	queue    limitQueue
}

type link struct {
	bandwidth float64
	flows     []passage
	held      int     // passages of flows that aren't open
	load      float64 // their rates
	limited   int     // those flows whose bottleneck it is
	queue     queue   // the courier's
	changed   bool
	involved  bool
	// While solving:
	full     bool
	unsolved int     // passages of open flows with no level yet
	weight   float64 // theirs
	counted  float64 // weight, when it was last added up afresh
	spare    float64 // bandwidth not yet given out
	level    float64 // once it is full
}

// crossing and passage are one step of a flow over a link, as each of the two lists it. Each has the other's index.
type crossing struct {
	link    *link
	passage int
}

type passage struct {
	flow     *flow
	crossing int
}

// nearlyEqual allows for rounding.
func nearlyEqual(a, b float64) bool { return math.Abs(a-b) <= 1e-10*a }

// add takes a flow in, with no rate until the next update.
func (s *sharing) add(f *flow) {
	for i := range f.crossings {
		l := f.crossings[i].link
		f.crossings[i].passage = len(l.flows)
		l.flows = append(l.flows, passage{f, i})
		s.touch(l)
	}
	f.hold()
	s.fresh = append(s.fresh, f)
}

func (s *sharing) remove(f *flow) {
	f.unhold()
	for i := range f.crossings {
		l, at := f.crossings[i].link, f.crossings[i].passage
		last := len(l.flows) - 1
		moved := l.flows[last]
		l.flows[at], moved.flow.crossings[moved.crossing].passage = moved, at
		l.flows = l.flows[:last]
		s.touch(l)
	}
}

// hold counts a flow's rate against its links.
func (f *flow) hold() {
	rate := float64(f.level * f.weight)
	for _, c := range f.crossings {
		c.link.held++
		c.link.load += rate
	}
	if f.bottleneck != nil {
		f.bottleneck.limited++
	}
}

func (f *flow) unhold() {
	rate := float64(f.level * f.weight)
	for _, c := range f.crossings {
		c.link.held--
		c.link.load -= rate
		if c.link.held == 0 {
			c.link.load = 0 // with no rounding left over
		}
	}
	if f.bottleneck != nil {
		f.bottleneck.limited--
	}
}

// touch notes a change on a link, which matters only if it is a bottleneck.
func (s *sharing) touch(l *link) {
	if l.limited > 0 {
		s.markChanged(l)
	}
}

func (s *sharing) markChanged(l *link) {
	if !l.changed {
		l.changed = true
		s.changed = append(s.changed, l)
	}
}

// update makes the levels fair again, and reports each flow whose level is new.
func (s *sharing) update(report func(f *flow, oldLevel float64)) {
	for _, f := range s.fresh {
		if f.solveAlone() {
			report(f, 0)
		} else {
			s.openFlow(f)
		}
	}
	for opened, reach := 0, 1; reach == 1 || opened < len(s.changed); reach = min(2*reach, math.MaxInt32) {
		// Reaching twice as far each time keeps a long ripple from costing a solution a link.
		for hop := range reach {
			if hop > 0 {
				for _, l := range s.involved {
					s.touch(l)
				}
			}
			if opened == len(s.changed) {
				break
			}
			for ; opened < len(s.changed); opened++ {
				for _, p := range s.changed[opened].flows {
					s.openFlow(p.flow)
				}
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
		f.open = false
		if old := f.level; !nearlyEqual(f.trial, old) {
			f.level = f.trial
			report(f, old)
		}
		f.hold()
	}
	for _, l := range s.involved {
		l.involved = false
	}
	for _, l := range s.changed {
		l.changed = false
	}
	s.fresh, s.changed, s.open, s.involved = s.fresh[:0], s.changed[:0], s.open[:0], s.involved[:0]
}

// solveAlone gives a fresh flow its level if it has its links to itself, which is the common case.
func (f *flow) solveAlone() bool {
	rate, bottleneck := f.maxRate, (*link)(nil)
	for _, c := range f.crossings {
		if len(c.link.flows) > 1 {
			return false
		}
		if c.link.bandwidth < rate {
			rate, bottleneck = c.link.bandwidth, c.link
		}
	}
	f.unhold()
	f.level, f.bottleneck = rate/f.weight, bottleneck
	f.hold()
	return true
}

func (s *sharing) openFlow(f *flow) {
	if f.open {
		return
	}
	f.unhold()
	f.open = true
	s.open = append(s.open, f)
	for _, c := range f.crossings {
		if !c.link.involved {
			c.link.involved = true
			s.involved = append(s.involved, c.link)
		}
	}
}

// disturbed reports whether the held flows on a link may have to change.
func (l *link) disturbed() bool {
	if l.held == 0 || l.limited == 0 && !l.full {
		return false
	}
	for _, p := range l.flows {
		switch f := p.flow; {
		case f.open && l.limited > 0 && !nearlyEqual(f.trial, f.level):
			return true
		case !f.open && l.full && f.level > l.level && !nearlyEqual(f.level, l.level):
			return true
		}
	}
	return false
}
