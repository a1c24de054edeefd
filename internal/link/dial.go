package link

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/auth"
	"github.com/troupe/troupe/internal/lifecycle"
)

const (
	maxHelloBytes = 4 << 10
	firstBackOff  = 500 * time.Microsecond
	lastBackOff   = 200 * time.Millisecond
	welcomeBytes  = 16 // what the acceptor has received, then the connection's generation
)

// hello is the first thing said on a connection, once the key is proven.
type hello struct {
	Caller     *processID // for a control connection; the rest is for a stream
	From, To   MemberID
	Generation uint64
	Received   uint64
}

// retry calls attempt, with a growing pause, until it reports true or ctx ends.
func retry(ctx context.Context, attempt func() bool) {
	for pause := firstBackOff; !attempt(); pause = min(2*pause, lastBackOff) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

func (p *Peer) newStream() *stream {
	if p.stream == nil {
		p.stream = &stream{peer: p, buffer: make([]byte, firstReadBytes), vectors: make([][]byte, 0, 64)}
		p.sources = append(p.sources, p.stream)
		p.on(lifecycle.Used)
		e := p.endpoint
		e.streams = append(e.streams, p.stream)
		e.hasStreams.Store(true)
		e.node.mu.Lock()
		defer e.node.mu.Unlock()
		e.node.startTickingLocked()
	}
	return p.stream
}

// openStream returns the peer's stream, connected or being dialled.
func (p *Peer) openStream() *stream {
	s := p.newStream()
	if s.socket == nil && s.stopDial == nil {
		s.dial()
	}
	return s
}

// dial keeps dialling until a connection is made, from either side, or the stream is closed.
func (s *stream) dial() {
	e, to := s.peer.endpoint, s.peer.Member
	n, via := e.node, e.transportFor(to)
	greeting := hello{From: e.Self.ID, To: to.ID, Generation: s.generation + 1, Received: s.taken}
	ctx, cancel := context.WithCancel(n.ctx)
	s.stopDial, s.transport = cancel, via
	n.tasks.Go(func() {
		retry(ctx, func() bool {
			made, welcome, err := s.dialOnce(ctx, via, greeting)
			if err != nil {
				n.noteDialFailure(to.Process, err)
				return false
			}
			connect := func() {
				if ctx.Err() != nil {
					made.Close()
					return
				}
				s.connect(made, via, binary.LittleEndian.Uint64(welcome), binary.LittleEndian.Uint64(welcome[8:]))
			}
			if !e.Post(connect) {
				made.Close()
			}
			return true
		})
	})
}

func (n *Node) noteDialFailure(to *Process, cause error) {
	if (errors.Is(cause, syscall.EMFILE) || errors.Is(cause, syscall.ENFILE)) && !n.outOfDescriptors.Swap(true) {
		n.Raise(faults.Resources, nil, cause.Error())
	}
	n.config.Logger.Debug("dialling again", "process", to.Index, "cause", cause)
}

func (s *stream) dialOnce(ctx context.Context, via *transport, greeting hello) (*connection, []byte, error) {
	n, to := s.peer.endpoint.node, s.peer.Member.Process
	// There must be time for a second try before the peer is given up.
	ctx, cancel := context.WithTimeout(ctx, n.config.Settings.PeerTimeout/3)
	defer cancel()
	address, err := n.findAddress(ctx, to, via)
	if err != nil {
		return nil, nil, err
	}
	conn, err := n.call(ctx, via, address, to, greeting)
	if err != nil {
		return nil, nil, err
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	welcome := make([]byte, welcomeBytes)
	if _, err := io.ReadFull(conn, welcome); !stop() || err != nil {
		conn.Close()
		return nil, nil, errors.Join(err, ctx.Err())
	}
	made, err := n.newConnection(conn, via)
	return made, welcome, err
}

// call dials a process, proves its key and says hello.
func (n *Node) call(ctx context.Context, via *transport, address string, to *Process, greeting hello) (net.Conn, error) {
	conn, err := via.netmod.Dial(ctx, via.config, address)
	if err != nil {
		return nil, err
	}
	if conn, err = n.guard(to.key).Client(ctx, conn); err != nil {
		return nil, err
	}
	if err := auth.WriteMessage(conn, greeting); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// answer takes a connection that has proven the key.
func (n *Node) answer(conn net.Conn, via *transport) {
	stop := context.AfterFunc(via.ctx, func() { conn.Close() })
	greeting, err := auth.ReadMessage[hello](conn, maxHelloBytes)
	if err != nil || !n.awaitReady() {
		stop()
		conn.Close()
		return
	}
	if greeting.Caller != nil {
		n.serveControl(conn, *greeting.Caller)
		stop()
		return
	}
	from, to := n.Member(greeting.From), n.Member(greeting.To)
	if !stop() || from == nil || to == nil || to.endpoint == nil {
		conn.Close()
		return
	}
	made, err := n.newConnection(conn, via)
	if err != nil {
		n.noteDialFailure(from.Process, err)
	} else if !to.endpoint.Post(func() { to.endpoint.Peer(from).accept(made, via, greeting) }) {
		made.Close()
	}
}

func (p *Peer) accept(made *connection, via *transport, greeting hello) {
	e := p.endpoint
	// A connection over a netmod that this rank has left would be cut when that is unloaded.
	if p.severed || p.Member.Fate() != Alive || !e.mayUse(via) {
		made.Close()
		return
	}
	s := p.newStream()
	self, other := e.Self.ID, p.Member.ID
	greater := other.Job > self.Job || other.Job == self.Job && other.Rank > self.Rank
	if !lifecycle.Wins(greater, s.stopDial != nil, greeting.Generation, s.generation) || greeting.Received < s.log.acked {
		made.Close()
		return
	}
	generation := max(greeting.Generation, s.generation+1)
	welcome := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, s.taken), generation)
	if n, _ := made.Write([][]byte{welcome}); n != welcomeBytes { // a new socket has room, unless it is broken
		made.Close()
		p.openStream()
		return
	}
	s.connect(made, via, greeting.Received, generation)
}

// connect makes the stream go on over a new connection.
func (s *stream) connect(made *connection, via *transport, peerReceived, generation uint64) {
	// The peer may dial again before this end has seen the break.
	restored := s.broke || s.socket != nil && s.transport == via
	s.cancelDial()
	s.disconnect()
	if !s.log.resume(peerReceived) {
		made.Close()
		s.peer.Violated(fmt.Errorf("it asks to resume at byte %d, outside %d to %d", peerReceived, s.log.acked, s.log.end))
		return
	}
	e := s.peer.endpoint
	if s.broke = false; restored {
		e.node.Reconnects.Add(1)
	}
	s.socket, s.transport, s.generation = made, via, generation
	made.attach(e, s)
	e.include(s)
}

func (s *stream) cancelDial() {
	if s.stopDial != nil {
		s.stopDial()
		s.stopDial = nil
	}
}

// disconnect drops the connection. The part of a frame that came over it stays,
// or a link that breaks sooner than a frame ends would never advance.
func (s *stream) disconnect() {
	if s.socket != nil {
		s.socket.Close()
	}
	s.socket, s.writeDead, s.blocked = nil, false, false
}

func (s *stream) broken(cause error) {
	p := s.peer
	e := p.endpoint
	s.disconnect()
	if p.state.Final() || p.Member.Fate() != Alive {
		return
	}
	if p.state == lifecycle.Active && e.ending == nil && e.node.swapping.Load() == 0 && !s.broke {
		s.broke = true
		e.node.Raise(faults.ProcsCommError, p.Member, cause.Error())
	}
	s.cancelDial()
	s.dial()
}

// reroute replaces a connection over a netmod that the link no longer uses.
func (s *stream) reroute() {
	if s.closed || s.transport == s.peer.endpoint.transportFor(s.peer.Member) {
		return
	}
	s.disconnect()
	s.cancelDial()
	s.dial()
}

// tick sends the streams' heartbeats, and deals with those that have gone silent.
func (e *Endpoint) tick() {
	e.tickPending.Store(false)
	for _, s := range e.streams {
		if s.poll(); s.peer.state.Final() {
			continue
		}
		if !s.sentLately && s.socket != nil {
			s.sendAck()
		}
		s.sentLately = false
		s.silent++
		switch remote := s.peer.Member.endpoint == nil; {
		case s.silent <= ticksPerTimeout:
			if s.silent == ticksPerTimeout/2+1 && s.socket != nil {
				s.broken(errors.New("the connection is silent"))
			}
		case remote:
			cause := fmt.Sprintf("its link over %s has been silent for %v", s.transport.name, e.settings.PeerTimeout)
			e.node.Lose(s.peer.Member.Process, End{Suspected, cause}, faults.ProcsUnreachable)
		case e.ending != nil:
			s.peer.on(lifecycle.Lost)
		default: // ranks of one process never suspect each other
			s.silent = 0
		}
	}
}
