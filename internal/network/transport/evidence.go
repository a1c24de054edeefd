package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/transport/lifecycle"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sys"
)

// maxWitnesses bounds the links that a rank opens because one is silent.
const maxWitnesses = 8

// monitored is a Node as its monitor sees it.
type monitored Node

func (m *monitored) Call(ctx context.Context, to *membership.Process, purpose membership.Purpose) (net.Conn, error) {
	n := (*Node)(m)
	conn, err := n.call(ctx, n.builtin, to.Address, to, hello{Purpose: purpose, Caller: n.self.ID()})
	if err != nil {
		n.noteDialFailure(to, err)
	}
	return conn, err
}

func (m *monitored) SharesKernel(p *membership.Process) bool {
	return p.Host == m.config.Host && p.Socket != ""
}

// KernelRefuses tries the process's abstract Unix socket, which no firewall stands before and no stranger can guess.
func (m *monitored) KernelRefuses(ctx context.Context, p *membership.Process) bool {
	conn, err := dialUnix(ctx, p.Socket)
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, sys.ErrConnectionRefused)
}

// Ended tells the endpoints that have a link with the member, or follow failures.
func (m *monitored) Ended(member *membership.Member) {
	n := (*Node)(m)
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, peer := range n.linked[member] {
		peer.endpoint.postFrom(member, Obituary, 0, peer.ended)
	}
	delete(n.linked, member)
	delete(n.followers, n.Endpoint(member))
	if member.Fate().Failed() {
		for follower := range n.followers {
			follower.postFrom(member, Obituary, 0, func() { follower.Peer(member) })
		}
	}
}

func (m *monitored) Tick(late bool) {
	for _, e := range m.endpoints {
		if late {
			e.heldUp.Store(true)
		}
		if e.hasStreams.Load() && !e.tickPending.Swap(true) {
			e.Post(e.tick)
		}
	}
}

// Follow makes the endpoint's handler hear of the failures of these members,
// past and future, without opening a link to each.
func (e *Endpoint) Follow(members []*membership.Member) {
	n := e.node
	n.mu.Lock()
	n.followers[e] = struct{}{}
	n.mu.Unlock()
	n.Monitor.Need(members...)
	for _, member := range members {
		if member.Fate().Failed() {
			e.Peer(member)
		}
	}
}

// tick sends the streams' heartbeats, dials those that are silent, and reports their silence.
func (e *Endpoint) tick() {
	e.tickPending.Store(false)
	late := e.heldUp.Swap(false)
	for _, s := range e.streams {
		s.poll()
		if s.peer.state.Final() {
			s.silent = 0
		} else {
			s.beat(late)
		}
		if s.peer.local == nil && (s.silent > membership.RedialTicks || s.reportedSilent) {
			s.reportedSilent = s.silent > membership.RedialTicks
			e.node.Monitor.Silent(membership.Link{From: e.Self, To: s.peer.Member}, membership.Silence{Ticks: s.silent, Netmod: s.netmodName()})
		}
		if s.reportedSilent && e.ending == nil {
			e.openWitnesses(s.peer.Member)
		}
	}
}

// openWitnesses tries the netmod of a silent link with other processes. The links are ordinary ones, and stay open.
func (e *Endpoint) openWitnesses(silent *membership.Member) {
	left := maxWitnesses
	for member := range e.node.Monitor.Witnesses(silent.Process) {
		if e.routeFor(member) != e.routeFor(silent) || e.kindFor(member) != e.kindFor(silent) {
			continue
		}
		if p := e.Peer(member); p.out == nil && !p.state.Final() {
			p.open()
		}
		if left--; left == 0 {
			return
		}
	}
}

func (s *stream) beat(late bool) {
	e := s.peer.endpoint
	switch {
	case s.socket == nil:
	case s.silent > 0 && s.peer.Member.Process.PeerTimeout > e.settings.PeerTimeout:
		e.header = wire.Header{Kind: wire.Ack, Element: wantsAck} // the peer's own heartbeats are too rare
		s.send(&e.header, nil, nil, nil)
	case !s.sentLately:
		s.sendAck()
	}
	s.sentLately, s.silent = false, membership.CountSilence(s.silent, late)
	// The old connection stays meanwhile. The peer's rank may only be busy, and its process then says so.
	if s.silent > membership.RedialTicks && s.stopDial == nil {
		s.dial()
	}
	if s.silent <= membership.OverdueTicks {
		s.shortages = e.node.shortages.Load()
	}
	// Ranks of one process never suspect each other. They give up only when one is ending, or there are no descriptors to link them with.
	switch {
	case s.peer.local == nil || s.silent <= membership.OverdueTicks:
	case e.ending != nil:
		s.peer.on(lifecycle.Lost)
	case s.shortages != e.node.shortages.Load() && !s.stranded:
		s.stranded = true
		e.Post(func() { e.handler.Broken(errors.New("this process " + lacksDescriptors())) })
	}
}

func lacksDescriptors() string { return "has run out of file descriptors" + sys.DescriptorLimit() }

func (s *stream) netmodName() string { return s.peer.endpoint.transportFor(s.peer.Member).name }

// Violated reports a peer that has broken the protocol.
func (p *Peer) Violated(cause error) {
	e := p.endpoint
	e.node.Monitor.Raise(faults.ProcsCommError, p.Member, cause.Error())
	if p.local != nil {
		e.handler.Broken(fmt.Errorf("the link with rank %d: %w", p.Member.ID.Rank, cause))
		e.Post(func() { p.on(lifecycle.Lost) })
		return
	}
	e.node.Monitor.Cut(p.Member.Process, cause.Error())
}

func (n *Node) noteDialFailure(to *membership.Process, cause error) {
	n.noteShortage(cause)
	n.config.Logger.Debug("dialling again", "process", to.Index, "cause", cause)
}

// noteShortage owns up to a lack of descriptors, so that the peers which this process can't reach aren't blamed.
func (n *Node) noteShortage(cause error) {
	if !errors.Is(cause, syscall.EMFILE) && !errors.Is(cause, syscall.ENFILE) {
		return
	}
	trouble := lacksDescriptors()
	n.Monitor.Troubled(trouble)
	if n.shortages.Add(1) == 1 {
		n.Monitor.Raise(faults.Resources, nil, "this process "+trouble+": "+cause.Error())
	}
}
