package transport

import (
	"bytes"
	"iter"
	"maps"
	"slices"

	"golang.org/x/sys/cpu"

	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/transport/lifecycle"
	"github.com/troupe/troupe/internal/network/transport/ring"
	"github.com/troupe/troupe/internal/network/wire"
)

// path carries frames one way, in order, and never blocks.
type path interface {
	send(h *wire.Header, data, trailer []byte, loan *wire.Loan)
	sendData(id int64, data []byte)
}

// Peer is an endpoint's link with one member.
//
// Each direction may change path under traffic. The sender ends the old path
// with a Switch and counts a new epoch, and the receiver holds back any frame
// of a later epoch until the Switch has come.
type Peer struct {
	_ cpu.CacheLinePad
	message.Peer
	Member *membership.Member

	endpoint *Endpoint
	local    *Endpoint // the member's, if it is in this process
	state    lifecycle.State
	severed  bool
	awaited  bool // its close handshake holds back the news of this rank's end

	out      path // nil until first use
	traffic  *Traffic
	outEpoch uint8
	inEpoch  uint8
	held     []wire.Frame
	inbound  *ring.Reader // of the last frame that came through memory

	lane    *lane
	ring    *ringOut
	ringIn  *ringIn
	stream  *stream
	sources []source
	_       cpu.CacheLinePad
}

// Peer returns the link with a member. It is opened when it is first used.
func (e *Endpoint) Peer(member *membership.Member) *Peer {
	if p := e.peers[member]; p != nil {
		return p
	}
	p := &Peer{Member: member, endpoint: e, local: e.node.Endpoint(member)}
	p.Link = p
	p.chooseEagerLimit()
	e.peers[member] = p
	n := e.node
	if p.local == nil {
		n.Monitor.Need(member)
	}
	// The fate is set before the monitor's Ended takes this lock, so either this sees it or that sees the link.
	n.mu.Lock()
	defer n.mu.Unlock()
	if member.Fate() != membership.Alive {
		e.Post(p.ended)
	} else {
		n.linked[member] = append(n.linked[member], p)
	}
	return p
}

// Peers yields the endpoint's links in a fixed order, so that a simulation repeats itself.
func (e *Endpoint) Peers() iter.Seq[*Peer] {
	return slices.Values(slices.SortedFunc(maps.Values(e.peers), func(a, b *Peer) int { return a.Member.ID.Rank - b.Member.ID.Rank }))
}

// IsLocal reports whether the member is in this process.
func (p *Peer) IsLocal() bool { return p.local != nil }

// State returns where the link is in its life.
func (p *Peer) State() lifecycle.State { return p.state }

// Retune applies changed settings to the links.
func (e *Endpoint) Retune() {
	for _, p := range e.peers {
		p.chooseEagerLimit()
	}
}

func (p *Peer) chooseEagerLimit() {
	switch settings := p.endpoint.settings; p.endpoint.kindFor(p.Member) {
	case inProcess:
		p.EagerLimit = settings.EagerLimit
	case sharedRing:
		p.EagerLimit = min(settings.ShmEagerLimit, settings.ShmRing/4)
	default:
		p.EagerLimit = settings.StreamEagerLimit
	}
}

// open chooses the outward path, and reports whether there is one.
func (p *Peer) open() bool {
	if p.severed {
		return false
	}
	p.on(lifecycle.Used)
	switch kind := p.endpoint.kindFor(p.Member); {
	case kind == inProcess:
		if p.lane == nil {
			p.lane = newLane(p.endpoint, p.local)
		}
		p.out = p.lane
	case kind == byCarrier:
		p.out = carried{p}
	case kind == sharedRing && p.ring == nil:
		p.ring = newRingOut(p)
		p.out = p.ring
	case kind == sharedRing && !p.ring.refused:
		p.out = p.ring
	default:
		p.out = p.openStream()
		if cause := p.endpoint.transportFor(p.Member).failure.Load(); cause != nil {
			p.endpoint.Post(func() { p.endpoint.handler.Broken(*cause) }) // again, for this link's sake
		}
	}
	netmod := p.endpoint.Netmod(p.Member)
	if p.endpoint.Traffic[netmod] == nil {
		p.endpoint.Traffic[netmod] = new(Traffic)
	}
	p.traffic = p.endpoint.Traffic[netmod]
	return true
}

