package p2p

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/network/wire"
)

// send starts every send. If the message has gone, or can't go, there is no transfer.
// One to NoPeer has gone once it has passed check.
// With cork, a stream may hold a short message back, to write it together with the next.
func (c *Context) send(ctx context.Context, m *Message, cork bool) (*transfer, error) {
	if !c.admits(m, 0) || ctx.Err() != nil {
		return nil, c.check(ctx, m, 0)
	}
	if m.Element.Size > 0 || m.Element == Value {
		m.Bytes = len(m.Data)
	} else {
		m.Data = EncodeLength(m.Count)
	}
	box, to := c.box, c.RecentPartner(c.firstPeer+m.Peer)
	if to == nil {
		to = c.Partner(c.firstPeer + m.Peer)
	}
	if len(m.Data) <= to.Peer.EagerLimit && m.Mode != message.Synchronous {
		hasCredit := box.Engine.HasCredit(to, len(m.Data))
		if !hasCredit {
			box.CatchUp() // some may be waiting
			if c.scope.Unusable != nil {
				m.Bytes = 0
				return nil, c.scope.Unusable
			}
			hasCredit = box.Engine.HasCredit(to, len(m.Data))
		}
		if hasCredit {
			box.Endpoint.Corked = cork
			box.Engine.SendWhole(&c.Context, to, wire.PointToPoint, int64(m.Tag), m.Element.Code, m.Data, nil)
			box.Endpoint.Corked = false
			if box.Settings.CountMessages > 0 {
				c.count(m.Peer, m.Tag, m.Bytes, true)
			}
			return nil, nil
		}
	}
	t := c.newTransfer(ctx, m, calls.Send)
	t.op.Partner = to
	box.Engine.Offer(&t.op)
	return t, nil
}

// deliverOwn lets a message to this rank itself arrive, so that a wildcard can't be refused while it is on its way.
func (c *Context) deliverOwn(m *Message) {
	if c.firstPeer+m.Peer == c.Rank {
		c.box.CatchUp()
	}
}

// Send returns when m's data may be used again.
func (c *Context) Send(ctx context.Context, m *Message) error {
	if c.mustBegin() {
		c.begin(ctx, m)
	}
	if err := m.Refusal(); err != nil {
		return err
	}
	c.box.Enter()
	defer c.box.Leave()
	t, err := c.send(ctx, m, false)
	if t != nil {
		return t.complete(m)
	}
	c.deliverOwn(m)
	return err
}

// StartSend is the nonblocking Send. It ends the user's call itself.
func (c *Context) StartSend(ctx context.Context, m *Message) (q *calls.Request) {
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
	cork := c.box.Endpoint.HasStreams() && c.box.Attended()
	t, err := c.send(ctx, m, cork)
	switch {
	case t != nil:
		q = t.call.Detach()
		c.box.Engine.Report()
		c.box.Hasten()
		c.box.Initiate(len(m.Data))
	case err != nil:
		q = c.failedRequest(ctx, m, calls.Send, c.scope.Rank, err)
	default:
		q = c.scope.Succeeded(&m.Note, calls.Status{Source: c.scope.Rank, Tag: m.Tag, Count: m.Count})
		if c.box.Endpoint.HasStreams() {
			c.box.Hasten()
		}
	}
	c.deliverOwn(m)
	return q
}

// Exchange sends one message while it receives another, and returns the receive's status.
// It leaves in in's Note the peer and tag of the half that has failed.
func (c *Context) Exchange(ctx context.Context, out, in *Message) (calls.Status, error) {
	if c.mustBegin() {
		c.begin(ctx, in)
	}
	if err := in.Refusal(); err != nil {
		return in.Status(err), err
	}
	c.box.Enter()
	defer c.box.Leave()
	if err := c.check(ctx, out, 0); err != nil {
		got := in.Status(err)
		in.Peer, in.Tag = out.Peer, out.Tag
		return got, err
	}
	receipt, err := c.receive(ctx, in)
	if err != nil {
		return in.Status(err), err
	}
	t, sent := c.send(ctx, out, false)
	if t != nil {
		sent = t.complete(out)
	}
	if sent != nil {
		receipt.call.Cancel(sent)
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

// Deposit sends an encoded value from a rank to itself, for a caller inside the rank's
// Receive, who holds the mailbox. If it is never received, lost is called on another goroutine.
//
// Unlike a send it never polls, which would begin the actor's next message within this one.
func (c *Context) Deposit(data []byte, tag int, lost func()) {
	engine := &c.box.Engine
	err := c.check(context.Background(), &Message{Note: calls.Note{Peer: c.scope.Rank, Tag: tag}}, 0)
	if err != nil || len(data) > c.box.Settings.MaxValue {
		go lost()
		return
	}
	op := engine.NewOp()
	op.Owner = &deposit{engine, lost}
	op.Transfer = message.Transfer{
		Context: &c.Context, Partner: c.Partner(c.firstPeer + c.scope.Rank), Tag: int64(tag), Data: data, Element: Value,
		Mode: message.Synchronous, // an offer, however short, tells whether the value was received
	}
	engine.Offer(op)
	engine.Report()
	c.box.Hasten()
}

// deposit owns the send of a value that an actor has told a rank. It is no call
// of the program's, so Close neither waits for it nor reports it.
type deposit struct {
	engine *message.Engine
	lost   func()
}

// Completed implements message.Owner.
func (d *deposit) Completed(op *message.Op) {
	if op.Err != nil {
		go d.lost()
	}
	d.engine.Release(op)
}

// CancelDeposits gives up the values that the rank has not received. Engine.Report must follow.
func (r *Rank) CancelDeposits(cause error) {
	r.box.Engine.CancelIf(cause, func(op *message.Op) bool {
		_, isDeposit := op.Owner.(*deposit)
		return isDeposit
	})
}
