package message

import (
	"fmt"
	"iter"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/p2p/match"
	"github.com/troupe/troupe/internal/network/wire"
)

// Handle takes a frame whose header has passed Check. An error means that the peer broke the protocol.
func (e *Engine) Handle(from *Peer, f *wire.Frame) error {
	if f.Kind != wire.Eager {
		return e.handleControl(from, f)
	}
	c := e.context(f.Context)
	if c == nil {
		e.unmatched(nil, from, f)
		return nil
	}
	op := e.takeReceive(&c.receives[f.Channel], keyOf(f))
	switch {
	case op == nil:
		e.unmatched(c, from, f)
	case op.fits(f.Element, len(f.Payload)):
		op.Source, op.Tag = int(f.Source), f.Tag
		e.fill(op, from, f.Payload)
	default:
		e.deliver(op, e.parse(from, f))
	}
	return nil
}

func keyOf(f *wire.Frame) match.Key { return match.Key{Source: int64(f.Source), Tag: f.Tag} }

// handleControl takes the frames that are not a whole message.
func (e *Engine) handleControl(from *Peer, f *wire.Frame) error {
	switch f.Kind {
	case wire.Offer:
		return e.offered(from, f)
	case wire.Accept, wire.Share, wire.Done, wire.Refuse:
		return e.answered(from, f)
	case wire.Data, wire.Copied:
		return e.landed(from, f)
	case wire.Withdraw:
		if offer := from.waiting[f.Tag]; offer != nil {
			e.withdraw(offer, f.Element)
		}
	case wire.Credit:
		from.spent -= int(f.Tag)
	case wire.Piped:
		if e.Pipes != nil {
			e.Pipes.Handle(from, f)
		}
	case wire.Watch:
		if c := e.context(f.Context); c != nil {
			c.watchers = append(c.watchers, from)
		} else {
			e.Tell(from, wire.Header{Kind: wire.Closed, Context: f.Context}, nil)
		}
	default:
		if c := e.context(f.Context); c != nil {
			if f.Kind == wire.Closed {
				from.markPromised(c)
			}
			c.Host.Handle(from, f)
		}
	}
	return nil
}

// markPromised notes the offers that a peer has left in a context which it has closed. If one
// is given up, a receive must say so: its caller would else believe that it has had all the messages.
func (p *Peer) markPromised(c *Context) {
	for _, offer := range p.waiting {
		offer.promised = offer.promised || offer.context == c
	}
}

// Expecting reports whether a receive is posted in the context of the latest message.
func (e *Engine) Expecting() bool {
	return e.recent != nil && e.recent.receives[wire.PointToPoint].Len() > 0
}

// unmatched keeps or rejects a message that no receive awaits. c is nil if it has been closed.
func (e *Engine) unmatched(c *Context, from *Peer, f *wire.Frame) {
	message := e.parse(from, f)
	switch {
	case c == nil:
		if f.Channel == wire.PointToPoint {
			e.tellClosed(from, f.Context)
		}
		e.reject(message, refusedClosed)
	case c.refusing && message.isOffer && f.Channel == wire.PointToPoint:
		e.reject(message, refusedClosed)
	case c.revoked:
		e.reject(message, refusedRevoked)
	case f.Channel == wire.PointToPoint || c.Host.Expects(&f.Header, &message.signature):
		e.queue(c, f.Channel, message)
	default:
		e.reject(message, refusedUnwanted)
	}
}

// offered handles an Offer.
func (e *Engine) offered(from *Peer, f *wire.Frame) error {
	t := &e.incoming.terms // parse leaves them there
	copy(wire.Bytes(t), f.Payload)
	if t.Bytes < 0 || t.Bytes > MaxBytes || from.waiting[t.ID] != nil || from.landing[t.ID] != nil {
		return fmt.Errorf("%w: offer %d of %d bytes", wire.ErrBadFrame, t.ID, t.Bytes)
	}
	if f.Starved && from.owed > 0 {
		e.returnCredit(from)
	}
	c := e.context(f.Context)
	var op *Op
	if c != nil {
		op = e.takeReceive(&c.receives[f.Channel], keyOf(f))
	}
	if op != nil {
		e.deliver(op, e.parse(from, f))
	} else {
		e.unmatched(c, from, f)
	}
	return nil
}

// parse describes the message in a frame. That is valid until the next frame.
func (e *Engine) parse(from *Peer, f *wire.Frame) *arrival {
	message := &e.incoming
	message.entry.Key = keyOf(f)
	message.from, message.element, message.data, message.isOffer = from, f.Element, f.Payload, f.Kind == wire.Offer
	if f.Channel != wire.PointToPoint {
		end := len(f.Payload) - wire.SignatureBytes
		copy(wire.Bytes(&message.signature), f.Payload[end:])
		message.data = f.Payload[:end]
	}
	if message.isOffer {
		message.data, message.loan = nil, f.Loan
	}
	return message
}

// tellClosed answers the first of a run of messages in a closed context. The answer is
// ahead of the credit that they return, so the sender can't spend that without hearing it.
func (e *Engine) tellClosed(sender *Peer, id uint64) {
	if sender.toldClosed != id+1 {
		sender.toldClosed = id + 1
		e.Tell(sender, wire.Header{Kind: wire.Closed, Context: id}, nil)
	}
}

