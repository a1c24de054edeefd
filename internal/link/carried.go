package link

import (
	"bytes"
	"slices"

	"github.com/troupe/troupe/internal/wire"
)

// Parcel is a frame on a simulated network.
type Parcel struct {
	From, To int // world ranks
	Kind     wire.Kind
	// Bytes is how much of a message it holds, without any signature.
	Bytes int
	// Last is false for a Data frame that is followed by more of the same message.
	Last bool
	// Arrive hands the frame to its receiver's mailbox.
	Arrive func()
}

// Carrier stands in for every path between two ranks. It keeps each pair's
// frames in order, but for those of kind Data, which may be overtaken.
type Carrier func(Parcel)

type carried struct{ peer *Peer }

func (c carried) send(h *wire.Header, data, trailer []byte, _ *wire.Loan) {
	c.carry(h, bytes.Join([][]byte{data, trailer}, nil), len(data), true)
}

func (c carried) sendData(id int64, offset int, data []byte) {
	end := offset + len(data)
	for piece := range slices.Chunk(data, wire.MaxData) {
		h := wire.Header{Kind: wire.Data, Tag: id, Context: uint64(offset)}
		offset += len(piece)
		c.carry(&h, bytes.Clone(piece), len(piece), offset == end)
	}
}

func (c carried) carry(h *wire.Header, payload []byte, bytes int, last bool) {
	from, to := c.peer.endpoint.Self, c.peer.Member
	frame := wire.Frame{Header: *h, Payload: payload}
	frame.Length = uint32(len(payload))
	deliver := func() {
		if p := to.endpoint.Peer(from); !p.severed {
			p.arrive(&frame)
		}
	}
	c.peer.endpoint.node.config.Carrier(Parcel{
		From: from.ID.Rank, To: to.ID.Rank, Kind: h.Kind, Bytes: bytes, Last: last,
		Arrive: func() { to.endpoint.Post(deliver) },
	})
}
