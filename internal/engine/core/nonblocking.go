package core

import (
	"context"

	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/match"
)

// StartSend is the nonblocking Send. It ends the user's call itself.
func (c *Comm) StartSend(ctx context.Context, m *Message) *Request {
	if c.refuses(&m.Note) {
		return failedRequest(&m.Note)
	}
	defer c.self.showQueued()
	c.self.Enter()
	defer c.self.Leave()
	q := c.startSend(ctx, m)
	c.deliverOwn(m)
	return q
}

func (c *Comm) startSend(ctx context.Context, m *Message) *Request {
	r := c.self
	err := c.check(ctx, m, 0)
	if err == nil {
		r.Endpoint.Corked = r.Attended()
		sent := c.sendEager(m)
		if r.Endpoint.Corked = false; sent {
			if r.Endpoint.HasStreams() {
				r.Hasten()
			}
			return c.sentAtOnce(m)
		}
		err = c.unusable
	}
	k := c.newCall(ctx, &m.Note)
	q := k.detachTransfer(true)
	if err != nil {
		k.progress.status = Status{Source: c.Rank(), Tag: m.Tag}
		k.finish(err)
		return q
	}
	k.send(m)
	r.Hasten()
	return q
}

// sentAtOnce returns the request of a nonblocking send that needed no call.
func (c *Comm) sentAtOnce(m *Message) *Request {
	sent := status(c.Rank(), m.Tag, m.Bytes, m.Element)
	if kernel.Sizeless(m.Element.Code) {
		sent.Count = decodeLength(m.Data)
	}
	q := c.self.newRequest(c.self.success(sent))
	if m.start != nil {
		_ = c.conclude(&m.Note, c.name, nil, true)
	}
	return q
}

// StartReceive is the nonblocking Receive. It ends the user's call itself.
func (c *Comm) StartReceive(ctx context.Context, m *Message) *Request {
	if c.refuses(&m.Note) {
		return failedRequest(&m.Note)
	}
	defer c.self.showQueued()
	c.self.Enter()
	defer c.self.Leave()
	err := c.check(ctx, m, match.Any)
	k := c.newCall(ctx, &m.Note)
	q := k.detachTransfer(false)
	if err != nil {
		k.progress.status = Status{Source: m.Peer, Tag: m.Tag}
		k.finish(err)
		return q
	}
	k.receive(m)
	c.self.Hasten()
	return q
}