// reroute moves the link to the endpoint's present route for it.
func (p *Peer) reroute() {
	p.chooseEagerLimit()
	if p.out != nil {
		p.tell(wire.Switch)
		p.out = nil
		p.outEpoch++
	}
	if p.stream != nil {
		p.stream.reroute()
	}
}

// Send implements message.Link.
func (p *Peer) Send(h *wire.Header, data, trailer []byte) {
	if p.out == nil && !p.open() {
		return
	}
	if h.Kind == wire.Eager {
		p.traffic.Messages++
		p.traffic.Bytes += uint64(len(data))
	} else if _, byLane := p.out.(*lane); !byLane && p.local != nil {
		p.endpoint.detours.Add(1)
	}
	h.Epoch = p.outEpoch
	p.out.send(h, data, trailer, nil)
}

// Offer implements message.Link.
func (p *Peer) Offer(h *wire.Header, terms, trailer []byte, loan *wire.Loan) {
	if p.out != nil || p.open() {
		p.traffic.Messages++
		p.traffic.Bytes += uint64(len(loan.From))
		h.Epoch = p.outEpoch
		p.out.send(h, terms, trailer, loan)
	}
}

// SendData implements message.Link.
func (p *Peer) SendData(id int64, data []byte) {
	if p.out != nil || p.open() {
		p.out.sendData(id, data)
	}
}

func (p *Peer) tell(kind wire.Kind) {
	p.endpoint.header = wire.Header{Kind: kind}
	p.Send(&p.endpoint.header, nil, nil)
}

// arrive takes a frame from any of the peer's paths.
func (p *Peer) arrive(f *wire.Frame) {
	if f.Kind != wire.Eager && p.local != nil {
		p.local.detours.Load()
	}
	switch {
	case f.Epoch != p.inEpoch && f.Kind != wire.Data:
		p.held = append(p.held, wire.Frame{Header: f.Header, Payload: bytes.Clone(f.Payload), Loan: f.Loan})
	case f.Kind < wire.Ack:
		p.endpoint.handler.Deliver(p, f)
	case f.Kind == wire.Switch:
		p.inEpoch++
		held := p.held
		p.held = nil
		for i := range held {
			p.arrive(&held[i])
		}
	case f.Kind == wire.Close:
		// The answer can't wait for this rank's own end, since closing is not collective.
		p.on(lifecycle.PeerClose)
		p.on(lifecycle.Finish)
	case f.Kind == wire.CloseAck:
		p.on(lifecycle.PeerCloseAck)
	case f.Kind == wire.Returned && p.ring != nil:
		p.ring.returned(f.Tag, f.Element == wasRead)
	}
}

// Advance replaces a frame that is being delivered with the next, if that is a short message and has come.
func (p *Peer) Advance(f *wire.Frame) bool { return p.inbound != nil && p.inbound.Advance(f) }

func (p *Peer) on(event lifecycle.Event) {
	var reply lifecycle.Reply
	p.state, reply = p.state.On(event)
	switch reply {
	case lifecycle.SendClose:
		p.tell(wire.Close)
	case lifecycle.SendCloseAck:
		p.tell(wire.CloseAck)
	case lifecycle.Nothing:
	}
	if p.awaited && p.state.Final() {
		p.awaited = false
		p.endpoint.linkClosed()
	}
}

// ended delivers the last frames of a member that has ended, and then its loss.
func (p *Peer) ended() {
	for _, s := range p.sources {
		for !s.state().closed && s.poll() {
		}
	}
	if p.Member.Fate() == membership.Finished {
		p.state = lifecycle.Closed
	}
	p.sever()
	p.endpoint.handler.Lost(p)
}

// Stranded reports whether the link is over a netmod that will never carry another frame.
func (p *Peer) Stranded() bool {
	return !p.severed && p.stream != nil && (p.stream.stranded || p.endpoint.transportFor(p.Member).failure.Load() != nil)
}

// Abandon gives up on the link at once, for a rank that is ending and can wait no longer.
func (p *Peer) Abandon(cause error, engine *message.Engine) {
	p.sever()
	engine.Lose(&p.Peer, cause)
}

// sever lets go of every socket, mapping and user's buffer.
func (p *Peer) sever() {
	p.severed, p.out, p.lane, p.ringIn, p.held = true, nil, nil, nil, nil
	for _, s := range p.sources {
		p.endpoint.discard(s)
	}
	p.sources = nil
	p.on(lifecycle.Lost)
}
