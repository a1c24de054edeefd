package auth

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"net"
	"sync"
	"time"
)

const (
	minAcceptPause = time.Millisecond
	maxAcceptPause = 100 * time.Millisecond
)

var errEvicted = errors.New("evicted by newer handshakes")

// Server accepts connections and passes on those that prove the key.
type Server struct {
	guard    Guard
	listener net.Listener
	handle   func(net.Conn)
	stop     context.CancelFunc
	running  sync.WaitGroup

	mu      sync.Mutex
	pending list.List // of *attempt, oldest first
}

type attempt struct {
	conn    net.Conn
	evicted bool // guarded by Server.mu
}

// Serve takes over l. It calls handle, on a goroutine of its own, for each
// connection that passes the handshake; handle then owns that connection.
func (g Guard) Serve(l net.Listener, handle func(net.Conn)) *Server {
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{guard: g, listener: l, handle: handle, stop: stop}
	s.running.Go(func() { s.accept(ctx) })
	return s
}

// Close closes the listener, drops unfinished handshakes and waits for every
// handler to return, so the caller must first unblock those, and a handler
// must not call it. It may be called again.
func (s *Server) Close() {
	s.stop()
	s.listener.Close()
	s.running.Wait()
}

func (s *Server) accept(ctx context.Context) {
	pause := minAcceptPause
	for ctx.Err() == nil {
		conn, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			pause = minAcceptPause
			s.evictBeyond(cmp.Or(s.guard.MaxPending, DefaultMaxPending) - 1)
			s.mu.Lock()
			place := s.pending.PushBack(&attempt{conn: conn})
			s.mu.Unlock()
			s.running.Go(func() { s.admit(ctx, place) })
			continue
		}
		if s.guard.AcceptFailed != nil {
			s.guard.AcceptFailed(err)
		}
		// Most likely the process is out of descriptors. Honest handshakes
		// end by themselves; what is still pending after several pauses is
		// only holding descriptors that the next dialer needs.
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
		if pause == maxAcceptPause {
			s.evictBeyond(s.countPending() / 2)
		}
		pause = min(2*pause, maxAcceptPause)
	}
}

func (s *Server) countPending() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pending.Len()
}

// evictBeyond drops the oldest handshakes until only keep are left.
func (s *Server) evictBeyond(keep int) {
	var victims []net.Conn
	s.mu.Lock()
	for s.pending.Len() > max(keep, 0) {
		oldest := s.pending.Remove(s.pending.Front()).(*attempt)
		oldest.evicted = true
		victims = append(victims, oldest.conn)
	}
	s.mu.Unlock()
	for _, conn := range victims {
		conn.Close()
	}
}

// withdraw puts a handshake out of eviction's reach, unless it is too late.
func (s *Server) withdraw(place *list.Element) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending.Remove(place).(*attempt).evicted {
		return errEvicted
	}
	return nil
}

func (s *Server) admit(ctx context.Context, place *list.Element) {
	raw := place.Value.(*attempt).conn
	conn, err := s.guard.bounded(ctx, raw, func() (net.Conn, error) {
		return s.guard.answer(raw, func() error { return s.withdraw(place) })
	})
	if err == nil {
		s.handle(conn)
		return
	}
	err = cmp.Or(s.withdraw(place), err)
	if s.guard.Dropped != nil && ctx.Err() == nil {
		s.guard.Dropped(raw.RemoteAddr(), err)
	}
}
