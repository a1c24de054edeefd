package message

import (
	"errors"
	"fmt"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/p2p/match"
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/network/wire"
)

// Receive starts a receive, which may be done at once.
func (e *Engine) Receive(op *Op) {
	from := op.Partner
	op.Source, op.Bytes = match.Any, 0
	if from != nil {
		op.Source = from.Rank
	}
	op.entry.Key = match.Key{Source: int64(op.Source), Tag: op.Tag}
	if op.Context.Holds(op.Channel) || op.Context.revoked || from != nil && (!from.watched || from.closed != nil || from.Peer.lost != nil) {
		waits := e.prepareWait(op)
		if !waits {
			return
		}
	}
	op.entry.Value = op
	op.queue().Add(&op.entry)
	e.begin(op, posted)
}

// prepareWait reports whether a receive has to be posted. If not, it has met a message, or ended without one.
func (e *Engine) prepareWait(op *Op) bool {
	found := op.Context.messages[op.Channel].Find(op.entry.Key)
	switch {
	case found != nil:
		e.receiveQueued(op, found.Value)
	case op.Context.revoked:
		e.conclude(op, faults.ErrRevoked)
	case op.Partner == nil:
		return true
	case op.Partner.Gone() != nil:
		e.conclude(op, op.Partner.Gone())
	default:
		e.Watch(op.Context, op.Partner)
		return true
	}
	return false
}

func (e *Engine) receiveQueued(op *Op, message *arrival) {
	if cause := message.gap; cause != nil { // a probe takes it too, or a loop of probes would never get past it
		op.Source, op.Tag = int(message.entry.Key.Source), message.entry.Key.Tag
		if errors.Is(message.from.lost, faults.ErrProcFailed) {
			cause = message.from.lost
		}
		e.drop(message, refusedUnwanted)
		e.finish(op, cause)
		return
	}
	if op.Mode == Probe {
		e.probed(op, message)
		return
	}
	e.unqueue(message)
	e.deliver(op, message)
	e.recycle(message)
}

func (e *Engine) probed(op *Op, message *arrival) {
	op.Source, op.Tag, op.Bytes = int(message.entry.Key.Source), message.entry.Key.Tag, message.visibleBytes()
	e.finish(op, nil)
}

// takeReceive removes and returns the oldest live receive for a message, or nil.
func (e *Engine) takeReceive(queue *match.Receives[*Op], key match.Key) *Op {
	for {
		found := queue.Take(key)
		if found == nil {
			return nil
		}
		op := found.Value
		op.stage = idle
		e.Counters.Pending--
		if op.Ctx == nil || op.Ctx.Err() == nil {
			return op
		}
		e.conclude(op, op.Ctx.Err())
	}
}

// deliver gives a matched message to its receive.
func (e *Engine) deliver(op *Op, message *arrival) {
	op.Source, op.Tag = int(message.entry.Key.Source), message.entry.Key.Tag
	bytes := message.bytes()
	if !op.fits(message.element, bytes) {
		err := op.check(message, bytes)
		if err != nil || op.Mode == Discard {
			if err == nil {
				op.Bytes = message.visibleBytes()
			}
			e.consume(message)
			e.conclude(op, err)
			return
		}
		if op.Mode == Allocate {
			op.Data = op.allocate(bytes)
		}
	}
	if !message.isOffer {
		e.fill(op, message.from, message.data)
		return
	}
	op.Data, op.Bytes = op.Data[:bytes], bytes
	complete := e.fetch(op, message)
	if complete {
		e.consume(message)
		e.conclude(op, nil)
		return
	}
	remember(&message.from.landing, op.id, op)
	e.enlist(op, landing, message.from)
}

// fits reports whether a message goes into the receive's buffer as it is, with nothing else to check.
func (op *Op) fits(element uint32, bytes int) bool {
	return op.Mode == Standard && op.Element.Code == element && bytes <= len(op.Data) && op.Signature == nil && op.Limit == 0
}

// fill ends a receive with the data of an eager message, for which its buffer has room.
func (e *Engine) fill(op *Op, from *Peer, data []byte) {
	op.Data, op.Bytes = op.Data[:len(data)], len(data)
	e.conclude(op, nil)
	e.owe(from, len(data))
	copy(op.Data, data)
}

