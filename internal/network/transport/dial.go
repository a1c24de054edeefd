package transport

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/troupe/troupe/internal/network"
	"github.com/troupe/troupe/internal/network/auth"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/transport/lifecycle"
)

const (
	maxHelloBytes = 4 << 10
	// A welcome is what the acceptor has received, and then the connection's generation.
	welcomeBytes = 16
	// busyGeneration turns a dialler away, since the rank's mailbox is held. That shows that the path works.
	busyGeneration = 0
)

var errBusy = errors.New("the rank is busy")

// hello is the first thing said on a connection, once the key is proven.
type hello struct {
	// At a Door, the job of the node that is wanted, or that the call is for the door's owner.
	Job   string `msgpack:",omitempty"`
	Visit bool   `msgpack:",omitempty"`
	// For the monitor.
	Purpose membership.Purpose   `msgpack:",omitempty"`
	Caller  membership.ProcessID `msgpack:",omitempty"`
	// To ask where the netmod with this id listens.
	Netmod uint64 `msgpack:",omitempty"`
	// To ask what its ranks are doing.
	Status bool `msgpack:",omitempty"`
	// For a stream.
	From, To   membership.MemberID `msgpack:",omitempty"`
	Generation uint64              `msgpack:",omitempty"`
	Received   uint64              `msgpack:",omitempty"`
}

