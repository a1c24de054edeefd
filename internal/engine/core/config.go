// Package core is the communicator: what comm, coll and actor have in common.
//
// A [World] is a job's presence in one process, with a [Rank] for each of its
// ranks. A [Comm] is one rank's handle on a communicator. All of a rank's state
// is guarded by its mailbox: exported methods take it, and the others expect
// it to be held unless they say otherwise. What a rank writes on every call is
// padded, since the heap may put it beside another rank's.
package core

import (
	"cmp"
	"encoding/hex"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/callback"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/engine/rpc"
	"github.com/troupe/troupe/internal/network"
	"github.com/troupe/troupe/internal/vars"
	"github.com/troupe/troupe/plugins"
	"github.com/troupe/troupe/plugins/netmod"
)

const (
	queuedRecords = 4096        // in the log's queue, and one more for each rank
	logFlushLimit = time.Second // at the world's end
)

// Option changes a Config. It is a struct, so that a public type defined as it lets nobody reach the Config.
type Option struct{ apply func(*Config) }

type anyOption interface{ ~struct{ apply func(*Config) } }

// NewOption makes an option, of any type defined as Option.
func NewOption[O anyOption](apply func(*Config)) O { return O{apply} }

// Config is how a world is to be started.
type Config struct {
	Launched   bool
	Environ    []string // nil for the process's own
	Vars       []vars.Assignment
	Publishers []string
	Linked     []netmod.Netmod
	Logger     *slog.Logger
	Observers  []func(calls.Record)

	// System hosts the ranks, which Spawn starts, given their index in this process. Both or neither are set.
	System *actor.ActorSystem
	Spawn  func(index int) mailbox.Spawner
	// Received takes what other actors send to a rank. The rank's mailbox is held: see p2p.Context.Deposit.
	Received func(world *Comm, ctx actor.Context)
	// Raised takes every event of the world's bus, from the first.
	Raised func(faults.Event)

	// The next three are for a service's group. Release, if set, stands in for the build's, and Features add to its own.
	MethodObservers []rpc.Observer
	Release         string
	Features        []string

	Stack    network.Stack // nil is the system's
	Platform Platform      // nil is System
}

// NewConfig applies options, which may be of any type defined as Option.
func NewConfig[O anyOption](options []O) Config {
	var config Config
	for _, option := range options {
		if apply := Option(option).apply; apply != nil {
			apply(&config)
		}
	}
	if config.Environ == nil {
		config.Environ = os.Environ()
	}
	return config
}

func (config *Config) settings() (vars.Settings, error) {
	settings, err := vars.Load(config.Environ, config.Vars)
	for _, publisher := range config.Publishers {
		if !slices.Contains(settings.Publishers, publisher) {
			settings.Publishers = append(slices.Clip(settings.Publishers), publisher)
		}
	}
	return settings, err
}

// openLog makes the world's loggers. Logging only queues a record, so it is safe under any lock.
func (w *World) openLog() {
	var level slog.Level
	isOff := level.UnmarshalText([]byte(w.settings.LogLevel)) != nil
	// A pipe that nobody reads would block a write to standard error too.
	toStderr := func(level slog.Level) *callback.Log {
		return callback.NewLog(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}), queuedRecords)
	}
	switch {
	case w.config.Logger != nil:
		w.logs = []*callback.Log{callback.NewLog(w.config.Logger.Handler(), queuedRecords)}
	case isOff:
		w.logs = []*callback.Log{toStderr(slog.LevelWarn)}
		w.logger = slog.New(slog.DiscardHandler)
	case level > slog.LevelWarn:
		w.logs = []*callback.Log{toStderr(level), toStderr(slog.LevelWarn)}
	default:
		w.logs = []*callback.Log{toStderr(level)}
	}
	w.logger, w.askedFor = cmp.Or(w.logger, w.logs[0].Logger()), w.logs[len(w.logs)-1].Logger()
}

func (w *World) pluginOptions(kind string) plugins.Options {
	sums := map[string]string{}
	for name, sum := range w.settings.PluginSHA256 {
		sums[name] = hex.EncodeToString(sum[:])
	}
	return plugins.Options{
		Path: w.settings.PluginPath, SHA256: sums, System: w.system, Logger: w.logger,
		Settings:  func(plugin string) map[string]string { return w.settings.Plugin(kind, plugin) },
		OnRestart: func() { w.pluginRestarts.Add(1) },
	}
}
