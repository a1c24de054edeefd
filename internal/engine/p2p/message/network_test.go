package message

import (
	"bytes"
	"slices"

	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/vars"
)

// reach is how a receiver gets at an offered buffer.
type reach int

const (
	byFrames reach = iota
	byLoan
	byPull
	reaches
)

const (
	testContext = 1
	eagerLimit  = 200
)

// fakeLink queues frames until the test delivers them.
type fakeLink struct {
	reach  reach
	frames []wire.Frame
	pull   func(to []byte, address uint64) bool
}

func (l *fakeLink) Send(h *wire.Header, data, trailer []byte) {
	l.push(*h, slices.Concat(data, trailer))
}

func (l *fakeLink) push(h wire.Header, payload []byte) {
	h.Length = uint32(len(payload))
	l.frames = append(l.frames, wire.Frame{Header: h, Payload: payload})
}

func (l *fakeLink) Offer(h *wire.Header, terms, trailer []byte, loan *wire.Loan) {
	l.Send(h, terms, trailer)
	if l.reach == byLoan {
		l.frames[len(l.frames)-1].Loan = loan
	}
}

// SendData holds on to data, so a send that ends too early delivers garbage.
func (l *fakeLink) SendData(id int64, data []byte) {
	offset := 0
	for piece := range slices.Chunk(data, 300) {
		l.push(wire.Header{Kind: wire.Data, Tag: id, Context: uint64(offset)}, piece)
		offset += len(piece)
	}
}

func (l *fakeLink) Pull(to []byte, address uint64) bool {
	return l.reach == byPull && l.pull(to, address)
}

// testRank is an engine with one open context.
type testRank struct {
	Engine
	context  Context
	partners []*Partner
	links    []*fakeLink
}

func newTestRank(rank, size int, reach reach) *testRank {
	settings := vars.Defaults()
	settings.Credit, settings.CopyChunk = 2000, 128
	r := new(testRank)
	r.Init(&settings)
	r.context = Context{ID: testContext, Rank: rank, Host: testHost{r}}
	r.Open(&r.context)
	for other := range size {
		link := &fakeLink{reach: reach}
		r.links = append(r.links, link)
		r.partners = append(r.partners, &Partner{Rank: other, Peer: &Peer{Link: link, EagerLimit: eagerLimit}})
	}
	return r
}

type testHost struct{ *testRank }

func (testHost) Expects(h *wire.Header, _ *wire.Signature) bool { return h.Tag%2 == 0 }

func (h testHost) Handle(from *Peer, f *wire.Frame) {
	if f.Kind == wire.Closed {
		h.PartnerClosed(&h.context, h.partners[slices.IndexFunc(h.partners, func(p *Partner) bool { return p.Peer == from })])
	}
}

// op returns an operation with a partner, or with any if that is negative.
func (r *testRank) op(partner int, tag int64, data []byte, mode Mode) *Op {
	op := r.NewOp()
	op.Transfer = Transfer{Context: &r.context, Tag: tag, Data: data, Mode: mode}
	if partner >= 0 {
		op.Partner = r.partners[partner]
	}
	return op
}

// send reports whether op went eagerly, and so is not pending.
func (r *testRank) send(op *Op) (eager bool) {
	if eager = r.SendEager(&op.Transfer); !eager {
		r.Offer(op)
	}
	return eager
}

// takeFrom handles the next frame from another rank, and then spoils its payload, as a link would.
func (r *testRank) takeFrom(sender *testRank) error {
	link := sender.links[r.context.Rank]
	frame := link.frames[0]
	link.frames, frame.Payload = link.frames[1:], bytes.Clone(frame.Payload)
	defer clear(frame.Payload)
	if err := frame.Check(); err != nil {
		return err
	}
	defer r.Report()
	return r.Handle(r.partners[sender.context.Rank].Peer, &frame)
}