func (p *Peer) newStream() *stream {
	if p.stream == nil {
		p.stream = &stream{peer: p, buffer: make([]byte, firstReadBytes), vectors: make([][]byte, 0, 64)}
		p.sources = append(p.sources, p.stream)
		p.on(lifecycle.Used)
		e := p.endpoint
		e.streams = append(e.streams, p.stream)
		e.hasStreams.Store(true)
		e.node.Monitor.StartTicking()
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

// dial keeps dialling until a connection is made, from either side, or the dial is cancelled.
// Its greeting says how much has been read, so reading more must cancel it.
func (s *stream) dial() {
	e, to := s.peer.endpoint, s.peer.Member
	n, via, listener := e.node, e.transportFor(to), e.linkFor(to).listener
	greeting := hello{From: e.Self.ID, To: to.ID, Generation: s.generation + 1, Received: s.taken}
	ctx, cancel := context.WithCancel(n.ctx)
	s.stopDial, s.transport = cancel, via
	n.tasks.Go(func() {
		for pace := n.newPace(); ctx.Err() == nil; pace.Pause(ctx) {
			made, welcome, err := s.dialOnce(ctx, pace, via, listener, greeting)
			switch {
			case errors.Is(err, errBusy):
				e.Post(func() { s.peerIsBusy(ctx) })
			case err != nil:
				n.noteDialFailure(to.Process, err)
			default:
				if !e.Post(func() { s.dialled(ctx, made, via, welcome) }) {
					made.Close()
				}
				return
			}
		}
	})
}

func (n *Node) newPace() *network.Pace {
	return network.NewPace(n.config.Stack, n.config.Settings.PeerTimeout)
}

func (s *stream) peerIsBusy(dial context.Context) {
	s.silent = 0
	if dial.Err() == nil && s.socket != nil {
		s.cancelDial()
	}
}

func (s *stream) dialled(dial context.Context, made *connection, via *loadedNetmod, welcome []byte) {
	if dial.Err() != nil {
		made.Close()
		return
	}
	if s.socket != nil {
		s.noteBreak(errors.New("the connection is silent"))
	}
	s.connect(made, via, binary.LittleEndian.Uint64(welcome), binary.LittleEndian.Uint64(welcome[8:]))
}

// dialOnce times finding the address, the call and the welcome apart, so that a peer which is slow, yet answers, isn't made to start again.
func (s *stream) dialOnce(ctx context.Context, pace *network.Pace, via *loadedNetmod, listener uint64, greeting hello) (*connection, []byte, error) {
	n, to := s.peer.endpoint.node, s.peer.Member.Process
	finding, found := pace.Attempt(ctx)
	address, err := n.findAddress(finding, to, via, listener)
	found()
	if err != nil {
		return nil, nil, err
	}
	calling, called := pace.Attempt(ctx)
	conn, err := n.call(calling, via, address, to, greeting)
	called()
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := pace.Attempt(ctx)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	welcome := make([]byte, welcomeBytes)
	if _, err := io.ReadFull(conn, welcome); !stop() || err != nil {
		conn.Close()
		return nil, nil, errors.Join(err, ctx.Err())
	}
	if binary.LittleEndian.Uint64(welcome[8:]) == busyGeneration {
		conn.Close()
		return nil, nil, errBusy
	}
	made, err := n.newConnection(conn, via)
	return made, welcome, err
}

// call dials a process, proves its key and says hello.
func (n *Node) call(ctx context.Context, via *loadedNetmod, address string, to *membership.Process, greeting hello) (net.Conn, error) {
	config := via.config
	config.Key = netmodKey(to.Key())
	conn, err := via.netmod.Dial(ctx, config, n.reach(to, address))
	if err != nil {
		return nil, err
	}
	guard := n.guard(to.Key())
	if door := n.config.Door; door != nil && via.id == 0 {
		guard, greeting.Job = door.guard, to.Job
	}
	guard.Loopback = n.isOnLoopback(to)
	return greet(ctx, conn, guard, greeting)
}

// greet proves the key on a new connection, and says hello.
func greet(ctx context.Context, conn net.Conn, guard auth.Guard, greeting hello) (net.Conn, error) {
	conn, err := guard.Client(ctx, conn)
	if err != nil {
		return nil, err
	}
	if err := auth.WriteMessage(conn, greeting); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// answer takes a connection that has proven the key.
func (n *Node) answer(conn net.Conn, via *loadedNetmod) {
	if greeting, ok := readHello(via.ctx, conn); ok {
		n.take(conn, via, greeting)
	}
}

// readHello closes a connection that has none.
func readHello(ctx context.Context, conn net.Conn) (greeting hello, ok bool) {
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_ = conn.SetReadDeadline(time.Now().Add(auth.DefaultTimeout)) // if it is closed, the read says so
	greeting, err := auth.ReadMessage[hello](conn, maxHelloBytes)
	_ = conn.SetReadDeadline(time.Time{})
	if err != nil {
		conn.Close()
	}
	return greeting, err == nil
}

// take does with a connection what its hello asks for.
func (n *Node) take(conn net.Conn, via *loadedNetmod, greeting hello) {
	stop := context.AfterFunc(via.ctx, func() { conn.Close() })
	taken := false
	switch {
	case !n.awaitReady():
	case greeting.Netmod != 0:
		_ = auth.WriteMessage(conn, n.listeningAt(greeting.Netmod)) // a dialler that misses it asks again
	case greeting.Status && n.config.Describe != nil:
		n.config.Describe(conn)
	case greeting.Purpose != 0 && via.id == 0:
		taken = stop()
		if taken {
			n.Monitor.Answer(conn, greeting.Caller, greeting.Purpose)
		}
	default:
		from, to := n.Monitor.Member(greeting.From), n.Endpoint(n.Monitor.Member(greeting.To))
		taken = from != nil && to != nil && to.awaitMailbox(conn) && stop()
		if taken {
			to.takeStream(conn, via, from, greeting)
		}
	}
	if !taken {
		stop()
		conn.Close()
	}
}

// awaitMailbox reports whether the rank's mailbox runs. If it stays held, as by
// a slow operator, the dialler is told so, and doesn't count the rank's silence.
func (e *Endpoint) awaitMailbox(conn net.Conn) bool {
	ran := make(chan struct{})
	if !e.Post(func() { close(ran) }) {
		return false
	}
	select {
	case <-ran:
		return true
	case <-e.node.config.Stack.After(e.node.config.Settings.PeerTimeout / 8):
		_, _ = conn.Write(make([]byte, welcomeBytes)) // a dialler that misses it dials again
	case <-e.node.ctx.Done():
	}
	return false
}

func (e *Endpoint) takeStream(conn net.Conn, via *loadedNetmod, from *membership.Member, greeting hello) {
	made, err := e.node.newConnection(conn, via)
	if err != nil {
		e.node.noteDialFailure(from.Process, err)
	} else if !e.Post(func() { e.Peer(from).accept(made, via, greeting) }) {
		made.Close()
	}
}

func (p *Peer) accept(made *connection, via *loadedNetmod, greeting hello) {
	e := p.endpoint
	// A connection over a netmod that this rank has left would be cut when that is unloaded.
	if p.severed || p.Member.Fate() != membership.Alive || !e.mayUse(via) {
		made.Close()
		return
	}
	s := p.newStream()
	if !s.yieldsTo(via, greeting.Generation) || greeting.Received < s.log.acked {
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

// yieldsTo reports whether a connection that the peer has dialled replaces what the stream has.
//
// In a swap, the dial over the new netmod wins. The peer may have stopped listening on the old one,
// and if each end took the other's dial and dropped its own, neither connection would last.
func (s *stream) yieldsTo(via *loadedNetmod, generation uint64) bool {
	e := s.peer.endpoint
	ownIsNew, theirsIsNew := e.isSwappingTo(s.transport), e.isSwappingTo(via)
	dialling := s.stopDial != nil && (s.transport == via || ownIsNew)
	if ownIsNew != theirsIsNew && (theirsIsNew || dialling) {
		return theirsIsNew
	}
	self, other := e.Self.ID, s.peer.Member.ID
	greater := other.Job > self.Job || other.Job == self.Job && other.Rank > self.Rank
	return lifecycle.Wins(greater, dialling, generation, s.generation)
}

// connect makes the stream go on over a new connection.
func (s *stream) connect(made *connection, via *loadedNetmod, peerReceived, generation uint64) {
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
	s.socket, s.writeDead, s.blocked, s.widened = nil, false, false, false
}

func (s *stream) broken(cause error) {
	s.disconnect()
	if s.peer.state.Final() || s.peer.Member.Fate() != membership.Alive {
		return
	}
	s.noteBreak(cause)
	if s.stopDial == nil {
		s.dial()
	}
}

// noteBreak raises one event for each break that is no part of an end or a swap.
func (s *stream) noteBreak(cause error) {
	if e := s.peer.endpoint; s.peer.state == lifecycle.Active && e.ending == nil && e.node.swapping.Load() == 0 && !s.broke {
		s.broke = true
		e.node.Monitor.LinkBroke(s.peer.Member, cause)
	}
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