// queue keeps a copy of a message for a later receive.
func (e *Engine) queue(c *Context, channel wire.Channel, message *arrival) {
	kept := e.freeArrival
	if kept != nil {
		e.freeArrival = kept.nextFree
		e.freeDataBytes -= cap(kept.data) + envelopeCost
	} else {
		kept = new(arrival)
	}
	data := append(kept.data[:0], message.data...)
	kept.data, kept.context, kept.from, kept.entry.Value = data, c, message.from, kept
	kept.entry.Key, kept.channel, kept.element = message.entry.Key, channel, message.element
	kept.isOffer, kept.promised, kept.gap = message.isOffer, false, nil
	if channel != wire.PointToPoint {
		kept.signature = message.signature
	}
	c.messages[channel].Add(&kept.entry)
	kept.from.queued++
	kept.serial = kept.from.queued
	if kept.isOffer {
		kept.terms, kept.loan = message.terms, message.loan
		remember(&kept.from.waiting, kept.terms.ID, kept)
	}
	e.Counters.Unexpected++
	e.Counters.UnexpectedBytes += len(data)
	e.Counters.UnexpectedPeak = max(e.Counters.UnexpectedPeak, e.Counters.Unexpected)
	for channel == wire.PointToPoint && c.probes.Len() > 0 {
		probe := e.takeReceive(&c.probes, kept.entry.Key)
		if probe == nil {
			break
		}
		e.probed(probe, kept)
	}
}

func (e *Engine) unqueue(message *arrival) {
	message.context.messages[message.channel].Remove(&message.entry)
	if message.isOffer {
		delete(message.from.waiting, message.terms.ID)
	}
	e.Counters.Unexpected--
	e.Counters.UnexpectedBytes -= len(message.data)
}

func (e *Engine) recycle(message *arrival) {
	if kept := e.freeDataBytes + cap(message.data) + envelopeCost; kept <= freeArrivalBytes {
		message.context, message.from, message.loan = nil, nil, nil
		message.nextFree, e.freeArrival, e.freeDataBytes = e.freeArrival, message, kept
	}
}

// reject answers a message that will never be received.
func (e *Engine) reject(message *arrival, reason uint32) {
	if message.isOffer {
		e.Tell(message.from, wire.Header{Kind: wire.Refuse, Tag: message.terms.ID, Element: reason}, nil)
	} else if message.gap == nil {
		e.consume(message)
	}
}

func (e *Engine) drop(message *arrival, reason uint32) {
	e.unqueue(message)
	e.reject(message, reason)
	e.recycle(message)
}

// withdraw gives an unmatched offer back. One that its sender chose to cancel was never sent.
func (e *Engine) withdraw(offer *arrival, reason uint32) {
	if reason == refusedUnwanted && !offer.promised {
		e.drop(offer, reason)
		return
	}
	source := int(offer.entry.Key.Source)
	cause := refusal(reason, source)
	if offer.promised && reason != refusedFailed {
		cause = fmt.Errorf("%w: rank %d gave this message up while it was closing", faults.ErrAborted, source)
	}
	e.reject(offer, reason)
	e.leaveGap(offer, cause)
}

// leaveGap gives up an offer whose bytes will never come. If it was promised, or later
// messages wait behind it, it stays to fail one receive, which would else take the next for it.
func (e *Engine) leaveGap(offer *arrival, cause error) {
	if offer.channel != wire.PointToPoint || offer.serial == offer.from.queued && !offer.promised {
		e.unqueue(offer)
		e.recycle(offer)
		return
	}
	delete(offer.from.waiting, offer.terms.ID)
	offer.isOffer, offer.loan, offer.gap = false, nil, cause
}

func (e *Engine) dropMessages(c *Context) {
	reason := uint32(refusedClosed)
	if c.revoked {
		reason = refusedRevoked
	}
	for channel := range c.messages {
		for queue := &c.messages[channel]; queue.Len() > 0; {
			e.drop(queue.Oldest().Value, reason)
		}
	}
}

// Holds reports whether any message waits on the channel.
func (c *Context) Holds(channel wire.Channel) bool { return c.messages[channel].Len() > 0 }

// Queued reports whether a message from a source with a tag waits on the channel.
func (c *Context) Queued(channel wire.Channel, source int, tag int64) bool {
	return c.messages[channel].Find(match.Key{Source: int64(source), Tag: tag}) != nil
}

// DropStrays drops each waiting message of one collective, after it has yielded its source and signature.
func (e *Engine) DropStrays(c *Context, channel wire.Channel, tag int64) iter.Seq2[int, *wire.Signature] {
	return func(yield func(int, *wire.Signature) bool) {
		for more := true; more; {
			found := c.messages[channel].Find(match.Key{Source: match.Any, Tag: tag})
			if found == nil {
				return
			}
			more = yield(int(found.Key.Source), &found.Value.signature)
			e.drop(found.Value, refusedUnwanted)
		}
	}
}
