//go:build unix

package loader

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	plugin "github.com/hashicorp/go-plugin"
	"go.uber.org/goleak"

	"github.com/troupe/troupe/plugins/internal/plugintest"
)

func TestMain(m *testing.M) {
	switch role := plugintest.Role(); {
	case role == "":
		goleak.VerifyTestMain(m)
	case role == "troupe-host":
		s := must(Load(context.Background(), Netmod, os.Args[1], Options{}, noPreparation))
		fmt.Println(pidOf(s))
		time.Sleep(time.Hour)
	case strings.HasSuffix(role, "future"):
		config := handshake()
		config.ProtocolVersion++
		plugin.Serve(&plugin.ServeConfig{HandshakeConfig: config, Plugins: plugin.PluginSet{serviceName: &service{}}})
	case strings.HasPrefix(role, Publisher.prefix()):
		serveFake(Publisher)
	default:
		serveFake(Netmod)
	}
}

func serveFake(kind Kind) {
	description := Description{Kind: kind, Name: "fake", Version: "7", Settings: []Setting{{Name: "max_size", Default: "1"}}}
	Serve(description, func(logger *slog.Logger) (Server, error) {
		return Server{Stop: func() {}, Handlers: map[string]Handler{
			"PID":     Handle(func(context.Context, None) (int, error) { return os.Getpid(), nil }),
			"Environ": Handle(func(context.Context, None) ([]string, error) { return os.Environ(), nil }),
			"Panic":   Handle(func(context.Context, None) (None, error) { panic("boom") }),
			"Log": Handle(func(context.Context, None) (None, error) {
				logger.Warn("careful", "count", 12345678)
				return None{}, nil
			}),
		}}, nil
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func noPreparation(context.Context, *Process, map[string]string) error { return nil }

func call[Result any](s *Supervisor, method string) (result Result, err error) {
	err = s.Do(context.Background(), func(p *Process) (err error) {
		result, err = Call[Result](context.Background(), p, method, None{})
		return err
	})
	return result, err
}

func pidOf(s *Supervisor) int { return must(call[int](s, "PID")) }

func loadFake(t *testing.T, options Options) *Supervisor {
	t.Helper()
	s := must(Load(t.Context(), Netmod, plugintest.Install(t, "troupe-netmod-fake"), options, noPreparation))
	t.Cleanup(s.Close)
	return s
}

func wantError(t *testing.T, err, class error, words ...string) {
	t.Helper()
	if !errors.Is(err, class) {
		t.Fatalf("got %v, want %v", err, class)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q doesn't say %q", err, word)
		}
	}
}
