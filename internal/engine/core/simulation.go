package core

import (
	"context"
	"time"

	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/engine/p2p/match"
	"github.com/troupe/troupe/internal/network/transport"
)

// Simulation puts a world's ranks, all in this process, on a simulated network.
// No timer runs for them, and none of them reads another's buffers.
type Simulation struct {
	Carrier   transport.Carrier
	Scheduler func(rank int) mailbox.Scheduler
	HostOf    func(rank int) int
	Now       func() time.Time
	// Life ends when the rank is to wait for no other, not even to deliver its last messages.
	Life func(rank int) context.Context
}

func (w *World) now() time.Time { return w.clock().Now() }

func (w *World) clock() mailbox.Clock {
	if w.config.Simulation != nil {
		return simulatedClock{w.config.Simulation}
	}
	return mailbox.SystemClock{}
}

type simulatedClock struct{ simulation *Simulation }

func (c simulatedClock) Now() time.Time {
	if c.simulation.Now == nil {
		return time.Now()
	}
	return c.simulation.Now()
}

func (c simulatedClock) AfterFunc(time.Duration, func()) mailbox.Timer { return c }
func (c simulatedClock) AfterDone(context.Context, func()) func() bool { return c.Stop }
func (simulatedClock) Reset(time.Duration) bool                        { return false }
func (simulatedClock) Stop() bool                                      { return false }

// lastContext bounds the waits of a rank that is ending.
func (r *Rank) lastContext(ctx context.Context) (context.Context, context.CancelFunc) {
	if simulation := r.world.config.Simulation; simulation != nil && simulation.Life != nil {
		return context.WithCancel(simulation.Life(r.member.ID.Rank))
	}
	return withGrace(ctx)
}

// Ending reports whether the rank has begun to end.
func (c *Comm) Ending() bool { return held(c, func() bool { return c.self.ending != nil }) }

// Dispatch runs the mailbox of a simulated rank whose body is busy.
func (c *Comm) Dispatch() { c.self.Dispatch() }

// CancelExpired cancels the calls of a simulated rank whose contexts have ended.
func (c *Comm) CancelExpired() {
	r := c.self
	r.Enter()
	defer r.Leave()
	r.calls.CancelExpired()
}

// Patrol does for a simulated rank what timers do for a real one: it cancels
// the calls whose contexts have ended, and has the others ask those they await.
func (c *Comm) Patrol() {
	c.CancelExpired()
	r := c.self
	r.Enter()
	defer r.Leave()
	r.calls.InquireAll()
}

// Wait is a call that has not ended. Package sim has its documented twin.
type Wait struct {
	Rank   int
	Op     string
	Comm   string
	Tag    int
	Awaits []int
}

// Waits is Pending in world ranks, and without the real clock.
func (c *Comm) Waits() (waits []Wait) {
	r := c.self
	r.Enter()
	defer r.Leave()
	for _, p := range r.calls.ListPending() {
		w := Wait{Rank: r.member.ID.Rank, Op: p.Op, Comm: p.Scope.Name, Tag: p.Tag}
		for _, peer := range p.Direct {
			if peer != match.Any {
				peer = p.Scope.Members[peer].ID.Rank
			}
			w.Awaits = append(w.Awaits, peer)
		}
		waits = append(waits, w)
	}
	return waits
}
