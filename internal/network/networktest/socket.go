package networktest

import (
	"bytes"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"
)

// socket is one end of a connection. This file has what its process sees, and packets.go what its kernel does.
type socket struct {
	network *Network
	host    *host
	owner   *Process // nil until it is accepted
	peer    *socket
	address netip.AddrPort
	changed sync.Cond

	input    bytes.Buffer
	ended    bool // the peer's orderly close has arrived
	reset    bool
	closed   bool // by its process; the kernel follows in releaseLocked
	abortive bool // closing sends a reset
	writing  bool // a Write is under way, which others must not interleave with

	readDeadline, writeDeadline deadline
	sender
}

type deadline struct {
	at    time.Time
	timer *time.Timer
}

func (d *deadline) passed() bool { return !d.at.IsZero() && !time.Now().Before(d.at) }

func (n *Network) newSocketLocked(at, far *host, address netip.AddrPort) *socket {
	s := &socket{network: n, host: at, address: address}
	s.forward, s.back = n.pathLocked(at, far), n.pathLocked(far, at)
	s.changed.L = &n.mu
	at.sockets = append(at.sockets, s)
	return s
}

func (s *socket) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(s.address) }
func (s *socket) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(s.peer.address) }

// awaitLocked waits until the process runs and ready holds, or the call has failed.
func (s *socket) awaitLocked(limit *deadline, ready func() bool) error {
	for ; ; s.changed.Wait() {
		switch {
		case s.closed:
			return net.ErrClosed
		case s.owner.frozenLocked():
		case limit.passed():
			return os.ErrDeadlineExceeded
		case ready():
			return nil
		}
	}
}

func (s *socket) Read(to []byte) (int, error) {
	s.network.mu.Lock()
	defer s.network.mu.Unlock()
	err := s.awaitLocked(&s.readDeadline, func() bool { return s.input.Len() > 0 || s.ended || s.reset || len(to) == 0 })
	switch {
	case err != nil:
		return 0, opError("read", err)
	case s.input.Len() > 0 || len(to) == 0:
		if s.peer.writing {
			s.peer.changed.Broadcast()
		}
		return s.input.Read(to)
	case s.ended: // a reset that follows an orderly close shows only in writes
		return 0, io.EOF
	}
	return 0, opError("read", syscall.ECONNRESET)
}

func (s *socket) Write(data []byte) (written int, err error) {
	s.network.mu.Lock()
	defer s.network.mu.Unlock()
	if s.writing {
		defer s.changed.Broadcast() // for the next in line
	}
	if err := s.awaitLocked(&s.writeDeadline, func() bool { return !s.writing }); err != nil {
		return 0, opError("write", err)
	}
	s.writing = true
	defer func() { s.writing = false }()
	room := func() int { return s.network.config.BufferBytes - s.queuedBytes - s.peer.input.Len() }
	for written < len(data) {
		if room() <= 0 {
			defer s.changed.Broadcast() // another Write may get in line during the wait
		}
		if err := s.awaitLocked(&s.writeDeadline, func() bool { return s.reset || room() > 0 }); err != nil {
			return written, opError("write", err)
		}
		if s.reset {
			return written, opError("write", syscall.ECONNRESET)
		}
		piece := data[written:min(len(data), written+room())]
		s.sendLocked(packet{data: bytes.Clone(piece)})
		written += len(piece)
	}
	return written, nil
}

func (s *socket) Close() error {
	s.network.mu.Lock()
	defer s.network.mu.Unlock()
	if s.closed {
		return opError("close", net.ErrClosed)
	}
	s.closeLocked()
	return nil
}

func (s *socket) closeLocked() {
	if !s.closed {
		s.closed = true
		s.changed.Broadcast()
		s.owner.whenRunningLocked(s.releaseLocked)
	}
}

// SetLinger with 0 makes a close, or a kill, reset the connection.
func (s *socket) SetLinger(seconds int) error {
	s.network.mu.Lock()
	defer s.network.mu.Unlock()
	if s.closed {
		return opError("set", net.ErrClosed)
	}
	s.abortive = seconds == 0
	return nil
}

func (s *socket) SetDeadline(at time.Time) error {
	return s.setDeadlines(at, &s.readDeadline, &s.writeDeadline)
}
func (s *socket) SetReadDeadline(at time.Time) error  { return s.setDeadlines(at, &s.readDeadline) }
func (s *socket) SetWriteDeadline(at time.Time) error { return s.setDeadlines(at, &s.writeDeadline) }

func (s *socket) setDeadlines(at time.Time, deadlines ...*deadline) error {
	s.network.mu.Lock()
	defer s.network.mu.Unlock()
	if s.closed {
		return opError("set", net.ErrClosed)
	}
	for _, d := range deadlines {
		if d.timer != nil {
			d.timer.Stop()
		}
		*d = deadline{at: at}
		if !at.IsZero() {
			d.timer = time.AfterFunc(time.Until(at), s.wake)
		}
	}
	return nil
}

func (s *socket) wake() {
	s.network.mu.Lock()
	defer s.network.mu.Unlock()
	s.changed.Broadcast()
}
