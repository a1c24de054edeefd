package networktest

import (
	"context"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Listeners and dials take their free ports from ranges apart, so that a listener's doesn't depend on timing.
const firstListenPort, firstDialPort, dialPorts = 20000, 30000, 30000

func opError(op string, err error) error {
	if errno, ok := err.(syscall.Errno); ok { //nolint:errorlint // only a bare one needs wrapping
		err = os.NewSyscallError(op, errno)
	}
	return &net.OpError{Op: op, Net: "tcp", Err: err}
}

func parse(address string) (netip.AddrPort, error) {
	if strings.HasPrefix(address, ":") {
		address = "0.0.0.0" + address
	}
	return netip.ParseAddrPort(address)
}

type listener struct {
	owner   *Process
	address netip.AddrPort
	changed sync.Cond
	backlog []*socket
	closed  bool // by its process; the kernel follows in releaseLocked
}

// Listen implements network.Stack. The address may be ":PORT", for all of the host's.
func (p *Process) Listen(_ context.Context, address string) (net.Listener, error) {
	at, err := parse(address)
	if err != nil {
		return nil, opError("listen", err)
	}
	p.network.mu.Lock()
	defer p.network.mu.Unlock()
	ip, port := at.Addr(), at.Port()
	switch {
	case p.killed:
		return nil, opError("listen", net.ErrClosed)
	case p.shortages > 0:
		return nil, opError("listen", syscall.EMFILE)
	case ip != p.host.ip && !ip.IsLoopback() && !ip.IsUnspecified():
		return nil, opError("listen", syscall.EADDRNOTAVAIL)
	case p.host.listeners[port] != nil:
		return nil, opError("listen", syscall.EADDRINUSE)
	}
	for port == 0 || p.host.listeners[port] != nil {
		port = p.nextPort
		p.nextPort++
	}
	l := &listener{owner: p, address: netip.AddrPortFrom(ip, port)}
	l.changed.L = &p.network.mu
	p.host.listeners[port] = l
	return l, nil
}

func (l *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.address) }

func (l *listener) Accept() (net.Conn, error) {
	l.changed.L.Lock()
	defer l.changed.L.Unlock()
	for !l.closed && (len(l.backlog) == 0 || l.owner.frozenLocked()) {
		l.changed.Wait()
	}
	switch {
	case l.closed:
		return nil, opError("accept", net.ErrClosed)
	case l.owner.shortages > 0:
		return nil, opError("accept", syscall.EMFILE)
	}
	s := l.backlog[0]
	l.backlog, s.owner = l.backlog[1:], l.owner
	return s, nil
}

func (l *listener) Close() error {
	l.changed.L.Lock()
	defer l.changed.L.Unlock()
	if l.closed {
		return opError("close", net.ErrClosed)
	}
	l.closed = true
	l.changed.Broadcast()
	l.owner.whenRunningLocked(l.releaseLocked)
	return nil
}

// releaseLocked frees the port, and resets the connections that were never accepted.
func (l *listener) releaseLocked() {
	delete(l.owner.host.listeners, l.address.Port())
	for _, s := range l.backlog {
		s.abortive = true
		s.releaseLocked()
	}
	l.backlog = nil
}

// Dial implements network.Stack.
func (p *Process) Dial(ctx context.Context, address string) (net.Conn, error) {
	to, err := parse(address)
	if err != nil {
		return nil, opError("dial", err)
	}
	p.network.mu.Lock()
	defer p.network.mu.Unlock()
	p.awaitThawLocked()
	if p.shortages > 0 && !p.killed {
		return nil, opError("dial", syscall.EMFILE)
	}
	s, err := p.connectLocked(ctx, to)
	p.awaitThawLocked()
	if err != nil {
		return nil, opError("dial", err)
	}
	return s, nil
}

func (p *Process) connectLocked(ctx context.Context, to netip.AddrPort) (*socket, error) {
	n, far, from := p.network, p.host, to.Addr()
	if !to.Addr().IsLoopback() {
		far, from = n.hostLocked(to.Addr()), p.host.ip
	}
	if err := p.reachLocked(ctx, far); err != nil {
		return nil, err
	}
	var near *socket
	l := far.listeners[to.Port()]
	listening := l != nil && (l.address.Addr().IsUnspecified() || l.address.Addr() == to.Addr())
	if listening && n.pathLocked(p.host, far).rejections == 0 {
		p.host.dials++
		near = n.newSocketLocked(p.host, far, netip.AddrPortFrom(from, uint16(firstDialPort+p.host.dials%dialPorts)))
		accepted := n.newSocketLocked(far, p.host, to)
		near.owner, near.peer, accepted.peer = p, accepted, near
		l.backlog = append(l.backlog, accepted)
		l.changed.Broadcast()
	}
	err := n.sleepLocked(ctx, n.transitLocked(far, p.host))
	switch {
	case near == nil && err == nil:
		return nil, syscall.ECONNREFUSED
	case near != nil && err != nil:
		near.abortive = true // the dialler's kernel knows nothing of this connection any more
		near.closeLocked()
	}
	return near, err
}

// reachLocked waits until a first packet has reached the host, and its answer can come back.
func (p *Process) reachLocked(ctx context.Context, far *host) error {
	n, began := p.network, time.Now()
	blocked := func() bool {
		return p.killed || n.pathLocked(p.host, far).losses > 0 || n.pathLocked(far, p.host).losses > 0
	}
	err := n.sleepLocked(ctx, n.transitLocked(p.host, far))
	for err == nil && blocked() {
		mended := n.mended
		n.mu.Unlock()
		select {
		case <-mended:
		case <-ctx.Done():
		}
		n.mu.Lock()
		err = n.sleepLocked(ctx, n.untilRetransmission(began))
	}
	return err
}

// sleepLocked leaves the lock for a time, or until ctx ends.
func (n *Network) sleepLocked(ctx context.Context, d time.Duration) error {
	if d > 0 {
		n.mu.Unlock()
		defer n.mu.Lock()
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
