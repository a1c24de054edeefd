package loader

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/faults"
)

var errClosed = fmt.Errorf("it is %w", faults.ErrClosed)

// Prepare readies a new process before any caller gets it.
type Prepare func(ctx context.Context, process *Process, settings map[string]string) error

// Supervisor keeps a plugin running. Its actor makes every decision; each run
// of the plugin has a goroutine that does the waiting and reports to the actor.
type Supervisor struct {
	Description Description
	Settings    map[string]string // a value for each declared setting
	Logger      *slog.Logger

	executable Executable
	options    Options
	patience   patience
	prepare    Prepare

	system  *actor.ActorSystem
	pid     *actor.PID
	life    context.Context
	end     context.CancelFunc
	runs    sync.WaitGroup
	stopped chan struct{}
	streak  streak // the actor's own

	mu      sync.Mutex
	current *Process
	failure error         // final
	changed chan struct{} // closed and replaced when either changes
}

// Load finds and starts a plugin, and supervises it until Close. ctx bounds the start only.
func Load(ctx context.Context, kind Kind, nameOrPath string, options Options, prepare Prepare) (*Supervisor, error) {
	return load(ctx, kind, nameOrPath, options, prepare, defaultPatience())
}

func load(ctx context.Context, kind Kind, nameOrPath string, options Options, prepare Prepare, patience patience) (*Supervisor, error) {
	executable, err := find(kind, nameOrPath, options.Path)
	if err != nil {
		return nil, err
	}
	options.SHA256 = maps.Clone(options.SHA256)
	s := &Supervisor{
		Logger:     options.logger().With(string(kind), executable.Name),
		executable: executable, options: options, patience: patience, prepare: prepare,
		system: options.System, stopped: make(chan struct{}), changed: make(chan struct{}),
	}
	if s.current, err = launch(ctx, executable, options, patience); err != nil {
		return nil, err
	}
	s.Description = s.current.description
	if s.Settings, err = Resolve(s.Description.Settings, s.givenSettings()...); err == nil {
		err = s.ready(ctx, s.current)
	}
	if err != nil {
		s.current.release()
		return nil, executable.wrap(err)
	}
	if s.system == nil {
		s.system = actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
			return slog.New(slog.DiscardHandler)
		}))
	}
	s.life, s.end = context.WithCancel(context.Background())
	s.pid = s.system.Root.SpawnPrefix(actor.PropsFromFunc(s.receive), kind.prefix()+executable.Name)
	return s, nil
}

// Executable returns the file that the plugin runs from.
func (s *Supervisor) Executable() Executable { return s.executable }

// givenSettings asks by the declared name, then by the installed one. So a
// second link to one executable is a second plugin, with settings of its own.
func (s *Supervisor) givenSettings() []map[string]string {
	if s.options.Settings == nil {
		return nil
	}
	declared := strings.ToLower(s.Description.Name)
	layers := []map[string]string{s.options.Settings(declared)}
	if e := s.executable; e.Name != declared && strings.HasPrefix(filepath.Base(e.Path), e.Kind.prefix()) {
		layers = append(layers, s.options.Settings(e.Name))
	}
	return layers
}

func (s *Supervisor) ready(ctx context.Context, p *Process) error {
	overdue := fmt.Errorf("%w: not ready in %v", errFroze, s.patience.prepare)
	return p.within(ctx, s.patience.prepare, overdue, func() error { return s.prepare(ctx, p, s.Settings) })
}

// The actor's messages. One may arrive after it has stopped, which is not worth a log line.
type (
	restarted struct{ process *Process }
	ended     struct{ ending }
)

func (restarted) IgnoreDeadLetterLogging() {}
func (ended) IgnoreDeadLetterLogging()     {}

func (s *Supervisor) receive(c actor.Context) {
	self := c.Self()
	switch message := c.Message().(type) {
	case *actor.Started:
		first := s.current
		s.runs.Go(func() { s.system.Root.Send(self, ended{s.serve(first)}) })
	case restarted:
		s.announce(message.process, nil)
		s.Logger.Info("plugin restarted", "pid", message.process.child.ID())
		if s.options.OnRestart != nil {
			go s.options.OnRestart()
		}
	case ended:
		backOff, err := s.streak.add(message.ending)
		if err != nil {
			s.giveUp(s.executable.wrap(err))
			return
		}
		s.Logger.Warn("restarting plugin", "error", message.cause, "after", backOff)
		s.runs.Go(func() { s.system.Root.Send(self, ended{s.restart(self, backOff)}) })
	case *actor.Stopped:
		s.announce(nil, s.executable.wrap(errClosed))
		s.end()
		close(s.stopped)
	}
}

func (s *Supervisor) giveUp(err error) {
	s.announce(nil, err)
	s.Logger.Error("giving up on plugin", "error", err)
	if s.options.OnFailure != nil {
		go s.options.OnFailure(err)
	}
}

func (s *Supervisor) restart(self *actor.PID, backOff time.Duration) ending {
	select {
	case <-time.After(backOff):
	case <-s.life.Done():
	}
	process, err := launch(s.life, s.executable, s.options, s.patience)
	if err != nil {
		return ending{cause: errors.Unwrap(err)}
	}
	if err := s.ready(s.life, process); err != nil {
		process.release()
		return ending{cause: err}
	}
	s.system.Root.Send(self, restarted{process})
	return s.serve(process)
}

func (s *Supervisor) serve(process *Process) ending {
	began := time.Now()
	worked := process.watch(s.life, s.patience)
	if process.child.alive() {
		process.stop(s.patience.stop)
	}
	process.release()
	end := ending{cause: process.child.cause(), uptime: worked.Sub(began)}
	if served := process.firstServed.Load(); served != nil {
		end.service = worked.Sub(*served)
	}
	return end
}

func (s *Supervisor) announce(process *Process, failure error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure == nil {
		s.current, s.failure = process, failure
		close(s.changed)
		s.changed = make(chan struct{})
	}
}

// Do calls work with the running process, waiting for one during a restart, and
// calls it again with the next if the process died under it.
func (s *Supervisor) Do(ctx context.Context, work func(*Process) error) error {
	for {
		s.mu.Lock()
		process, failure, changed := s.current, s.failure, s.changed
		s.mu.Unlock()
		switch {
		case failure != nil:
			return failure
		case ctx.Err() != nil:
			return ctx.Err()
		case process.child.alive():
			if err := work(process); err == nil || process.child.alive() && s.life.Err() == nil {
				return err
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// Close stops the plugin and waits until its process is gone. It may be repeated.
func (s *Supervisor) Close() {
	select {
	case <-s.stopped:
	default:
		s.system.Root.Stop(s.pid)
		<-s.stopped
	}
	s.runs.Wait()
}
