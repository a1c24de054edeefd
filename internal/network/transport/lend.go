package transport

import (
	"fmt"

	"github.com/troupe/troupe/internal/network/wire"
)

// A long message moves through a ring only while both ranks poll. A rank that
// computes on its process's only thread runs its mailbox when Go preempts it,
// some fifty times a second, and each such turn would move one ringful. So a
// sender that stops polling lends the rest of the message instead, and the
// receiver reads all of that from the sender's process in one turn. The bytes
// stay put meanwhile, since a send ends only with the receiver's Done or with
// the link, and the ring's guard tells a reader of the latter.

// wasRead is the Element of a Returned frame whose bytes the receiver has read.
const wasRead = 1

// lendBacklog replaces the long messages that wait for room with Lend frames, which need none in the arena.
func (r *ringOut) lendBacklog() {
	for len(r.backlog) > 0 && r.end.memory != nil && !r.unreadable {
		first := &r.backlog[r.next]
		if first.header.Kind != wire.Data || len(first.payload) < r.peer.endpoint.settings.ShmPullMin {
			return
		}
		if r.lent == nil {
			r.lent = map[int64]delayed{}
		}
		r.lent[first.header.Tag] = *first
		terms := wire.Terms{Bytes: int64(len(first.payload)), Address: wire.Address(first.payload)}
		first.header.Kind, first.payload = wire.Lend, append(r.spareFor(wire.TermsBytes), wire.Bytes(&terms)...)
		r.poll()
	}
}

// returned ends a loan. What the receiver couldn't read goes through the ring, as all does from then on.
func (r *ringOut) returned(id int64, read bool) {
	rest, isLent := r.lent[id]
	delete(r.lent, id)
	if isLent && !read {
		r.unreadable = true
		r.delay(rest)
	}
}

// readLent answers a Lend, and delivers what it reads as Data that is already in place.
func (r *ringIn) readLent(lend *wire.Frame) error {
	var terms wire.Terms
	copy(wire.Bytes(&terms), lend.Payload)
	p := r.peer
	rest := p.LandingAt(lend.Tag, lend.Context, uint64(terms.Bytes))
	if len(rest) == 0 {
		return fmt.Errorf("%w: a loan for unknown transfer %d, or beyond its end", wire.ErrBadFrame, lend.Tag)
	}
	answer := wire.Header{Kind: wire.Returned, Tag: lend.Tag}
	if r.pid != 0 && r.pull(rest, terms.Address) {
		answer.Element = wasRead
	}
	p.Send(&answer, nil, nil)
	if answer.Element != wasRead {
		return nil
	}
	for h, piece := range wire.DataFrames(lend.Tag, rest) {
		h.Context, h.Length = h.Context+lend.Context, uint32(len(piece))
		p.arrive(&wire.Frame{Header: h})
	}
	return nil
}
