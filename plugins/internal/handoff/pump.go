package handoff

import (
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

const (
	socketBuffer = 2 << 20
	copyBuffer   = 256 << 10
	// linger bounds the forwarding of what a host wrote before it closed, if the peer doesn't read.
	linger = 10 * time.Second
)

// hostConn is the plugin's end of its channel to the host.
type hostConn interface {
	net.Conn
	CloseRead() error
	CloseWrite() error
}

// pump copies both ways between the host and a netmod's connection to a peer.
type pump struct {
	host hostConn
	peer net.Conn
	done chan struct{}

	// stopDelivering lets the pump end without waiting for more from the peer.
	stopDelivering func()
	delivered      chan struct{}
}

type pumps struct {
	relay relay

	mu      sync.Mutex
	running map[*pump]bool
}

func (all *pumps) start(host hostConn, peer net.Conn) {
	if socket, ok := peer.(*net.UnixConn); ok { // unlike TCP's, its buffer doesn't grow by itself
		_ = socket.SetWriteBuffer(socketBuffer)
	}
	if all.relay.take(host, peer) {
		return
	}
	p := &pump{host: host, peer: peer, done: make(chan struct{}), delivered: make(chan struct{})}
	p.stopDelivering = sync.OnceFunc(func() { close(p.delivered) })
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.running == nil {
		all.running = map[*pump]bool{}
	}
	all.running[p] = true
	go func() {
		p.run()
		all.mu.Lock()
		defer all.mu.Unlock()
		delete(all.running, p)
		close(p.done)
	}()
}

func (all *pumps) drain() {
	draining := all.relay.drain()
	all.mu.Lock()
	for p := range all.running {
		_ = p.host.CloseRead() // what is buffered can still be read
		_ = p.host.SetWriteDeadline(time.Now())
		p.stopDelivering()
		draining = append(draining, p.done)
	}
	all.mu.Unlock()
	for _, done := range draining {
		<-done
	}
}

func (p *pump) run() {
	var workers sync.WaitGroup
	workers.Go(func() {
		err := forward(p.host, p.peer)
		_ = p.host.CloseWrite()
		p.stopDelivering()
		if err != nil {
			// One side is gone, so the other direction ends too, once it is empty.
			// Reading goes on, or two ends that close while full would block each other.
			_ = p.host.CloseRead()
			_ = p.peer.SetWriteDeadline(time.Now().Add(linger))
			_, _ = io.Copy(io.Discard, p.peer)
		}
	})
	err := forward(p.peer, p.host)
	_ = p.host.CloseRead() // a host that writes on must get an error, not block
	if half, ok := p.peer.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	} else if err == nil {
		p.peer.Close()
	}
	if err != nil {
		_ = p.peer.SetReadDeadline(time.Now().Add(linger))
	}
	<-p.delivered
	p.host.Close()
	p.peer.Close()
	workers.Wait()
}

// forward copies until src ends. io.Copy would give way to the connections'
// own ReadFrom and WriteTo, which fall back to a small buffer.
func forward(dst io.Writer, src io.Reader) error {
	buffer := make([]byte, copyBuffer)
	for {
		n, err := src.Read(buffer)
		if n > 0 {
			if _, err := dst.Write(buffer[:n]); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
