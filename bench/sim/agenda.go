package sim

import (
	"container/heap"
	"math"
	"math/rand/v2"
	"time"
)

// agenda holds what is due now, in an order that the seed decides, and what is due later.
type agenda struct {
	random     *rand.Rand
	deliveries []func()
	turns      []func()
	later      alarms
	serial     uint64
}

type alarm struct {
	at     float64 // seconds
	serial uint64
	ring   func()
}

func (a *agenda) at(seconds float64, ring func()) {
	a.serial++
	heap.Push(&a.later, alarm{seconds, a.serial, ring})
}

// step takes one of the steps that are due, and reports whether there was any.
// All the turns together have the chance of one delivery: any order may come
// up, but a flood of parcels doesn't cost a switch of goroutines each.
func (a *agenda) step() bool {
	if len(a.deliveries)+len(a.turns) == 0 {
		return false
	}
	steps := &a.deliveries
	if len(a.turns) > 0 && a.random.IntN(len(a.deliveries)+1) == 0 {
		steps = &a.turns
	}
	due := *steps
	chosen, last := a.random.IntN(len(due)), len(due)-1
	step := due[chosen]
	due[chosen], due[last], *steps = due[last], nil, due[:last]
	step()
	return true
}

func (a *agenda) nextAlarm() float64 {
	if len(a.later) == 0 {
		return math.Inf(1)
	}
	return a.later[0].at
}

func (a *agenda) ringUntil(seconds float64) {
	for a.nextAlarm() <= seconds {
		heap.Pop(&a.later).(alarm).ring()
	}
}

// alarms is a heap with the soonest first.
type alarms []alarm

func (h alarms) Len() int      { return len(h) }
func (h alarms) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *alarms) Push(a any)   { *h = append(*h, a.(alarm)) }

func (h alarms) Less(i, j int) bool {
	return h[i].at < h[j].at || h[i].at == h[j].at && h[i].serial < h[j].serial
}

func (h *alarms) Pop() any {
	last := len(*h) - 1
	a := (*h)[last]
	(*h)[last], *h = alarm{}, (*h)[:last]
	return a
}

// duration rounds seconds, and stops at about 290 years.
func duration(seconds float64) time.Duration {
	return time.Duration(min(math.Round(seconds*1e9), 0x1.fcp62))
}
