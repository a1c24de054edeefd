package stack

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"syscall"

	"github.com/troupe/troupe/internal/network/networktest"
	"github.com/troupe/troupe/plugins/netmod"
)

const linkedName = "fragile"

// fragileNetmod is one process's netmod over the in-memory network. It can crash while the built-in TCP stays well.
//
// A crash spares the links within the process. Its ranks never suspect each
// other, and a linked netmod has no supervisor to give it up, so they would wait for good.
type fragileNetmod struct {
	stack *networktest.Process

	mu      sync.Mutex
	crashes int
	conns   []net.Conn
}

func (f *fragileNetmod) netmod() netmod.Netmod {
	return netmod.Netmod{
		Name: linkedName,
		Listen: func(ctx context.Context, config netmod.Config) (net.Listener, error) {
			listener, err := f.stack.Listen(ctx, netip.AddrPortFrom(config.IP, 0).String())
			if err != nil {
				return nil, err
			}
			return fragileListener{listener, f}, nil
		},
		Dial: func(ctx context.Context, _ netmod.Config, address string) (net.Conn, error) {
			conn, err := f.stack.Dial(ctx, address)
			if err == nil && !f.admit(conn) {
				return nil, &net.OpError{Op: "dial", Net: linkedName, Err: syscall.ECONNREFUSED}
			}
			return conn, err
		},
	}
}

// admit keeps a connection for the next crash, or closes it during one.
func (f *fragileNetmod) admit(conn net.Conn) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case conn.LocalAddr().(*net.TCPAddr).IP.Equal(conn.RemoteAddr().(*net.TCPAddr).IP):
	case f.crashes > 0:
		conn.Close()
		return false
	default:
		f.conns = append(f.conns, conn)
	}
	return true
}

func (f *fragileNetmod) crash() (restart func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.crashes++
	for _, conn := range f.conns {
		conn.Close()
	}
	f.conns = nil
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.crashes--
	}
}

type fragileListener struct {
	net.Listener
	netmod *fragileNetmod
}

func (l fragileListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || l.netmod.admit(conn) {
			return conn, err
		}
	}
}
