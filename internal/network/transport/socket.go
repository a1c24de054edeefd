package transport

import (
	"net"
	"sync"
	"sync/atomic"

	"github.com/troupe/troupe/internal/network/auth"
	"github.com/troupe/troupe/internal/sys"
)

// socket is a byte stream whose calls never block. sys.Socket documents them.
type socket interface {
	Read(to []byte) (int, error)
	Write(buffers [][]byte) (int, error)
	Sleep(forRoom bool)
	Wake()
	Widen()
	Close()
}

// connection is a socket that is, or will be, a stream's.
type connection struct {
	socket
	pumped  bool
	relayed bool
	owner   atomic.Pointer[stream]
}

// newConnection takes conn over. It polls the descriptor itself where it can, and otherwise pumps.
func (n *Node) newConnection(conn net.Conn, via *loadedNetmod) (*connection, error) {
	session, encrypted := conn.(*auth.Conn)
	if encrypted {
		conn = session.NetConn()
	}
	_, isUnix := conn.(*net.UnixConn)
	c := &connection{pumped: !sys.Supported || !via.netmod.HandOver, relayed: isUnix && via.plugin != nil}
	ready := func() {
		if s := c.owner.Load(); s != nil {
			s.peer.endpoint.signal(s)
		}
	}
	var err error
	if c.pumped {
		c.socket = newPumpedSocket(conn, ready, &n.tasks)
	} else if c.socket, err = n.newPolledSocket(conn, ready); err != nil {
		return nil, err
	}
	if encrypted {
		c.socket = newTLSSocket(c.socket, session, ready)
	}
	return c, nil
}

func (n *Node) newPolledSocket(conn net.Conn, ready func()) (*sys.Socket, error) {
	poller, err := n.startPoller()
	if err != nil {
		conn.Close()
		return nil, err
	}
	return poller.Take(conn, ready)
}

func (n *Node) startPoller() (_ *sys.Poller, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.poller == nil {
		n.poller, err = sys.NewPoller()
	}
	return n.poller, err
}

func (c *connection) attach(e *Endpoint, s *stream) {
	c.owner.Store(s)
	c.count(e, 1)
}

func (c *connection) count(e *Endpoint, change int) {
	if c.pumped {
		e.pumped += change
	}
	if c.relayed {
		e.relayed += change
	}
}

// Close closes the socket.
func (c *connection) Close() {
	if s := c.owner.Swap(nil); s != nil {
		c.count(s.peer.endpoint, -1)
	}
	c.socket.Close()
}

// A pump's read buffer starts small, since most links carry little, and doubles each time a read fills it.
const firstPumpBytes, pumpBytes = 4 << 10, 128 << 10

// pumpedSocket is the portable socket: two goroutines make the blocking calls
// of any net.Conn. They use buffers of their own, never a user's.
type pumpedSocket struct {
	conn  net.Conn
	ready func()
	tasks *sync.WaitGroup

	mu                    sync.Mutex
	drained, filled       sync.Cond
	in, out               []byte
	readErr, writeErr     error
	wantsInput, wantsRoom bool
	closed                bool
}

func newPumpedSocket(conn net.Conn, ready func(), tasks *sync.WaitGroup) *pumpedSocket {
	s := &pumpedSocket{conn: conn, ready: ready, tasks: tasks}
	s.drained.L, s.filled.L = &s.mu, &s.mu
	tasks.Go(s.pumpIn)
	tasks.Go(s.pumpOut)
	return s
}

func (s *pumpedSocket) pumpIn() {
	buffer := make([]byte, firstPumpBytes)
	for going := true; going; {
		n, err := s.conn.Read(buffer)
		s.mu.Lock()
		s.in, s.readErr = buffer[:n], err
		s.wakeLocked()
		for len(s.in) > 0 && !s.closed {
			s.drained.Wait()
		}
		going = err == nil && !s.closed
		s.mu.Unlock()
		if n == len(buffer) && n < pumpBytes {
			buffer = make([]byte, 2*n)
		}
	}
}

func (s *pumpedSocket) pumpOut() {
	var writing []byte
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.writeErr == nil && !s.closed {
		if len(s.out) == 0 {
			s.filled.Wait()
			continue
		}
		writing, s.out = s.out, writing[:0]
		s.wakeLocked()
		s.mu.Unlock()
		_, err := s.conn.Write(writing)
		s.mu.Lock()
		s.writeErr = err
	}
}

func (s *pumpedSocket) wakeLocked() {
	if s.wantsInput && (len(s.in) > 0 || s.readErr != nil) || s.wantsRoom && len(s.out) < pumpBytes {
		s.wantsInput, s.wantsRoom = false, false
		s.ready()
	}
}

func (s *pumpedSocket) Read(to []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.in) == 0 {
		return 0, s.readErr
	}
	n := copy(to, s.in)
	if s.in = s.in[n:]; len(s.in) == 0 {
		s.drained.Signal()
	}
	return n, nil
}

func (s *pumpedSocket) Write(buffers [][]byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writeErr != nil {
		return 0, s.writeErr
	}
	before := len(s.out)
	for _, buffer := range buffers {
		s.out = append(s.out, buffer[:min(len(buffer), pumpBytes-len(s.out))]...)
	}
	s.filled.Signal()
	return len(s.out) - before, nil
}

func (s *pumpedSocket) Sleep(forRoom bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wantsInput, s.wantsRoom = true, forRoom
	s.wakeLocked()
}

func (*pumpedSocket) Wake() {}

func (s *pumpedSocket) Widen() { sys.Widen(s.conn) }

func (s *pumpedSocket) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.drained.Signal()
	s.filled.Signal()
	s.tasks.Go(func() { s.conn.Close() }) // a netmod's Close may block
}
