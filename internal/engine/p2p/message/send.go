package message

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/wire"
)

func (e *Engine) address(kind wire.Kind, c *Context, channel wire.Channel, tag int64, element uint32) {
	h := &e.header
	h.Kind, h.Channel, h.Starved, h.Element = kind, channel, false, element
	h.Source, h.Context, h.Tag = int32(c.Rank), c.ID, tag
}

func (t *Transfer) trailer() []byte {
	if t.Signature == nil {
		return nil
	}
	return wire.Bytes(t.Signature)
}

// Small reports whether t goes eagerly when there is credit.
func (t *Transfer) Small() bool {
	return len(t.Data) <= t.Partner.Peer.EagerLimit && t.Mode != Synchronous
}

// SendEager sends t at once if it is small, credit lasts and the partner is
// there, and reports whether it did.
func (e *Engine) SendEager(t *Transfer) bool {
	if !t.Small() || !e.HasCredit(t.Partner, len(t.Data)) {
		return false
	}
	e.SendWhole(t.Context, t.Partner, t.Channel, t.Tag, t.Element.Code, t.Data, t.trailer())
	return true
}

// HasCredit reports whether the partner is there, and may be sent so many bytes that no receive has asked for.
func (e *Engine) HasCredit(to *Partner, bytes int) bool {
	return to.Peer.spent+bytes+envelopeCost <= e.settings.Credit && to.closed == nil && to.Peer.lost == nil
}

// SendWhole sends an eager message. The caller has seen that it is small, and that there is credit.
func (e *Engine) SendWhole(c *Context, to *Partner, channel wire.Channel, tag int64, element uint32, data, trailer []byte) {
	to.Peer.spent += len(data) + envelopeCost
	e.address(wire.Eager, c, channel, tag, element)
	to.Peer.Link.Send(&e.header, data, trailer)
}

// Offer starts a send that SendEager has declined.
func (e *Engine) Offer(op *Op) {
	peer := op.Partner.Peer
	op.Source, op.Bytes = op.Context.Rank, len(op.Data)
	if err := op.Partner.Gone(); err != nil {
		e.finish(op, err)
		return
	}
	e.lastID++
	op.id, op.loan.From = e.lastID, op.Data
	remember(&peer.offered, op.id, op)
	e.enlist(op, offered, peer)
	e.address(wire.Offer, op.Context, op.Channel, op.Tag, op.Element.Code)
	if op.Small() {
		e.header.Starved = true
		e.Counters.CreditStalls++
	}
	e.terms = wire.Terms{ID: op.id, Bytes: int64(len(op.Data)), Address: wire.Address(op.Data)}
	peer.Link.Offer(&e.header, wire.Bytes(&e.terms), op.trailer(), &op.loan)
}

func remember[V any](table *map[int64]V, id int64, value V) {
	if *table == nil {
		*table = map[int64]V{}
	}
	(*table)[id] = value
}

// Why an offer is refused or withdrawn, in the frame's Element.
const (
	refusedClosed = iota
	refusedRevoked
	refusedUnwanted
	refusedFailed
)

func reasonFor(cause error) uint32 {
	switch {
	case errors.Is(cause, faults.ErrProcFailed), errors.Is(cause, faults.ErrAborted): // it may wrap any class
		return refusedFailed
	case errors.Is(cause, faults.ErrRevoked):
		return refusedRevoked
	case errors.Is(cause, faults.ErrClosed):
		return refusedClosed
	}
	return refusedUnwanted
}

// answered handles the receiver's frames about an offer of ours.
func (e *Engine) answered(from *Peer, f *wire.Frame) error {
	op := from.offered[f.Tag]
	if op == nil {
		return fmt.Errorf("%w: kind %d for unknown offer %d", wire.ErrBadFrame, f.Kind, f.Tag)
	}
	switch f.Kind {
	case wire.Accept:
		from.Link.SendData(op.id, op.Data)
	case wire.Share:
		completed := copyPieces(&op.loan, true)
		if completed {
			e.Tell(from, wire.Header{Kind: wire.Copied, Tag: op.id}, nil)
		}
	case wire.Done:
		delete(from.offered, op.id)
		e.finish(op, nil)
	default:
		delete(from.offered, op.id)
		e.finish(op, cmp.Or(op.withdrawn, refusal(f.Element, op.Partner.Rank)))
	}
	return nil
}

func refusal(reason uint32, rank int) error {
	switch reason {
	case refusedClosed:
		return closedBy(rank)
	case refusedRevoked:
		return faults.ErrRevoked
	case refusedFailed:
		return fmt.Errorf("%w: rank %d failed before its message was received", faults.ErrProcFailed, rank)
	}
	return wire.Left(rank)
}

// copyPieces copies unclaimed pieces of a loan, and reports whether it was the
// one to complete it. The two sides work from opposite ends, so that with
// buffers that are used again each core meets the lines that it had before.
func copyPieces(loan *wire.Loan, fromEnd bool) bool {
	total, size := int64(len(loan.To)), loan.PieceBytes
	if total == 0 {
		return false
	}
	pieces, copied := (total+size-1)/size, int64(0)
	for taken := int64(0); loan.Claimed.Add(1) <= pieces; taken++ {
		start := taken * size
		if fromEnd {
			start = (pieces - 1 - taken) * size
		}
		copied += int64(copy(loan.To[start:min(total, start+size)], loan.From[start:]))
	}
	return copied > 0 && loan.Copied.Add(copied) == total
}
