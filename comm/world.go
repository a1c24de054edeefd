// Package comm passes messages between ranks, in the manner of MPI. A rank is
// a goroutine, or a process on this host or another; the program is the same.
//
// [Run], [New] and [Join] start ranks and give each a [Comm]. [Send] and [Recv]
// carry slices, [SendValue] and [RecvValue] any value, and package coll has the
// collectives. Every call is safe from any goroutine, ends with its context or
// when a rank that it needs has ended, and returns a [*faults.Error].
package comm

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/vars"
	"github.com/troupe/troupe/plugins/netmod"
)

// Run starts n ranks in this process and waits for all. A body that returns an
// error or panics fails its own rank alone. Run returns the ranks' errors,
// joined. It ignores any launcher, unless given [Launched].
func Run(ctx context.Context, n int, body func(context.Context, *Comm) error, opts ...Option) error {
	if body == nil {
		err := fmt.Errorf("%w: the body is nil", faults.ErrArgument)
		return &faults.Error{Op: "Run", Rank: faults.None, Peer: faults.None, Tag: faults.None, Err: err}
	}
	comms, err := core.Start(ctx, "Run", n, core.NewConfig(opts))
	if err != nil {
		return err
	}
	return core.Run(ctx, comms, func(ctx context.Context, c *core.Comm) error { return body(ctx, (*Comm)(c)) })
}

// New makes n ranks in this process, for the caller's own goroutines or actors
// to drive and close. ctx bounds the start only.
func New(ctx context.Context, n int, opts ...Option) ([]*Comm, error) {
	started, err := core.Start(ctx, "New", n, core.NewConfig(opts))
	if err != nil {
		return nil, err
	}
	comms := make([]*Comm, n)
	for i, c := range started {
		comms[i] = (*Comm)(c)
	}
	return comms, nil
}

// Join makes this process one rank of the job that launched it. Started alone,
// or by a rank, it is rank 0 of 1. ctx bounds the start only. Close the communicator before
// the process exits, or the other ranks count this one as failed.
func Join(ctx context.Context, opts ...Option) (*Comm, error) {
	config := core.NewConfig(opts)
	config.Launched = true
	comms, err := core.Start(ctx, "Join", 1, config)
	if err != nil {
		return nil, err
	}
	return (*Comm)(comms[0]), nil
}

// Option is an option of [Run], [New] or [Join]. The zero Option changes nothing.
type Option core.Option

// Launched makes every process that a launcher has started add its ranks to one world.
func Launched() Option {
	return core.NewOption[Option](func(config *core.Config) { config.Launched = true })
}

// WithVar sets a control variable. It beats the TROUPE_* environment, which beats the default.
func WithVar(name, value string) Option {
	return core.NewOption[Option](func(config *core.Config) {
		config.Vars = append(config.Vars, vars.Assignment{Name: name, Value: value})
	})
}

// WithNetmod forces one transport for every pair of ranks: "inproc", "shm",
// "tcp", or the name or path of a plugin. With "auto", the default, each pair
// takes the fastest that both ends have.
func WithNetmod(nameOrPath string) Option { return WithVar("netmod", nameOrPath) }

// WithLinkedNetmod makes a netmod of this program known by its name, to
// [WithNetmod] and [Comm.SwapNetmod]. It comes before any other of that name.
func WithLinkedNetmod(linked netmod.Netmod) Option {
	return core.NewOption[Option](func(config *core.Config) { config.Linked = append(config.Linked, linked) })
}

// WithPublisher adds a plugin, by name or path, that publishes the fault events.
func WithPublisher(nameOrPath string) Option {
	return core.NewOption[Option](func(config *core.Config) { config.Publishers = append(config.Publishers, nameOrPath) })
}

// WithLogger gives Troupe and its plugins a log. Without one they are silent, unless the log or slow_call variable is set.
// Records reach its handler through a queue, so a handler that blocks or panics
// delays nothing. The world's end waits up to a second for the queue to empty.
func WithLogger(logger *slog.Logger) Option {
	return core.NewOption[Option](func(config *core.Config) { config.Logger = logger })
}
