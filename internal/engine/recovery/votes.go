package recovery

import (
	"slices"

	"github.com/troupe/troupe/internal/codec"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/engine/recovery/agree"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/transport"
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
	Series   SeriesID
	Number   int64           `msgpack:",omitempty"`
	Message  *agree.Message  `msgpack:",omitempty"`
	Farewell *agree.Farewell `msgpack:",omitempty"`

	from *membership.Member `msgpack:"-"`
}

// Votes carries a rank's votes. They have a context of their own, number 0, since a series can outlive its first communicator.
type Votes struct {
	box     *mailbox.Mailbox
	failed  func() bool
	context message.Context
	open    map[SeriesID]*Series
	pieces  map[*membership.Member][]byte // of the long votes that are arriving
	closed  []closedSeries                // oldest first
}

type closedSeries struct {
	id       SeriesID
	farewell agree.Farewell
}

// Init starts to take votes. failed reports whether the rank is ending in a failure.
func (vs *Votes) Init(box *mailbox.Mailbox, failed func() bool) {
	vs.box, vs.failed, vs.open, vs.context.Host = box, failed, map[SeriesID]*Series{}, (*voteHost)(vs)
	box.Engine.Open(&vs.context)
}

// Open begins a series, for a scope whose members may be yet to be known.
func (vs *Votes) Open(id SeriesID, scope *calls.Scope) *Series {
	s := &Series{ID: id, Scope: scope, votes: vs}
	vs.open[id] = s
	return s
}

// Lose drops the part of a vote that a member's end has cut short.
func (vs *Votes) Lose(member *membership.Member) { delete(vs.pieces, member) }

// Drop forgets a series in which no member will vote.
func (vs *Votes) Drop(s *Series) { delete(vs.open, s.ID) }

func (vs *Votes) remember(id SeriesID, farewell agree.Farewell) {
	vs.closed = append(vs.closed[max(0, len(vs.closed)-keptFarewells+1):], closedSeries{id, farewell})
}

func (vs *Votes) send(to *membership.Member, v vote) {
	peer := vs.box.Endpoint.Peer(to)
	if to.Fate() != membership.Alive {
		return // its loss is on the way, and a frame would open a link
	}
	payload, _ := codec.Marshal(v) // it holds only numbers
	header := wire.Header{Kind: wire.Vote, Element: uint32(len(payload))}
	for piece := range slices.Chunk(payload, votePieceBytes) {
		header.Element -= uint32(len(piece)) // how much is still to come
		vs.box.Engine.Tell(&peer.Peer, header, piece)
	}
}

// voteHost is Votes as the engine sees it.
type voteHost Votes

func (*voteHost) Expects(*wire.Header, *wire.Signature) bool { return false }

func (h *voteHost) Handle(peer *message.Peer, f *wire.Frame) {
	vs, from := (*Votes)(h), peer.Link.(*transport.Peer).Member
	if f.Kind != wire.Vote {
		return
	}
	payload := append(vs.pieces[from], f.Payload...)
	if f.Element > 0 {
		if vs.pieces == nil {
			vs.pieces = map[*membership.Member][]byte{}
		}
		vs.pieces[from] = payload
		return
	}
	delete(vs.pieces, from)
	v, err := codec.Decode[vote](payload, codec.Options{Lenient: true})
	v.from = from
	switch s := vs.open[v.Series]; {
	case err != nil:
		vs.box.Endpoint.Peer(from).Violated(err)
	case s != nil:
		s.receive(v)
	case v.Farewell == nil && !vs.failed():
		// Every member opens a series before any votes in it, so this one is closed.
		var farewell agree.Farewell
		if at := slices.IndexFunc(vs.closed, func(c closedSeries) bool { return c.id == v.Series }); at >= 0 {
			farewell = vs.closed[at].farewell
		}
		vs.send(from, vote{Series: v.Series, Farewell: &farewell})
	}
}
