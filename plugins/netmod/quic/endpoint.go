package quic

import (
	"errors"
	"net"
	"sync/atomic"
	"syscall"

	quicgo "github.com/quic-go/quic-go"
)

// endpoint is a UDP socket that stays open until its last user releases it.
type endpoint struct {
	transport quicgo.Transport
	users     atomic.Int64
}

func newEndpoint(udp *net.UDPConn) *endpoint {
	e := &endpoint{transport: quicgo.Transport{Conn: &socket{UDPConn: udp, connected: udp.RemoteAddr() != nil}}}
	e.users.Store(1)
	return e
}

func (e *endpoint) release() {
	if e.users.Add(-1) == 0 {
		e.transport.Close()
		e.transport.Conn.Close()
	}
}

// socket lets quic-go use a connected socket, and keeps it quiet.
//
// quic-go asks for large buffers, reads back what it got through SyscallConn,
// and prints a warning if the kernel capped them. Only an environment variable
// turns that off. So SyscallConn is withheld until both buffers are set.
type socket struct {
	*net.UDPConn
	connected bool
	sized     atomic.Bool
}

func (s *socket) SyscallConn() (syscall.RawConn, error) {
	if !s.sized.Load() {
		return nil, errors.ErrUnsupported
	}
	return s.UDPConn.SyscallConn()
}

func (s *socket) SetReadBuffer(size int) error {
	_ = s.UDPConn.SetReadBuffer(size) // only speed depends on it
	return nil
}

func (s *socket) SetWriteBuffer(size int) error {
	_ = s.UDPConn.SetWriteBuffer(size)
	s.sized.Store(true)
	return nil
}

func (s *socket) WriteMsgUDP(data, control []byte, to *net.UDPAddr) (int, int, error) {
	if s.connected {
		to = nil
	}
	return s.UDPConn.WriteMsgUDP(data, control, to)
}

func (s *socket) WriteTo(data []byte, to net.Addr) (int, error) {
	if s.connected {
		return s.Write(data)
	}
	return s.UDPConn.WriteTo(data, to)
}
