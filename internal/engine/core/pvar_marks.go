package core

import "github.com/troupe/troupe/internal/engine/p2p/message"

// gauge is a level whose peak the engine keeps.
type gauge func(*message.Counters) (level int, peak *int)

// mark is the greatest level that one reader has seen.
type mark struct {
	gauge gauge
	high  int
}

// watermarks shares the engine's one peak for each level among any number of readers.
type watermarks struct {
	ever    message.Counters // only its peaks count
	running map[*mark]struct{}
}

func unexpectedGauge(c *message.Counters) (int, *int) { return c.Unexpected, &c.UnexpectedPeak }
func pendingGauge(c *message.Counters) (int, *int)    { return c.Pending, &c.PendingPeak }

// settle credits the peaks to all who were watching, and lowers them to the levels.
// It must come before a mark is read, started, stopped or reset.
func (w *watermarks) settle(counters *message.Counters) {
	for m := range w.running {
		_, peak := m.gauge(counters)
		m.high = max(m.high, *peak)
	}
	for _, g := range []gauge{unexpectedGauge, pendingGauge} {
		level, peak := g(counters)
		_, ever := g(&w.ever)
		*ever, *peak = max(*ever, *peak), level
	}
}
