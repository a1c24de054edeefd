// Package handoff gets a connection from a netmod plugin into its host. Where
// descriptors can be passed, the host receives the socket itself or one end of
// a socket pair. Elsewhere it accepts a loopback connection from the plugin.
// It imports nothing else of Troupe's.
package handoff

import (
	"context"
	"errors"
	"net"
	"sync"
)

// Ticket names one awaited connection. It travels in the host's request.
type Ticket struct {
	ID       uint64 // marks the descriptor
	Loopback string // or, if descriptors can't be passed, where to connect
}

// Receipt travels in the plugin's reply.
type Receipt struct {
	From string // the plugin's end of a loopback connection
}

type arrival struct {
	conn net.Conn
	err  error
}

// Receiver is the host's side. The zero Receiver uses loopback connections.
type Receiver struct {
	channel *net.UnixConn
	done    chan struct{}

	mu      sync.Mutex
	lastID  uint64
	awaited map[uint64]chan arrival
}

// Receive calls ask, which must have the plugin call [Sender.Send] with the
// ticket, and returns the connection.
func (r *Receiver) Receive(ctx context.Context, ask func(Ticket) (Receipt, error)) (net.Conn, error) {
	if r.channel == nil {
		return receiveLoopback(ctx, ask)
	}
	slot := make(chan arrival, 1)
	r.mu.Lock()
	r.lastID++
	id := r.lastID
	r.awaited[id] = slot
	r.mu.Unlock()
	defer r.abandon(id, slot)

	if _, err := ask(Ticket{ID: id}); err != nil {
		return nil, err
	}
	select {
	case got := <-slot:
		return got.conn, got.err
	case <-r.done:
		if len(slot) > 0 {
			got := <-slot
			return got.conn, got.err
		}
		return nil, errors.New("the plugin went away while passing a connection")
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r *Receiver) abandon(id uint64, slot chan arrival) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.awaited, id)
	if len(slot) > 0 {
		(<-slot).discard()
	}
}

func (a arrival) discard() {
	if a.conn != nil {
		a.conn.Close()
	}
}

// Close frees the receiver, but not the connections that it has returned.
func (r *Receiver) Close() {
	if r.channel != nil {
		r.channel.Close()
		<-r.done
	}
}

func receiveLoopback(ctx context.Context, ask func(Ticket) (Receipt, error)) (net.Conn, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	receipt, err := ask(Ticket{Loopback: listener.Addr().String()})
	if err != nil {
		return nil, err
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return nil, errors.Join(ctx.Err(), err)
		}
		// Any local process can connect here, but only the plugin from the port that it holds.
		if conn.RemoteAddr().String() == receipt.From {
			return conn, nil
		}
		conn.Close()
	}
}

// Sender is the plugin's side. The zero Sender serves loopback tickets only.
type Sender struct {
	channel *net.UnixConn
	pumps   pumps
}

// Send takes conn over and gives the host its end. With handOver, that is the
// socket itself if it can be passed.
func (s *Sender) Send(ticket Ticket, conn net.Conn, handOver bool) (receipt Receipt, err error) {
	var near net.Conn
	switch {
	case ticket.Loopback != "":
		if near, err = net.Dial("tcp", ticket.Loopback); err == nil {
			receipt.From = near.LocalAddr().String()
		}
	case handOver:
		defer conn.Close()
		return receipt, s.sendSocket(ticket.ID, conn)
	default:
		near, err = s.sendPair(ticket.ID)
	}
	if err != nil {
		conn.Close()
		return receipt, err
	}
	s.pumps.start(near.(hostConn), conn)
	return receipt, nil
}

// Drain forwards what the host has written so far, then closes every pumped connection.
func (s *Sender) Drain() { s.pumps.drain() }
