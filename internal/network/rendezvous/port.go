package rendezvous

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network"
	"github.com/troupe/troupe/internal/network/auth"
	"github.com/troupe/troupe/internal/sys"
	"github.com/troupe/troupe/plugins/netmod"
)

const (
	maxParleyBytes = 64 << 20
	maxTurnBytes   = 64
	farewellTime   = 100 * time.Millisecond
)

// Ports opens ports and connects to them, for one world in a process.
type Ports struct {
	Stack       network.Stack
	TLS         *auth.TLS
	Advertised  netip.Addr   // the address that the user has chosen for this host, if any
	Range       netmod.Ports // for a port whose number nobody has named
	PeerTimeout time.Duration
	Logger      *slog.Logger
}

func (ps *Ports) guard(key []byte) auth.Guard { return auth.Guard{Key: key, TLS: ps.TLS} }

// Port is a listener at which other jobs wait to be accepted.
type Port struct {
	Name PortName

	ports   *Ports
	server  *auth.Server
	closed  chan struct{}
	waiting chan *Parley
}

// Parley is the connection between the roots of two groups that are meeting.
type Parley struct {
	Port PortName

	conn     net.Conn
	patience time.Duration // for each answer
	stirred  chan error    // the outcome of the read that waits for the caller's reply to its turn
}

// turn ends a caller's wait, and the caller then sends it back to show that it is still there.
type turn struct{ Closed bool }

func (p PortName) key(purpose string) []byte { return auth.Derive([]byte(p.secret), "port", purpose) }

// Open listens at an address. Without an IP it takes the usual one, and without a port a free one.
func (ps *Ports) Open(ctx context.Context, address string, usual netip.Addr) (*Port, error) {
	at, err := parseListenAddress(address, usual)
	if err != nil {
		return nil, err
	}
	listener, advertised, err := network.Listen(ctx, ps.Stack, at, ps.Range)
	if err != nil && !errors.Is(err, faults.ErrArgument) {
		err = fmt.Errorf("%w: %w", faults.ErrArgument, err)
	}
	if err != nil {
		return nil, err
	}
	p := &Port{Name: newPortName(advertised), ports: ps, closed: make(chan struct{}), waiting: make(chan *Parley)}
	guard := ps.guard(p.Name.key("door"))
	guard.Dropped = func(from net.Addr, why error) {
		ps.Logger.Debug("a stranger was turned away", "at", p.Name, "from", from.String(), "cause", why)
	}
	p.server = guard.Serve(listener, p.queue)
	return p, nil
}

func tcpAddress(addr net.Addr) netip.AddrPort {
	address := addr.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}

func (ps *Ports) newParley(port PortName, conn net.Conn) *Parley {
	// Between two answers the other group runs a collective, which may first have to find a member silent.
	return &Parley{Port: port, conn: conn, patience: 3 * ps.PeerTimeout}
}

// queue holds a caller until it is accepted, gives up, or the port is closed.
func (p *Port) queue(conn net.Conn) {
	caller := p.ports.newParley(p.Name, conn)
	caller.stirred = make(chan error, 1)
	go func() { // it ends with the connection
		_, err := auth.ReadMessage[turn](conn, maxTurnBytes)
		caller.stirred <- err
	}()
	select {
	case p.waiting <- caller:
		return
	case <-caller.stirred:
	case <-p.closed:
		_ = auth.WriteMessage(conn, turn{Closed: true}) // a caller that misses it finds the connection closed
	}
	conn.Close()
}

// Accept returns the caller that has waited longest, of those that are still there.
func (p *Port) Accept(ctx context.Context) (*Parley, error) {
	for ctx.Err() == nil {
		select {
		case caller := <-p.waiting:
			_ = caller.conn.SetDeadline(time.Now().Add(p.ports.PeerTimeout))
			stop := context.AfterFunc(ctx, caller.Close)
			if auth.WriteMessage(caller.conn, turn{}) == nil && <-caller.stirred == nil && stop() {
				return caller, nil
			}
			stop()
			caller.Close()
		case <-p.closed:
			return nil, fmt.Errorf("%w: %v has been closed", faults.ErrClosed, p.Name)
		case <-ctx.Done():
		}
	}
	return nil, fmt.Errorf("nobody has connected to %v: %w", p.Name, ctx.Err())
}

