package netmod

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/troupe/troupe/plugins/internal/handoff"
	"github.com/troupe/troupe/plugins/internal/loader"
)

// Serve makes this process a plugin that serves n. Call it from main, before
// anything is printed. It never returns, and the process ends with its host.
func Serve(n Netmod) {
	description := loader.Description{
		Kind: loader.Netmod, Name: n.Name, Version: n.Version,
		Settings: loader.ConvertSettings[loader.Setting](n.Settings),
	}
	loader.Serve(description, func(logger *slog.Logger) (loader.Server, error) {
		if _, err := n.Resolve(nil); err != nil {
			return loader.Server{}, err
		}
		links, err := handoff.InheritSender()
		s := &server{netmod: n, logger: logger, links: links, listeners: map[uint64]net.Listener{}}
		return loader.Server{Stop: s.stop, Handlers: map[string]loader.Handler{
			methodListen:   loader.Handle(s.listen),
			methodAccept:   loader.Handle(s.accept),
			methodUnlisten: loader.Handle(s.unlisten),
			methodDial:     loader.Handle(s.dial),
		}}, err
	})
}

const drainLimit = 700 * time.Millisecond // of the second that a plugin has to stop

type server struct {
	netmod Netmod
	logger *slog.Logger
	links  *handoff.Sender

	mu        sync.Mutex
	listeners map[uint64]net.Listener
}

func (s *server) config(given wireConfig) Config {
	return Config{IP: given.IP, Ports: given.Ports, Key: given.Key, Settings: given.Settings, Logger: s.logger}
}

func (s *server) listen(ctx context.Context, request listenRequest) (address, error) {
	listener, err := s.netmod.Listen(ctx, s.config(request.Config))
	if err != nil {
		return address{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := ctx.Err(); err != nil { // the host will never learn of this listener
		listener.Close()
		return address{}, err
	}
	s.listeners[request.Listener] = listener
	return address{listener.Addr().Network(), listener.Addr().String()}, nil
}

func (s *server) accept(_ context.Context, request acceptRequest) (handoff.Receipt, error) {
	s.mu.Lock()
	listener := s.listeners[request.Listener]
	s.mu.Unlock()
	if listener == nil {
		return handoff.Receipt{}, net.ErrClosed
	}
	conn, err := listener.Accept()
	if err != nil {
		return handoff.Receipt{}, err
	}
	return s.links.Send(request.Ticket, conn, s.netmod.HandOver)
}

func (s *server) unlisten(_ context.Context, id uint64) (loader.None, error) {
	s.mu.Lock()
	listener := s.listeners[id]
	delete(s.listeners, id)
	s.mu.Unlock()
	if listener == nil {
		return loader.None{}, nil
	}
	return loader.None{}, listener.Close()
}

func (s *server) dial(ctx context.Context, request dialRequest) (handoff.Receipt, error) {
	conn, err := s.netmod.Dial(ctx, s.config(request.Config), request.Address)
	if err != nil {
		return handoff.Receipt{}, err
	}
	return s.links.Send(request.Ticket, conn, s.netmod.HandOver)
}

func (s *server) stop() {
	// Closing a listener may end its connections, so they are drained first,
	// but a peer that doesn't read must not keep a socket's file from being removed.
	drained := make(chan struct{})
	go func() {
		s.links.Drain()
		close(drained)
	}()
	select {
	case <-drained:
	case <-time.After(drainLimit):
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, listener := range s.listeners {
		listener.Close()
	}
}
