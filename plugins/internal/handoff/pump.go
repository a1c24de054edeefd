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
}

type pumps struct {
	mu      sync.Mutex
	running map[*pump]bool
}

func (all *pumps) start(host hostConn, peer net.Conn) {
	if socket, ok := peer.(*net.UnixConn); ok { // unlike TCP's, its buffer doesn't grow by itself
		_ = socket.SetWriteBuffer(socketBuffer)
	}
	p := &pump{host: host, peer: peer, done: make(chan struct{})}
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
	var draining []*pump
	all.mu.Lock()
	for p := range all.running {
		_ = p.host.CloseRead() // what is buffered can still be read
		_ = p.host.SetWriteDeadline(time.Now())
		_ = p.peer.SetReadDeadline(time.Now())
		draining = append(draining, p)
	}
	all.mu.Unlock()
	for _, p := range draining {
		<-p.done
	}
}

func (p *pump) run() {
	var inbound sync.WaitGroup
	inbound.Go(func() {
		if err := forward(p.host, p.peer); err != nil {
			// One side is gone, so the other direction ends too, once it is empty.
			_ = p.host.CloseRead()
			_ = p.peer.SetWriteDeadline(time.Now().Add(linger))
		}
		_ = p.host.CloseWrite()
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
	inbound.Wait()
	p.host.Close()
	p.peer.Close()
}

// copyStream forwards until src ends. io.Copy would give way to the connections'
// own ReadFrom and WriteTo, which fall back to a small buffer.
func copyStream(dst io.Writer, src io.Reader) error {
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
