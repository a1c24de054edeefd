package core

import (
	"context"
	"time"

	"github.com/troupe/troupe/internal/engine/collective"
	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/engine/p2p/match"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/transport"
)

// Platform is what a world runs on: the [System], or the simulator.
type Platform interface {
	mailbox.Runtime
	collective.Hosts
	// Carrier returns what takes the place of the transport's own paths, if anything does.
	Carrier() transport.Carrier
	// CanMeet says why the world can't meet another, if it can't.
	CanMeet() error
	// Draining bounds the wait of a rank that finishes with ctx for its nonblocking calls.
	Draining(ctx context.Context, rank int) context.Context
	// Grace bounds each later wait of a rank that ends with ctx.
	Grace(ctx context.Context, rank int) (context.Context, context.CancelFunc)
}

// System is the Platform of real time, real hosts and Go's scheduler.
type System struct{ mailbox.GoRuntime }

// Carrier implements Platform.
func (System) Carrier() transport.Carrier { return nil }

// HostOf implements Platform.
func (System) HostOf(member *membership.Member) string { return member.Process.Host }

// SharesMemory implements Platform.
func (System) SharesMemory() bool { return true }

// CanMeet implements Platform.
func (System) CanMeet() error { return nil }

// Draining implements Platform.
func (System) Draining(ctx context.Context, _ int) context.Context { return ctx }

// Grace implements Platform.
func (System) Grace(ctx context.Context, _ int) (context.Context, context.CancelFunc) {
	return withGrace(ctx)
}

func (w *World) now() time.Time { return w.config.Platform.Now() }

// lastContext bounds the waits of a rank that is ending.
func (r *Rank) lastContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return r.world.config.Platform.Grace(ctx, r.member.ID.Rank)
}

// The rest is for a Platform whose timers never fire, and which does their work at moments of its own choice.

// Ending reports whether the rank has begun to end.
func (c *Comm) Ending() bool { return held(c, func() bool { return c.self.ending != nil }) }

// Dispatch runs the mailbox of a rank whose body is busy.
func (c *Comm) Dispatch() { c.self.Dispatch() }

// CancelExpired cancels the calls whose contexts have ended.
func (c *Comm) CancelExpired() {
	r := c.self
	r.Enter()
	defer r.Leave()
	r.calls.CancelExpired()
}

// Inquire does what the watchdog would: it cancels
// the calls whose contexts have ended, and has the others ask those they await.
func (c *Comm) Inquire() {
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
