package core

import (
	"slices"

	"github.com/troupe/troupe/internal/codec"
	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/engine/recovery/agree"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/wire"
)

const (
	// votePieceBytes of a vote go in one frame, which the smallest ring has room for wherever its writer stands.
	votePieceBytes = 16 << 10
	// keptFarewells bounds the closed series that a rank answers for. A member
	// asks as soon as its mailbox runs, so only the latest can be wanted.
	keptFarewells = 256
)

// vote is a message between two members of a series. An empty one asks only to be told of a close.
type vote struct {
	Series   seriesID
	Number   int64           `msgpack:",omitempty"`
	Message  *agree.Message  `msgpack:",omitempty"`
	Farewell *agree.Farewell `msgpack:",omitempty"`

	from *membership.Member `msgpack:"-"`
}

// votes carries a rank's votes. They have a context of their own, number 0, since a series can outlive its first communicator.
type votes struct {
	context message.Context
	open    map[seriesID]*series
	pieces  map[*membership.Member][]byte // of the long votes that are arriving
	closed  []closedSeries                // oldest first
}

type closedSeries struct {
	id       seriesID
	farewell agree.Farewell
}

func (r *Rank) openVotes() {
	r.votes.context.Host, r.votes.open = (*voteHost)(r), map[seriesID]*series{}
	r.Engine.Open(&r.votes.context)
}

func (v *votes) remember(id seriesID, farewell agree.Farewell) {
	v.closed = append(v.closed[max(0, len(v.closed)-keptFarewells+1):], closedSeries{id, farewell})
}

func (r *Rank) sendVote(to *membership.Member, v vote) {
	peer := r.Endpoint.Peer(to)
	if to.Fate() != membership.Alive {
		return // its loss is on the way, and a frame would open a link
	}
	payload, _ := codec.Marshal(v) // it holds only numbers
	header := wire.Header{Kind: wire.Vote, Element: uint32(len(payload))}
	for piece := range slices.Chunk(payload, votePieceBytes) {
		header.Element -= uint32(len(piece)) // how much is still to come
		r.Engine.Tell(&peer.Peer, header, piece)
	}
}

// voteHost is a Rank as the engine sees it in the context of votes.
type voteHost Rank

func (*voteHost) Expects(*wire.Header, *wire.Signature) bool { return false }

func (h *voteHost) Handle(peer *message.Peer, f *wire.Frame) {
	r, from := (*Rank)(h), memberOf(peer)
	if f.Kind != wire.Vote {
		return
	}
	payload := append(r.votes.pieces[from], f.Payload...)
	if f.Element > 0 {
		if r.votes.pieces == nil {
			r.votes.pieces = map[*membership.Member][]byte{}
		}
		r.votes.pieces[from] = payload
		return
	}
	delete(r.votes.pieces, from)
	v, err := codec.Unmarshal[vote](payload)
	v.from = from
	switch s := r.votes.open[v.Series]; {
	case err != nil:
		r.Endpoint.Peer(from).Violated(err)
	case s != nil:
		s.receive(v)
	case v.Farewell == nil && r.cause == nil:
		// Every member opens a series before any votes in it, so this one is closed.
		var farewell agree.Farewell
		if at := slices.IndexFunc(r.votes.closed, func(c closedSeries) bool { return c.id == v.Series }); at >= 0 {
			farewell = r.votes.closed[at].farewell
		}
		r.sendVote(from, vote{Series: v.Series, Farewell: &farewell})
	}
}
