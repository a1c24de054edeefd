package netmod

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/plugins/internal/handoff"
	"github.com/troupe/troupe/plugins/internal/loader"
)

// listener stands in the host for a listener in each successive process of a plugin.
type listener struct {
	plugin *Plugin
	id     uint64
	config wireConfig
	open   context.Context
	cancel context.CancelFunc

	address atomic.Pointer[address]

	mu      sync.Mutex
	process *loader.Process // the one that is listening for it
}

// attach has a process listen, unless it already does.
func (l *listener) attach(ctx context.Context, process *loader.Process) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.process == process || l.open.Err() != nil {
		return nil
	}
	current, err := loader.Call[address](ctx, process, methodListen, listenRequest{l.id, l.config})
	if err == nil {
		l.process = process
		l.address.Store(&current)
	}
	return err
}

func (l *listener) Addr() net.Addr { return *l.address.Load() }

func (l *listener) Accept() (conn net.Conn, err error) {
	err = l.plugin.supervisor.Do(l.open, func(process *loader.Process) (err error) {
		conn, err = receive(l.open, process, methodAccept, func(ticket handoff.Ticket) acceptRequest {
			return acceptRequest{l.id, ticket}
		})
		return err
	})
	if err != nil && l.open.Err() != nil {
		return nil, net.ErrClosed
	}
	return conn, err
}

func (l *listener) Close() error {
	l.cancel()
	l.plugin.mu.Lock()
	delete(l.plugin.listeners, l.id)
	l.plugin.mu.Unlock()

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.process != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		// If the process is dead or frozen, its listener goes with it.
		_, _ = loader.Call[loader.None](ctx, l.process, methodUnlisten, l.id)
		l.process = nil
	}
	return nil
}
