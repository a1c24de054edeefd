package core

import (
	"context"

	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/match"
)

// These are short cuts before Send, Receive and their nonblocking forms, for a short message
// of numbers that nobody observes or counts. They take the element's kernel.BasicCode.
// When anything is out of the ordinary they report failure, and have changed nothing.

// enterUsual takes the mailbox if a transfer with a named rank may take a short cut.
func (c *Comm) enterUsual(ctx context.Context, element uint32, peer, tag int) bool {
	if c == nil || element == 0 || peer|tag < 0 || c.self.observed || c.self.Lent() || ctx.Err() != nil {
		return false
	}
	r := c.self
	r.EnterGlancing()
	if peer < c.remote.count && c.unusable == nil && r.Settings.CountMessages == 0 {
		return true
	}
	r.Leave()
	return false
}

func (c *Comm) sendUsual(data []byte, element uint32, to, tag int) bool {
	to += c.remote.first
	return to != c.context.Rank && c.self.Engine.SendUsual(&c.context, c.partner(to), data, element, int64(tag))
}

// SendUsual reports whether the message has gone.
func (c *Comm) SendUsual(ctx context.Context, data []byte, element uint32, to, tag int) bool {
	if !c.enterUsual(ctx, element, to, tag) {
		return false
	}
	sent := c.sendUsual(data, element, to, tag)
	c.self.Leave()
	return sent
}

// StartUsualSend returns the request of a message that has gone, or else nil.
func (c *Comm) StartUsualSend(ctx context.Context, data []byte, element uint32, to, tag int) (q *Request) {
	if !c.enterUsual(ctx, element, to, tag) {
		return nil
	}
	r := c.self
	if !r.Endpoint.HasStreams() && c.sendUsual(data, element, to, tag) { // streams are better corked
		q = r.newRequest(r.success(status(c.Rank(), tag, len(data), kernel.Basic(element))))
	}
	r.Leave()
	return q
}

// ReceiveUsual glances for a message, and reports whether it has come. from and tag may be wildcards.
func (c *Comm) ReceiveUsual(ctx context.Context, buf []byte, element uint32, from, tag int) (got Status, done bool) {
	if min(from, tag) < match.Any || !c.enterUsual(ctx, element, max(from, 0), 0) {
		return got, false
	}
	r := c.self
	defer r.Leave()
	if r.Settle(); !c.context.MayGlance(nil) {
		return got, false
	}
	g := r.Engine.AddGlance()
	defer r.dropGlances()
	g.Context, g.Element, g.Data = &c.context, element, buf
	if g.Key.Source, g.Key.Tag = int64(from), int64(tag); from != match.Any {
		g.Key.Source += int64(c.remote.first)
	}
	if done = r.Glance(1, glancePolls); done {
		got = glanceStatus(g)
	}
	return got, done
}

// StartUsualReceive returns the request of a receive that is a glance, or else nil. tag may be the wildcard.
func (c *Comm) StartUsualReceive(ctx context.Context, buf []byte, element uint32, from, tag int) (q *Request) {
	if tag < match.Any || !c.enterUsual(ctx, element, from, 0) {
		return nil
	}
	r, source := c.self, c.remote.first+from
	if len(r.glancing) < maxGlances && r.MayGlance() && c.context.MayGlance(c.partner(source)) {
		g := r.Engine.AddGlance()
		g.Context, g.Ctx, g.Element, g.Data = &c.context, ctx, element, buf
		g.Key = match.Key{Source: int64(source), Tag: int64(tag)}
		q = r.glanceRequest()
		r.Hasten()
	}
	r.Leave()
	return q
}
