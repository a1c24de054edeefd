package core_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/network"
	"github.com/troupe/troupe/internal/network/rendezvous"
)

func (r trial) expelsALateRank() bool {
	ranks := r.ranks(3)
	return together(ranks[:2], func(c *comm.Comm) error {
		_, err := c.Agree(lasting(r.T, time.Minute), true)
		return err
	})[0] == nil
}

// ownHost is loopback TCP for a process that counts as a host of its own, and whose sockets a test can close as its kernel would.
type ownHost struct {
	network.System
	name string

	mu      sync.Mutex
	sockets []io.Closer
	dead    bool
}

func (h *ownHost) Host() string { return h.name }

func (h *ownHost) keep(socket io.Closer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sockets = append(h.sockets, socket)
	if h.dead {
		socket.Close()
	}
}

func (h *ownHost) die() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.dead = true
	for _, socket := range h.sockets {
		socket.Close()
	}
}

func (h *ownHost) Dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := h.System.Dial(ctx, address)
	if err == nil {
		h.keep(conn)
	}
	return conn, err
}

func (h *ownHost) Listen(ctx context.Context, address string) (net.Listener, error) {
	listener, err := h.System.Listen(ctx, address)
	if err != nil {
		return nil, err
	}
	h.keep(listener)
	return hostListener{listener, h}, nil
}

type hostListener struct {
	net.Listener
	host *ownHost
}

func (l hostListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.host.keep(conn)
	}
	return conn, err
}

// onHosts starts a job with a process on each of n hosts, and closes it with the test.
func (r trial) onHosts(n int, opts ...comm.Option) (hosts []*ownHost, ranks []*comm.Comm) {
	launcher, err := rendezvous.Supervise(n)
	require(r.T, err)
	r.Cleanup(launcher.Close)
	hosts, ranks = make([]*ownHost, n), make([]*comm.Comm, n)
	errs := make([]error, n)
	var joining sync.WaitGroup
	for i := range n {
		hosts[i] = &ownHost{name: fmt.Sprint("host", i)}
		place := core.NewOption[comm.Option](func(config *core.Config) { config.Stack = hosts[i] })
		own := append([]comm.Option{place, withEnviron(launcher.Environ(i)...), comm.WithVar("ip", "127.0.0.1"), r.option()}, opts...)
		joining.Go(func() { ranks[i], errs[i] = comm.Join(r.Context(), own...) })
	}
	joining.Wait()
	require(r.T, errs...)
	r.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
		defer cancel()
		together(ranks, func(c *comm.Comm) error { return c.Close(ctx) }) // a dead host's goodbye never arrives
	})
	return hosts, ranks
}

func (r trial) watchesEveryone() bool {
	const processes = 12
	hosts, _ := r.onHosts(processes)
	hosts[0].mu.Lock()
	defer hosts[0].mu.Unlock()
	return len(hosts[0].sockets) > 2*(processes-1) // a lifeline each way
}

func (r trial) encryptsForAnotherHost() bool {
	_, ranks := r.onHosts(2)
	exchange(r.T, ranks, 1, 0)
	return (*core.Comm)(ranks[0]).Encrypted()
}

func (r trial) confirmsADeathOnAnotherHost() bool {
	hosts, ranks := r.onHosts(2, comm.WithVar("peer_timeout", "1h"))
	hosts[1].die()
	return comesTrue(r.patience(), func() bool { return len(ranks[0].Failed()) == 1 })
}
