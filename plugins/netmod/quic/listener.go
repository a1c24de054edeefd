package quic

import (
	"context"
	"io"
	"net"
	"net/netip"
	"sync"

	quicgo "github.com/quic-go/quic-go"

	"github.com/troupe/troupe/plugins/netmod"
)

type listener struct {
	endpoint *endpoint
	sessions *quicgo.Listener
	ready    chan *conn
	open     context.Context
	cancel   context.CancelCauseFunc
	workers  sync.WaitGroup
	once     sync.Once
}

func listen(_ context.Context, config netmod.Config) (net.Listener, error) {
	security, tuning, err := configure(config)
	if err != nil {
		return nil, err
	}
	udp, err := netmod.Bind(config, func(at netip.AddrPort) (*net.UDPConn, error) {
		return net.ListenUDP("udp", net.UDPAddrFromAddrPort(at))
	})
	if err != nil {
		return nil, err
	}
	l := &listener{endpoint: newEndpoint(udp), ready: make(chan *conn)}
	if l.sessions, err = l.endpoint.transport.Listen(security, tuning); err != nil {
		l.endpoint.release()
		return nil, err
	}
	l.open, l.cancel = context.WithCancelCause(context.Background())
	l.workers.Go(l.run)
	return l, nil
}

func (l *listener) run() {
	for {
		session, err := l.sessions.Accept(l.open)
		if err != nil {
			l.cancel(err)
			return
		}
		// Apart, so that a peer which dies after its handshake delays nobody.
		l.workers.Go(func() {
			if !l.admit(session) {
				_ = session.CloseWithError(codeRefused, "not accepted")
			}
		})
	}
}

func (l *listener) admit(session *quicgo.Conn) bool {
	stream, err := session.AcceptStream(l.open)
	if err != nil {
		return false
	}
	interrupt := context.AfterFunc(l.open, func() { stream.CancelRead(0) })
	if _, err := io.ReadFull(stream, make([]byte, 1)); !interrupt() || err != nil {
		return false
	}
	l.endpoint.users.Add(1)
	select {
	case l.ready <- newConn(l.endpoint, session, stream):
		return true
	case <-l.open.Done():
		l.endpoint.release()
		return false
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case accepted := <-l.ready:
		return accepted, nil
	case <-l.open.Done():
		return nil, context.Cause(l.open)
	}
}

func (l *listener) Addr() net.Addr { return l.sessions.Addr() }

// Close leaves accepted connections open.
func (l *listener) Close() error {
	l.once.Do(func() {
		l.cancel(net.ErrClosed)
		l.sessions.Close()
		l.workers.Wait()
		l.endpoint.release()
	})
	return nil
}
