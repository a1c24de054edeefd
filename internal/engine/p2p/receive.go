package p2p

import (
	"context"

	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/p2p/match"
	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/kernel"
)

// receive starts every receive and probe. Its call can finish only at the next Engine.Report.
func (c *Context) receive(ctx context.Context, m *Message) (*transfer, error) {
	if !c.admits(m, match.Any) || ctx.Err() != nil {
		err := c.check(ctx, m, match.Any)
		if err != nil {
			return nil, err
		}
		return c.receiveNothing(ctx, m), nil
	}
	t := c.newTransfer(ctx, m, calls.Receive)
	op, engine := &t.op, &c.box.Engine
	if m.Element == Value {
		op.Limit = c.box.Settings.MaxValue
		m.Lenient = c.box.Settings.Fields == "lenient"
	} else if kernel.Sizeless(m.Element.Code) {
		op.Mode = message.Allocate // for the length
	}
	if m.Peer != match.Any {
		op.Partner = c.RecentPartner(c.firstPeer + m.Peer)
		if op.Partner == nil {
			op.Partner = c.Partner(c.firstPeer + m.Peer)
		}
	}
	engine.Receive(op)
	if m.Peer == match.Any && op.Unmatched() {
		refusal := c.refusesWildcard()
		if refusal != nil {
			engine.Cancel(op, refusal)
		}
	}
	return t, nil
}

// receiveNothing is receive from NoPeer. As a probe that has found an empty message, it is not counted.
func (c *Context) receiveNothing(ctx context.Context, m *Message) *transfer {
	t := c.newTransfer(ctx, m, calls.Receive)
	op := &t.op
	op.Mode, op.Tag, op.Data, op.Bytes = message.Probe, match.Any, nil, 0
	op.Source = match.Any // which leaves the call's peer as it is
	c.box.Engine.Complete(op)
	return t
}

// Receive returns when a message has come.
func (c *Context) Receive(ctx context.Context, m *Message) error {
	if c.mustBegin() {
		c.begin(ctx, m)
	}
	if err := m.Refusal(); err != nil {
		return err
	}
	c.box.Enter()
	defer c.box.Leave()
	t, err := c.receive(ctx, m)
	if err != nil {
		return err
	}
	return t.complete(m)
}

// StartReceive is the nonblocking Receive. It ends the user's call itself.
func (c *Context) StartReceive(ctx context.Context, m *Message) *calls.Request {
	if c.mustBegin() {
		c.begin(ctx, m)
	}
	if m.Refusal() != nil {
		return calls.Refused(&m.Note)
	}
	c.box.Enter()
	defer func() {
		c.box.Leave()
		c.table.ShowQueued()
	}()
	t, err := c.receive(ctx, m)
	if err != nil {
		return c.failedRequest(ctx, m, calls.Receive, m.Peer, err)
	}
	q := t.call.Detach()
	c.box.Engine.Report()
	c.box.Hasten()
	c.box.InitiateReceive(len(m.Data))
	return q
}

// PostReceive gives a Receive its place among the receives now, and returns the rest of it, to be called once.
func (c *Context) PostReceive(ctx context.Context, m *Message) (finish func() error) {
	if c.mustBegin() {
		c.begin(ctx, m)
	}
	if m.Refusal() != nil {
		return m.Refusal
	}
	c.box.Enter()
	defer c.box.Leave()
	t, err := c.receive(ctx, m)
	if err != nil {
		return func() error { return err }
	}
	c.box.Engine.Report()
	return func() error {
		c.box.Enter()
		defer c.box.Leave()
		return t.complete(m)
	}
}

// Peek reports whether a message that m describes is waiting. m's mode is Probe.
func (c *Context) Peek(m *Message) (bool, error) {
	if c.mustBegin() {
		c.begin(context.Background(), m)
	}
	if err := m.Refusal(); err != nil {
		return false, err
	}
	c.box.Enter()
	defer c.box.Leave()
	c.box.CatchUp()
	t, err := c.receive(context.Background(), m)
	if err != nil {
		return false, err
	}
	waiting := !t.op.Unmatched()
	t.call.Cancel(nil)
	err = t.complete(m)
	return waiting && err == nil, err
}
