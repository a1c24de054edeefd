package sched

import (
	"slices"
	"unsafe"
)

const (
	cachedPlans   = 32
	cachedChoices = 16
	// cachedBytes bounds the steps that a cache keeps, apart from those of its latest plan.
	cachedBytes = 1 << 20
)

// Plan is a schedule that calls of one shape share. It doesn't change while any of them holds it.
type Plan struct {
	Schedule
	algorithm *Algorithm
	call      Call
	holders   int
}

func (p *Plan) bytes() int {
	return cap(p.Steps)*int(unsafe.Sizeof(Step{})) + cap(p.Boxes)*int(unsafe.Sizeof(Box{}))
}

// Release gives back a plan from [Cache.Plan].
func (p *Plan) Release() { p.holders-- }

// Cache keeps one rank's latest plans and choices. The zero value is empty.
type Cache struct {
	latest  *Plan
	plans   []*Plan
	next    int      // the place to fill next, once all are taken
	choices []choice // the latest first
}

// choice is a result of [Select], with all that it follows from.
type choice struct {
	question
	algorithm *Algorithm
}

type question struct {
	shape
	kind      Kind
	placement *Placement
	tuning    Tuning
}

// Select is [Select] with a memory. On hosts with several ranks each a choice takes
// microseconds, which a loop over a few kinds of call would pay every time.
func (c *Cache) Select(call *Call, t *Tuning) *Algorithm {
	if !call.Placement.mixed() {
		return Select(call, t)
	}
	q := question{shapeOf(call), call.Kind, call.Placement, *t}
	for i := range c.choices {
		if known := &c.choices[i]; known.count == q.count && known.question == q {
			return known.algorithm
		}
	}
	c.choices = slices.Insert(c.choices[:min(len(c.choices), cachedChoices-1)], 0, choice{q, Select(call, t)})
	return c.choices[0].algorithm
}

// Plan returns this rank's part in a call that has passed Check, to be held until Release.
func (c *Cache) Plan(a *Algorithm, call *Call) *Plan {
	p := c.latest
	if p == nil || p.algorithm != a || p.call != *call {
		p = c.find(a, call)
		c.latest = p
	}
	p.holders++
	return p
}

func (c *Cache) find(a *Algorithm, call *Call) *Plan {
	for _, p := range c.plans {
		if p.algorithm == a && p.call.Count == call.Count && p.call == *call {
			return p
		}
	}
	p := c.vacancy()
	p.algorithm, p.call = a, *call
	a.Build(&p.call, &p.Schedule)
	if c.Bytes()-p.bytes() > cachedBytes {
		c.plans, c.next = []*Plan{p}, 0
	}
	return p
}

// vacancy returns a cached plan that may be overwritten. Reusing its memory keeps calls of ever new shapes from allocating.
func (c *Cache) vacancy() *Plan {
	if len(c.plans) < cachedPlans {
		c.plans = append(c.plans, new(Plan))
		return c.plans[len(c.plans)-1]
	}
	place := &c.plans[c.next]
	c.next = (c.next + 1) % cachedPlans
	if (*place).holders > 0 {
		*place = new(Plan)
	}
	return *place
}

// Bytes returns how much the cached steps take.
func (c *Cache) Bytes() (bytes int) {
	for _, p := range c.plans {
		bytes += p.bytes()
	}
	return bytes
}
