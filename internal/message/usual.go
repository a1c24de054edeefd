package message

import (
	"github.com/troupe/troupe/internal/match"
	"github.com/troupe/troupe/internal/wire"
)

// Glance is a receive that its caller keeps open only while it polls, and that
// so needs no place in a queue. It comes after every receive that is posted.
type Glance struct {
	Context *Context  // nil when there is none, and once it has its message
	Key     match.Key // then the message's
	Element uint32
	Data    []byte
	Bytes   int
}

// TakeUsual is a short cut before Handle. It takes the usual frame, and reports whether f
// was one: an eager message that the oldest receive, or else the glance, takes as it is.
func (e *Engine) TakeUsual(from *Peer, f *wire.Frame) bool {
	c := e.recent
	if f.Kind != wire.Eager || f.Channel != wire.PointToPoint || c == nil || c.ID != f.Context {
		return false
	}
	key, receives := match.Key{Source: int64(f.Source), Tag: f.Tag}, &c.receives[wire.PointToPoint]
	oldest := receives.Oldest()
	if oldest == nil {
		g := &e.Glance
		if g.Context != c || !g.Key.Accepts(key) || g.Element != f.Element || len(g.Data) < len(f.Payload) ||
			c.Holds(wire.PointToPoint) || c.revoked {
			return false
		}
		g.Context, g.Key, g.Bytes = nil, key, copy(g.Data, f.Payload)
		e.owe(from, g.Bytes)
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
