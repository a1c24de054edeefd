package loader

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	plugin "github.com/hashicorp/go-plugin"
	"github.com/hashicorp/go-plugin/runner"
	"google.golang.org/grpc"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins/internal/handoff"
)

// The ways in which a process ends.
var (
	errCrashed = fmt.Errorf("%w: it crashed", ErrFailed)
	errKilled  = fmt.Errorf("%w: it was killed by SIGKILL", ErrFailed)
	errFroze   = fmt.Errorf("%w: it froze", ErrFailed)
)

// patience is how long the host waits for a plugin.
type patience struct {
	start   time.Duration // for the handshake
	prepare time.Duration // for listening or opening, after a restart
	ping    time.Duration // between pings
	answer  time.Duration // for the answer to one
	stop    time.Duration // for a clean stop
}

func defaultPatience() patience {
	return patience{
		start: 5 * time.Second, prepare: 10 * time.Second,
		ping: 500 * time.Millisecond, answer: 3 * time.Second, stop: time.Second,
	}
}

// Process is one run of a plugin.
type Process struct {
	// Links receives the connections that a netmod makes.
	Links *handoff.Receiver

	child       *child
	client      *plugin.Client
	conn        *grpc.ClientConn
	socketDir   string
	description Description
	firstServed atomic.Pointer[time.Time]
}

// Served notes that the process did useful work, which tells a crash from a crash loop.
func (p *Process) Served() {
	now := time.Now()
	p.firstServed.CompareAndSwap(nil, &now)
}

// Crashed reports whether the process has ended through a fault of its own.
func (p *Process) Crashed() bool {
	return !p.child.alive() && !errors.Is(p.child.cause(), errKilled)
}

func launch(ctx context.Context, executable Executable, options Options, patience patience) (_ *Process, err error) {
	defer func() {
		if err != nil {
			err = executable.wrap(err)
		}
	}()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	path, err := executable.runnable()
	if err != nil {
		return nil, err
	}
	if err := checkPin(options.SHA256, executable.Kind, executable.Name, path); err != nil {
		return nil, err
	}
	p := &Process{child: &child{
		cmd:     exec.Command(path),
		output:  output{logger: options.logger().With(string(executable.Kind), executable.Name)},
		started: make(chan struct{}), exited: make(chan struct{}), greeted: make(chan struct{}),
	}}
	if p.Links, p.child.cmd.ExtraFiles, err = handoff.NewReceiver(); err != nil {
		return nil, err
	}
	silent := fmt.Errorf("%w or is not a plugin: no handshake in %v", errFroze, patience.start)
	err = p.within(ctx, patience.start, silent, p.connect)
	switch {
	case err != nil:
	case p.description.Kind != executable.Kind:
		err = fmt.Errorf("%w: wrong kind: it is a %s, not a %s", faults.ErrArgument, p.description.Kind, executable.Kind)
	case normalize(p.description.Name) != normalize(executable.Name):
		err = checkPin(options.SHA256, executable.Kind, p.description.Name, path)
	}
	if err != nil {
		p.release()
		return nil, err
	}
	return p, nil
}

func (p *Process) connect() error {
	p.client = plugin.NewClient(&plugin.ClientConfig{
		HandshakeConfig:  handshake(),
		Plugins:          plugin.PluginSet{serviceName: &service{}},
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		AutoMTLS:         runtime.GOOS == "windows", // where the socket is a TCP port, open to every user
		SkipHostEnv:      true,
		Logger:           hclog.NewNullLogger(),
		SyncStdout:       &lineWriter{emit: p.child.output.line},
		SyncStderr:       &lineWriter{emit: p.child.output.line},
		UnixSocketConfig: &plugin.UnixSocketConfig{TempDir: socketParent()},
		RunnerFunc: func(_ hclog.Logger, template *exec.Cmd, socketDir string) (runner.Runner, error) {
			p.socketDir = socketDir
			p.child.cmd.Env = append(environment(), template.Env...)
			return p.child, nil
		},
	})
	// The one connection outlives the socket's name, so no kill can leave a file behind later.
	defer func() { os.RemoveAll(p.socketDir) }()
	if _, err := p.client.Start(); err != nil {
		return err
	}
	protocol, err := p.client.Client()
	if err != nil {
		return p.broken(err)
	}
	p.conn = protocol.(*plugin.GRPCClient).Conn
	p.description, err = Call[Description](context.Background(), p, methodDescribe, None{})
	return err
}

// within runs work, and kills the process if ctx ends first or the limit passes.
// The limit is counted in ticks, so that time during which the host itself was
// stopped or starved is not held against the plugin.
func (p *Process) within(ctx context.Context, limit time.Duration, overdue error, work func() error) error {
	const ticks = 10
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = work()
	}()
	ticker := time.NewTicker(limit / ticks)
	defer ticker.Stop()
	reason := overdue
	for waited := 0; waited < ticks; waited++ {
		select {
		case <-done:
			return err
		case <-ctx.Done():
			reason, waited = ctx.Err(), ticks
		case <-ticker.C:
		}
	}
	select {
	case <-p.child.started:
		p.child.kill(reason)
		<-done
	case <-done:
	}
	return reason
}

// watch pings the process until it ends or ctx does. It returns when the process was last known to work.
func (p *Process) watch(ctx context.Context, patience patience) time.Time {
	ticker := time.NewTicker(patience.ping)
	defer ticker.Stop()
	frozen := fmt.Errorf("%w: no answer in %v", errFroze, patience.answer)
	for answered := time.Now(); ; {
		select {
		case <-ctx.Done():
			return answered
		case <-p.child.exited:
			if errors.Is(p.child.cause(), errFroze) {
				return answered
			}
			return time.Now()
		case <-ticker.C:
		}
		// The call ends with ctx, which must not kill the process before it can stop cleanly.
		if p.within(context.Background(), patience.answer, frozen, func() error {
			_, err := Call[None](ctx, p, methodPing, None{})
			return err
		}) == nil {
			answered = time.Now()
		}
	}
}

// stop lets the plugin deliver what it holds, for a bounded time.
func (p *Process) stop(limit time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	if _, err := Call[None](ctx, p, methodStop, None{}); err != nil {
		p.child.output.logger.Warn("plugin did not stop cleanly", "error", err)
	}
}

// release kills the process and frees all that the host held for it.
func (p *Process) release() {
	if p.child.cmd.Process != nil {
		p.child.kill(errClosed)
		<-p.child.exited
		p.client.Kill() // only now, since it would wait long for a frozen plugin
	}
	for _, file := range p.child.cmd.ExtraFiles {
		file.Close()
	}
	p.Links.Close()
}
