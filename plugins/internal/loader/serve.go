package loader

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	plugin "github.com/hashicorp/go-plugin"
)

// Server is the plugin's half of a contract.
type Server struct {
	Handlers map[string]Handler
	// Stop delivers what the plugin holds and removes what it made.
	Stop func()
}

// Serve is the rest of a plugin's main function: it ends the process when the
// host ends. The logger given to build writes to the host's log.
func Serve(description Description, build func(*slog.Logger) (Server, error)) {
	config := handshake()
	if os.Getenv(config.MagicCookieKey) != config.MagicCookieValue {
		os.Exit(description.explain(os.Args[1:], os.Stdout, os.Stderr))
	}
	surviveBrokenPipes()
	server, err := build(slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug})))
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	stop := sync.OnceFunc(server.Stop)
	go exitWithHost(stop)

	server.Handlers[methodDescribe] = Handle(func(context.Context, None) (Description, error) { return description, nil })
	server.Handlers[methodPing] = Handle(func(context.Context, None) (None, error) { return None{}, nil })
	server.Handlers[methodStop] = Handle(func(context.Context, None) (None, error) { stop(); return None{}, nil })
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: config,
		Plugins:         plugin.PluginSet{serviceName: &service{handlers: server.Handlers}},
		GRPCServer:      plugin.DefaultGRPCServer,
		Logger:          hclog.New(&hclog.LoggerOptions{Level: hclog.Error, Output: os.Stderr, DisableTime: true}),
	})
	removeSocket()
	os.Exit(1)
}

func exitWithHost(stop func()) {
	_, _ = io.Copy(io.Discard, os.Stdin)
	removeSocket()
	time.AfterFunc(defaultPatience().stop, func() { os.Exit(1) })
	stop()
	removeSocket() // go-plugin may have been making it a moment ago
	os.Exit(0)
}

// removeSocket covers a host that died before it had connected and removed the socket itself.
func removeSocket() {
	if dir := os.Getenv(plugin.EnvUnixSocketDir); dir != "" {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			os.Remove(filepath.Join(dir, entry.Name()))
		}
		os.Remove(dir)
	}
}
