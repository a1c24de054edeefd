package message

import (
	"context"
	"slices"

	"github.com/troupe/troupe/internal/match"
	"github.com/troupe/troupe/internal/network/wire"
)

// SendUsual is SendEager for a message of the user's, in fewer steps.
func (e *Engine) SendUsual(c *Context, to *Partner, data []byte, element uint32, tag int64) bool {
	if len(data) > to.Peer.EagerLimit || !e.spend(to, len(data)) {
		return false
	}
	e.header = wire.Header{Kind: wire.Eager, Element: element, Source: int32(c.Rank), Context: c.ID, Tag: tag}
	to.Peer.Link.Send(&e.header, data, nil)
	return true
}

// Glance is a receive that has no place in a queue yet. It comes after every
// receive that is posted, and only TakeUsual sees it. So its owner must post or
// drop it before the engine does anything but send.
type Glance struct {
	Context *Context
	Ctx     context.Context // nil if its caller waits for it from the start
	Key     match.Key       // the message's, once it is taken
	Element uint32
	Data    []byte // likewise
}

// Resembles reports whether two glances have taken messages with the same envelope.
func (g *Glance) Resembles(other *Glance) bool {
	return g.Key == other.Key && g.Context == other.Context && g.Element == other.Element && len(g.Data) == len(other.Data)
}

// Glances holds glances in the order of their calls. Messages are taken in that order too.
type Glances struct {
	List  []Glance
	Taken int
}

// MayGlance reports whether a receive that is started now could do nothing but wait.
func (c *Context) MayGlance(from *Partner) bool {
	return !c.Holds(wire.PointToPoint) && (from == nil || from.watched && from.Gone() == nil)
}

// AddGlance returns a new last glance, to be filled in.
func (e *Engine) AddGlance() *Glance {
	g := &e.Glances
	g.List = slices.Grow(g.List, 1)[:len(g.List)+1]
	e.Counters.PendingPeak = max(e.Counters.PendingPeak, e.Counters.Pending+len(g.List)-g.Taken)
	return &g.List[len(g.List)-1]
}

// TakeUsual is a short cut before Handle. It takes the usual frame, and reports whether f
// was one: an eager message that the oldest receive, or else the oldest glance, takes as it is.
func (e *Engine) TakeUsual(from *Peer, f *wire.Frame) bool {
	c := e.recent
	if f.Kind != wire.Eager || f.Channel != wire.PointToPoint || c == nil || c.ID != f.Context {
		return false
	}
	key, receives := match.Key{Source: int64(f.Source), Tag: f.Tag}, &c.receives[wire.PointToPoint]
	oldest := receives.Oldest()
	if oldest == nil {
		if e.Glances.Taken == len(e.Glances.List) {
			return false
		}
		g := &e.Glances.List[e.Glances.Taken]
		if g.Context != c || !g.Key.Accepts(key) || g.Element != f.Element || len(g.Data) < len(f.Payload) ||
			g.Ctx != nil && g.Ctx.Err() != nil {
			return false
		}
		e.Glances.Taken++
		g.Key, g.Data = key, g.Data[:copy(g.Data, f.Payload)]
		e.owe(from, len(g.Data))
		return true
	}
	op := oldest.Value
	if !oldest.Key.Accepts(key) || op.Mode != Standard || op.Element.Code != f.Element || len(op.Data) < len(f.Payload) ||
		op.Ctx != nil && op.Ctx.Err() != nil {
		return false
	}
	receives.Remove(oldest)
	op.Source, op.Tag, op.Bytes = int(f.Source), f.Tag, copy(op.Data, f.Payload)
	op.Data = op.Data[:op.Bytes]
	e.owe(from, op.Bytes)
	e.finish(op, nil)
	return true
}
