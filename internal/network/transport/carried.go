package transport

import (
	"bytes"
	"slices"

	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/wire"
)

// Cargo is what a [Parcel] holds.
type Cargo uint8

// The kinds of cargo.
const (
	Mail      Cargo = iota // a frame that its sender doesn't wait for, such as an eager message
	Bulk                   // the bytes of an offered message, which later parcels may overtake
	Handshake              // a frame that only arranges a transfer
	Obituary               // the news that its sender has ended
)

// Parcel is something on a simulated network.
type Parcel struct {
	From, To int // world ranks
	Cargo    Cargo
	Bytes    int // without any header or signature
	// Arrive hands it to its receiver's mailbox.
	Arrive func()
}

// Carrier stands in for every path between two ranks. It keeps each pair's
// parcels in order, and never calls Arrive before it has returned. The
// obituaries of one rank are given to it in no fixed order.
type Carrier func(Parcel)

type carried struct{ peer *Peer }

func (c carried) send(h *wire.Header, data, trailer []byte, loan *wire.Loan) {
	cargo := Mail
	switch h.Kind {
	case wire.Accept, wire.Done, wire.Credit, wire.Watch:
		cargo = Handshake
	case wire.Offer:
		if len(loan.From) > 0 { // otherwise no bulk follows, and this is the message
			cargo = Handshake
		}
	}
	c.carry(cargo, len(data), wire.Frame{Header: *h, Payload: slices.Concat(data, trailer)})
}

func (c carried) sendData(id int64, data []byte) {
	var frames []wire.Frame
	for h, piece := range wire.DataFrames(id, bytes.Clone(data)) {
		frames = append(frames, wire.Frame{Header: h, Payload: piece})
	}
	c.carry(Bulk, len(data), frames...)
}

func (c carried) carry(cargo Cargo, bytes int, frames ...wire.Frame) {
	from, to := c.peer.endpoint.Self, c.peer.local
	to.postFrom(from, cargo, bytes, func() {
		p := to.Peer(from)
		for i := 0; i < len(frames) && !p.severed; i++ {
			frames[i].Length = uint32(len(frames[i].Payload))
			p.arrive(&frames[i])
		}
	})
}

// postFrom is Post by way of the simulated network, if there is one.
func (e *Endpoint) postFrom(from *membership.Member, cargo Cargo, bytes int, run func()) {
	if carry := e.node.config.Carrier; carry != nil && from != e.Self {
		carry(Parcel{From: from.ID.Rank, To: e.Self.ID.Rank, Cargo: cargo, Bytes: bytes, Arrive: func() { e.Post(run) }})
	} else {
		e.Post(run)
	}
}
