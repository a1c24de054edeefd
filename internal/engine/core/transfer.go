package core

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/bits"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/codec"
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/match"
	"github.com/troupe/troupe/internal/message"
)

// Message describes a user's send or receive. A receive leaves the message's source, tag and data in it.
type Message struct {
	Note
	Data    []byte
	Element kernel.Element
	Mode    message.Mode
	Invalid error // what is wrong with the arguments
	Room    int   // the elements that a receive's buffer holds

	count int // the elements that were received
}

// Value is the element of a message that holds one encoded value.
var Value = kernel.Element{Code: kernel.CodeValue}

// Encode encodes a value for a message on c, which may be nil.
func Encode[T any](c *Comm, v T) ([]byte, error) { return codec.MarshalWithin(v, ValueLimit(c)) }

// ValueLimit returns the variable max_value. It allows for a nil c, on which the call fails later.
func ValueLimit(c *Comm) int {
	if c == nil {
		return math.MaxInt32
	}
	return c.MaxValue()
}

// Status describes the message that m has received, in a call that has ended with err.
func (m *Message) Status(err error) Status {
	if err != nil {
		return Status{Source: m.Peer, Tag: m.Tag}
	}
	return Status{m.Peer, m.Tag, m.count}
}

func status(source, tag, bytes int, element kernel.Element) Status {
	switch {
	case element.Size > 0 && element.Size&(element.Size-1) == 0:
		return Status{source, tag, bytes >> bits.TrailingZeros(uint(element.Size))}
	case element.Size > 0:
		return Status{source, tag, bytes / element.Size}
	case element == Value && bytes > 0:
		return Status{source, tag, 1}
	}
	return Status{source, tag, 0}
}

// check says why a transfer can't start. least is match.Any where wildcards are allowed.
func (c *Comm) check(ctx context.Context, m *Message, least int) error {
	if m.Invalid != nil || min(m.Peer, m.Tag) < least || m.Peer >= c.remote.count || c.unusable != nil {
		return c.refusal(m, least)
	}
	return ctx.Err()
}

func (c *Comm) refusal(m *Message, least int) error {
	switch {
	case m.Invalid != nil:
		return m.Invalid
	case m.Peer < least || m.Peer >= c.remote.count:
		return fmt.Errorf("%w: there is no rank %d among %d", faults.ErrArgument, m.Peer, c.remote.count)
	case m.Tag < least:
		return fmt.Errorf("%w: tag %d is negative", faults.ErrArgument, m.Tag)
	}
	return c.unusable
}

func (c *Comm) describe(t *message.Transfer, m *Message) {
	t.Context, t.Tag, t.Data, t.Element, t.Mode = &c.context, int64(m.Tag), m.Data, m.Element, m.Mode
	if m.Peer != match.Any {
		t.Partner = c.partner(c.remote.first + m.Peer)
	}
}

// sendEager reports whether the message has gone without a call being needed.
func (c *Comm) sendEager(m *Message) bool {
	r := c.self
	t := message.Transfer{
		Context: &c.context, Partner: c.partner(c.remote.first + m.Peer),
		Tag: int64(m.Tag), Data: m.Data, Element: m.Element, Mode: m.Mode,
	}
	if !r.Engine.SendEager(&t) {
		if !t.Small() {
			return false
		}
		if r.CatchUp(); c.unusable != nil || !r.Engine.SendEager(&t) { // credit may be waiting
			return false
		}
	}
	if !kernel.Sizeless(m.Element.Code) {
		m.Bytes = len(m.Data)
	}
	if r.Settings.CountMessages > 0 {
		c.count(m.Peer, m.Tag, m.Bytes, true)
	}
	return true
}

func (k *call) newOp(m *Message) *message.Op {
	k.op = &k.transfer
	k.op.Owner, k.op.Ctx = k, k.ctx
	k.comm.describe(&k.op.Transfer, m)
	return k.op
}

// What a call's Op.Note says.
const (
	receiving = iota
	sending
)

func (k *call) send(m *Message) {
	engine := &k.comm.self.Engine
	k.newOp(m).Note = sending
	engine.Offer(k.op)
	engine.Report()
}

func (k *call) receive(m *Message) {
	c, op := k.comm, k.newOp(m)
	if op.Note = receiving; m.Element == Value {
		op.Limit = c.self.Settings.MaxValue
	} else if kernel.Sizeless(m.Element.Code) {
		op.Mode, k.room = message.Allocate, m.Room
	}
	c.self.Engine.Receive(op)
	if op.Partner == nil && op.Unmatched() {
		if err := c.refusesWildcard(); err != nil {
			c.self.Engine.Cancel(op, err)
		}
	}
	c.self.Engine.Report()
}