// Close turns away those who wait. It must be called once.
func (p *Port) Close() {
	close(p.closed)
	p.server.Close()
}

func (ps *Ports) dial(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	var addrs []string
	for _, ip := range forms(ps.Stack, address.Addr(), ps.Advertised) {
		addrs = append(addrs, netip.AddrPortFrom(ip, address.Port()).String())
	}
	ctx, cancel := context.WithTimeout(ctx, ps.PeerTimeout)
	defer cancel()
	return dialAny(ctx, ps.Stack, addrs)
}

// Knock connects to a port, and waits to be accepted.
func (ps *Ports) Knock(ctx context.Context, port PortName) (*Parley, error) {
	conn, err := ps.dial(ctx, port.address)
	if err == nil {
		guard := ps.guard(port.key("door"))
		guard.Loopback = port.address.Addr().IsLoopback()
		conn, err = guard.Client(ctx, conn)
	}
	switch {
	case err == nil:
	case ctx.Err() != nil:
		return nil, fmt.Errorf("%v hasn't answered: %w", port, ctx.Err())
	case errors.Is(err, sys.ErrConnectionRefused):
		return nil, fmt.Errorf("%w: %v is closed, or its rank has ended", faults.ErrClosed, port)
	case errors.Is(err, faults.ErrMismatch):
		return nil, err
	case errors.Is(err, auth.ErrRefused):
		return nil, fmt.Errorf("%w: %v has been closed, or its name is damaged: %w", faults.ErrClosed, port, err)
	default:
		return nil, fmt.Errorf("%w: %v is closed or out of reach: %s", faults.ErrClosed, port, err.Error())
	}
	parley := ps.newParley(port, conn)
	stop := context.AfterFunc(ctx, parley.Close)
	called, err := auth.ReadMessage[turn](conn, maxTurnBytes)
	if !stop() {
		return nil, fmt.Errorf("%v is open, but nobody has called Accept on it: %w", port, ctx.Err())
	}
	if err != nil || called.Closed || auth.WriteMessage(conn, called) != nil {
		parley.Close()
		return nil, fmt.Errorf("%w: %v was closed before anybody called Accept on it", faults.ErrClosed, port)
	}
	return parley, nil
}

// IP returns this end's address, which the other end is known to reach.
func (p *Parley) IP() netip.Addr { return tcpAddress(p.conn.LocalAddr()).Addr() }

// Key is known to both ends alone.
func (p *Parley) Key() []byte { return p.Port.key("parley") }

// Close may be repeated.
func (p *Parley) Close() { p.conn.Close() }

// Trade sends a message to the other root, and returns the one that it has sent.
func Trade[T any](ctx context.Context, p *Parley, ours T) (T, error) {
	_ = p.conn.SetDeadline(time.Now().Add(p.patience))
	defer context.AfterFunc(ctx, p.Close)()
	written := make(chan struct{})
	go func() {
		defer close(written)
		_ = auth.WriteMessage(p.conn, ours) // the other root reports what it misses
	}()
	theirs, err := auth.ReadMessage[T](p.conn, maxParleyBytes)
	if err != nil {
		p.Close()
		if err = fmt.Errorf("%w: the other group's root has left or is silent: %s", faults.ErrProcFailed, err.Error()); ctx.Err() != nil {
			err = ctx.Err()
		}
	}
	<-written
	return theirs, err
}

// Farewell sends a last message in place of a Trade.
func Farewell[T any](p *Parley, ours T) {
	// Closing with input unread sends a reset, which could overtake the message.
	ctx, cancel := context.WithTimeout(context.Background(), farewellTime)
	defer cancel()
	_, _ = Trade(ctx, p, ours)
}
