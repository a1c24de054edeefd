package ftb

import (
	"context"
	"log/slog"
	"sync"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins/internal/loader"
)

// What a host asks of a publisher plugin.
const (
	methodOpen    = "Open"
	methodPublish = "Publish"
)

// Serve makes this process a plugin that serves p. Call it from main, before
// anything is printed. It never returns, and the process ends with its host.
func Serve(p Publisher) {
	description := loader.Description{
		Kind: loader.Publisher, Name: p.Name, Version: p.Version, NoTimeout: p.NoTimeout,
		Settings: loader.ConvertSettings[loader.Setting](p.allSettings()),
	}
	loader.Serve(description, func(logger *slog.Logger) (loader.Server, error) {
		_, err := p.Resolve(nil)
		s := &server{publisher: p, logger: logger}
		return loader.Server{Stop: s.stop, Handlers: map[string]loader.Handler{
			methodOpen:    loader.Handle(s.open),
			methodPublish: loader.Handle(s.publish),
		}}, err
	})
}

type server struct {
	publisher Publisher
	logger    *slog.Logger

	mu   sync.Mutex
	sink Sink
}

func (s *server) open(ctx context.Context, settings map[string]string) (loader.None, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sink, err := s.publisher.Open(ctx, Config{Settings: settings, Logger: s.logger})
	if err == nil {
		s.sink = sink
	}
	return loader.None{}, err
}

func (s *server) publish(ctx context.Context, event faults.Event) (loader.None, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sink == nil {
		return loader.None{}, faults.ErrClosed
	}
	return loader.None{}, s.sink.Publish(ctx, event)
}

func (s *server) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sink != nil {
		if err := s.sink.Close(); err != nil {
			s.logger.Warn("closing the publisher", "error", err)
		}
		s.sink = nil
	}
}