// Completed implements message.Owner.
func (k *call) Completed(op *message.Op) {
	c, source := k.comm, k.comm.Rank()
	if op.Note == receiving {
		if op.Source != match.Any {
			k.note.Peer = op.Source - c.remote.first
		}
		k.note.Tag, source = int(op.Tag), k.note.Peer
	}
	err, bytes := op.Err, op.Bytes
	if err != nil {
		bytes = 0
	}
	k.progress.status = status(source, k.note.Tag, bytes, op.Element)
	if err == nil && kernel.Sizeless(op.Element.Code) {
		bytes = 0
		k.progress.status.Count, err = sizelessCount(op, k.room)
	}
	k.note.Bytes = bytes
	if err == nil && c.self.Settings.CountMessages > 0 && op.Mode != message.Probe {
		c.count(k.note.Peer, k.note.Tag, bytes, op.Note == sending)
	}
	k.finish(err)
}

// complete waits for a blocking transfer, and gives its outcome to m.
func (k *call) complete(m *Message) error {
	k.await()
	m.Peer, m.Tag, m.Bytes, m.Data = k.note.Peer, k.note.Tag, k.note.Bytes, k.op.Data
	m.count = k.progress.status.Count
	err := k.err
	k.recycle()
	return err
}

// Send returns when m's data may be used again.
func (c *Comm) Send(ctx context.Context, m *Message) (err error) {
	if c.refuses(&m.Note) {
		return m.refusal()
	}
	c.self.Enter()
	defer c.self.Leave()
	if err = c.check(ctx, m, 0); err != nil || c.sendEager(m) {
		c.deliverOwn(m)
		return err
	}
	if c.unusable != nil {
		return c.unusable
	}
	k := c.newCall(ctx, &m.Note)
	k.send(m)
	return k.complete(m)
}

// Receive returns when a message has come.
func (c *Comm) Receive(ctx context.Context, m *Message) error {
	if c.refuses(&m.Note) {
		return m.refusal()
	}
	c.self.Enter()
	defer c.self.Leave()
	if err := c.check(ctx, m, match.Any); err != nil {
		return err
	}
	k := c.newCall(ctx, &m.Note)
	k.receive(m)
	return k.complete(m)
}

// Exchange sends one message while it receives another, and returns the receive's status.
// It leaves in in's Note the peer and tag of the half that has failed.
func (c *Comm) Exchange(ctx context.Context, out, in *Message) (Status, error) {
	if c.refuses(&in.Note) {
		return in.Status(in.refusal()), in.refusal()
	}
	r := c.self
	r.Enter()
	defer r.Leave()
	if err := c.check(ctx, out, 0); err != nil {
		got := in.Status(err)
		in.Peer, in.Tag = out.Peer, out.Tag
		return got, err
	}
	if err := c.check(ctx, in, match.Any); err != nil {
		return in.Status(err), err
	}
	receipt := c.newCall(ctx, &in.Note)
	receipt.receive(in)
	var sent error
	if !c.sendEager(out) {
		if sent = c.unusable; sent == nil {
			k := c.newCall(ctx, &out.Note)
			k.send(out)
			sent = k.complete(out)
		}
	}
	if sent != nil {
		receipt.cancel(sent)
		r.Engine.Report()
	}
	received := receipt.complete(in)
	got := in.Status(received)
	if sent != nil {
		in.Peer, in.Tag = out.Peer, out.Tag
	}
	return got, exchangeFailure(sent, received)
}

// exchangeFailure says which halves of an exchange have failed, if any.
func exchangeFailure(sent, received error) error {
	switch {
	case sent == nil && received == nil:
		return nil
	case sent == nil:
		return fmt.Errorf("the receive failed, but the message was sent: %w", received)
	case received == nil:
		return fmt.Errorf("the send failed, but a message was received: %w", sent)
	case errors.Is(received, sent):
		return fmt.Errorf("the send and the receive both failed: %w", sent)
	}
	return fmt.Errorf("the send failed: %w; the receive failed too: %w", sent, received)
}

// Peek reports whether a message that m describes is waiting. m's mode is Probe.
func (c *Comm) Peek(m *Message) (bool, error) {
	if c.refuses(&m.Note) {
		return false, m.refusal()
	}
	c.self.Enter()
	defer c.self.Leave()
	c.self.CatchUp()
	if err := c.check(context.Background(), m, match.Any); err != nil {
		return false, err
	}
	k := c.newCall(context.Background(), &m.Note)
	k.receive(m)
	waiting := k.signal.Raised
	k.cancel(nil)
	c.self.Engine.Report()
	err := k.complete(m)
	return waiting && err == nil, err
}

// deliverOwn lets a message to this rank itself arrive, so that a wildcard can't be refused while it is on its way.
func (c *Comm) deliverOwn(m *Message) {
	if c.remote.first+m.Peer == c.context.Rank {
		c.self.CatchUp()
	}
}