func (op *Op) allocate(bytes int) []byte {
	if allocator, ok := op.Owner.(Allocator); ok {
		return allocator.Room(op, bytes)
	}
	return make([]byte, bytes)
}

func (op *Op) check(message *arrival, bytes int) error {
	switch {
	case op.Signature != nil && !op.Signature.Meet(&message.signature):
		return wire.Mismatch(op.Context.Rank, op.Signature, op.Source, &message.signature)
	case op.Mode == Discard:
	case message.element != op.Element.Code && (bytes > 0 || op.Element.Code == kernel.CodeValue):
		return fmt.Errorf("%w: the message holds %s, not %s", faults.ErrMismatch, kernel.CodeName(message.element), kernel.CodeName(op.Element.Code))
	case op.Limit > 0 && bytes > op.Limit:
		return fmt.Errorf("%w: the value takes %d bytes, more than variable max_value allows", faults.ErrTruncated, bytes)
	case op.Mode != Allocate && bytes > len(op.Data):
		size := max(1, op.Element.Size)
		return fmt.Errorf("%w: it has %d elements, and the buffer holds %d", faults.ErrTruncated, bytes/size, len(op.Data)/size)
	}
	return nil
}

// fetch starts to get an offered message, and reports whether it is all there.
func (e *Engine) fetch(op *Op, offer *arrival) bool {
	op.id, op.missing = offer.terms.ID, len(op.Data)
	if loan := offer.loan; loan != nil {
		if len(op.Data) < 2*e.settings.CopyChunk {
			copy(op.Data, loan.From)
			return true
		}
		loan.To, loan.PieceBytes = op.Data, int64(e.settings.CopyChunk)
		loan.Claimed.Store(0)
		loan.Copied.Store(0)
		e.Tell(offer.from, wire.Header{Kind: wire.Share, Tag: op.id}, nil)
		return copyPieces(loan, false)
	}
	if len(op.Data) == 0 || offer.from.Link.Pull(op.Data, offer.terms.Address) {
		return true
	}
	e.Tell(offer.from, wire.Header{Kind: wire.Accept, Tag: op.id}, nil)
	return false
}

// Landing returns where the payload of a Data frame belongs, or nil if nowhere.
func (p *Peer) Landing(h *wire.Header) []byte { return p.LandingAt(h.Tag, h.Context, uint64(h.Length)) }

// LandingAt returns a part of the buffer that an accepted transfer fills, or nil if there is no such part.
func (p *Peer) LandingAt(id int64, offset, length uint64) []byte {
	op := p.landing[id]
	if op == nil || offset > uint64(len(op.Data)) || length > uint64(len(op.Data))-offset {
		return nil
	}
	return op.Data[offset:][:length]
}

// landed handles Data and Copied.
func (e *Engine) landed(from *Peer, f *wire.Frame) error {
	op := from.landing[f.Tag]
	to := from.Landing(&f.Header)
	if to == nil {
		return fmt.Errorf("%w: data for unknown transfer %d, or beyond its end", wire.ErrBadFrame, f.Tag)
	}
	copy(to, f.Payload)
	op.missing -= len(to)
	if op.missing <= 0 || f.Kind == wire.Copied {
		delete(from.landing, op.id)
		e.Tell(from, wire.Header{Kind: wire.Done, Tag: op.id}, nil)
		e.finish(op, nil)
	}
	return nil
}

// consume lets the sender of a message have its buffer or its credit back.
func (e *Engine) consume(message *arrival) {
	if message.isOffer {
		e.Tell(message.from, wire.Header{Kind: wire.Done, Tag: message.terms.ID}, nil)
		return
	}
	e.owe(message.from, len(message.data))
}

func (e *Engine) owe(to *Peer, bytes int) {
	to.owed += bytes + envelopeCost
	if to.owed >= e.settings.Credit>>2 {
		e.returnCredit(to)
	}
}

func (e *Engine) returnCredit(to *Peer) {
	e.Tell(to, wire.Header{Kind: wire.Credit, Tag: int64(to.owed)}, nil)
	to.owed = 0
}
