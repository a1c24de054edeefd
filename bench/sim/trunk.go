package sim

import (
	"cmp"
	"math"
	"slices"
)

// trunk shares a link that all flows with any shared link cross, such as the backbone of a lone cluster.
//
// [sharing] would solve all of them again at every event. Instead it leaves this link out, which then caps
// every flow's level at one value. Flows with the same level before that cap form a [cohort] and advance
// together, so a new cap touches no flow.
type trunk struct {
	bandwidth float64
	cohorts   []*cohort // by rising level
	retired   []*cohort
}

// cohort is the flows that have one level and one weight. A single count of bytes served stands for the progress of all.
type cohort struct {
	flowHeap
	level, weight float64
	rate          float64 // of each flow, under the cap
	served        float64
	onward        float64 // the weight of its flows and those of later cohorts
}

// add puts a flow in the cohort for its level, and takes it out of any other.
func (t *trunk) add(f *flow) {
	if c := f.cohort; c != nil {
		f.bytes = c.remove(f) - c.served
	}
	at, found := slices.BinarySearchFunc(t.cohorts, f, func(c *cohort, f *flow) int {
		if nearlyEqual(c.level, f.level) {
			return cmp.Compare(c.weight, f.weight)
		}
		return cmp.Compare(c.level, f.level)
	})
	if !found {
		c := reuse(&t.retired)
		c.level, c.weight = f.level, f.weight
		t.cohorts = slices.Insert(t.cohorts, at, c)
	}
	c := t.cohorts[at]
	if len(c.entries) == 0 {
		c.served = 0
	}
	f.cohort = c
	c.add(f, c.served+f.bytes)
}

// share lets slow flows keep their levels, and has the rest split what is left. It returns the time until a flow ends.
func (t *trunk) share() float64 {
	t.cohorts = slices.DeleteFunc(t.cohorts, func(c *cohort) bool {
		if len(c.entries) == 0 {
			t.retired = append(t.retired, c)
		}
		return len(c.entries) == 0
	})
	weight := 0.0
	for _, c := range slices.Backward(t.cohorts) {
		weight += float64(c.weight * float64(len(c.entries)))
		c.onward = weight
	}
	spare, level, soonest := t.bandwidth, 0.0, math.Inf(1)
	for _, c := range t.cohorts {
		level = min(c.level, max(level, spare/c.onward))
		c.rate = level * c.weight
		spare -= float64(c.rate * float64(len(c.entries)))
		soonest = min(soonest, (c.nextDue()-c.served)/c.rate)
	}
	return soonest
}

// serve moves the flows on for some time, and lists those that end by an instant later.
func (t *trunk) serve(elapsed, instant float64, ended []*flow) []*flow {
	for _, c := range t.cohorts {
		c.served += float64(c.rate * elapsed)
		ended = c.takeDue(c.served+float64(c.rate*instant), ended)
	}
	return ended
}
