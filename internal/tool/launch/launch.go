// Package launch starts the processes of a job on this machine and sees them
// out.
package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/rendezvous"
	"github.com/troupe/troupe/internal/vars"
	"github.com/troupe/troupe/plugins/netmod"
)

// DefaultGrace applies where a Spec sets none.
const DefaultGrace = 3 * time.Second

// Spec describes a job.
type Spec struct {
	N       int
	Program string // looked up in PATH unless it has a separator
	Args    []string
	Env     []string // the ranks' whole environment; nil is this process's
	Scratch string   // if set, a directory that is removed if this process is killed; not on Windows

	// Stdin goes to rank 0. Unless it is an *os.File, a goroutine reads it, and
	// outlives Run if a Read blocks.
	Stdin io.Reader
	// Stdout and Stderr get whole lines and progress bars, one Write at a time. Stderr also
	// names the first rank to fail, or with KeepGoing each that fails by itself. Nil discards.
	Stdout, Stderr io.Writer

	KeepGoing bool // a failed rank doesn't end the others, and doesn't count once they have shrunk past it
	Prefix    bool // each line starts with its rank
	Bind      bool // each rank gets its own share of the cores; Linux only

	// Grace is how long ranks have between being asked to end and being killed.
	Grace time.Duration
	// Signals are passed to every rank's process group. SIGINT and SIGTERM start
	// the grace period, and a second SIGINT ends it. SIGTSTP stops the ranks and
	// then this process, as Ctrl-Z would if they shared a group.
	Signals <-chan os.Signal
}

// job is the state of one Run. Only Run's goroutine changes it.
type job struct {
	Spec
	launcher       *rendezvous.Rendezvous
	keeper         *keeper
	stdout, stderr *sink

	running  map[int]*os.Process
	endings  chan ending
	broken   chan error // the first output error
	cleaning sync.WaitGroup

	blame    blame
	recovery recovery
	err      error
	stopped  bool             // by a signal
	deadline <-chan time.Time // set once the ranks have been asked to end
}

type ending struct {
	rank, status int
	how          string
	affected     int64           // see rendezvous.LastAffected
	relayed      <-chan struct{} // closed once its output has been passed on
}

// Run starts the ranks and waits until they, and what they started, are gone.
// The status is that of the first rank to fail, or 128 plus the signal that
// ended it. An error means that the launcher itself failed or that ctx ended,
// and comes with a status other than 0.
func Run(ctx context.Context, spec Spec) (status int, err error) {
	if spec.N < 1 || spec.N > rendezvous.MaxSize {
		return 1, fmt.Errorf("%w: the number of ranks is %d, but must be from 1 to %d", faults.ErrArgument, spec.N, rendezvous.MaxSize)
	}
	if spec.Env == nil {
		spec.Env = os.Environ()
	}
	j := &job{Spec: spec, running: map[int]*os.Process{}, endings: make(chan ending, spec.N), broken: make(chan error, 1)}
	j.stdout, j.stderr = newSinks(spec.Stdout, spec.Stderr, j.broken)
	settings, _ := vars.Load(spec.Env, nil) // the ranks report a bad one
	if j.launcher, err = rendezvous.SuperviseWithin(spec.N, netmod.Ports(settings.Ports)); err != nil {
		return 1, err
	}
	defer j.launcher.Close()
	j.keeper = newKeeper(spec.N, spec.Scratch)
	defer j.keeper.close()

	// Linux kills the ranks when the thread that started them ends, not the
	// process, and Go may end a thread that it has handed to another goroutine.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if j.err = j.startAll(ctx); j.err != nil {
		j.end(syscall.SIGTERM)
	}
	j.supervise(ctx)
	j.awaitOutput(ctx)
	select {
	case err := <-j.broken:
		j.err = cmp.Or(j.err, err)
	default:
	}
	if j.err != nil {
		return cmp.Or(j.blame.status(), 1), j.err
	}
	return j.finalStatus(), nil
}

func (j *job) startAll(ctx context.Context) error {
	for rank := range j.N {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := j.start(rank); err != nil {
			return fmt.Errorf("starting rank %d: %w", rank, explain(j.Program, err))
		}
	}
	return nil
}

// explain makes a program that can't be run a bad argument, and adds what the system's error leaves out.
func explain(program string, err error) error {
	file, statErr := os.Stat(program)
	hint := ""
	switch {
	case !errors.Is(err, exec.ErrNotFound) && !errors.Is(err, os.ErrNotExist) && !errors.Is(err, os.ErrPermission):
		return err
	case statErr != nil:
	case file.IsDir():
		hint = "; it is a directory"
	case errors.Is(err, exec.ErrNotFound):
		hint = "; for the one in this directory, write ./" + program
	case errors.Is(err, os.ErrNotExist):
		hint = "; the file is there, so its interpreter is missing, or its #! line ends in CRLF"
	}
	return fmt.Errorf("%w: %w%s", faults.ErrArgument, err, hint)
}

func (j *job) start(rank int) (err error) {
	cmd := exec.Command(j.Program, j.Args...)
	cmd.Env = rendezvous.MarkOuterLaunchers(slices.Concat(j.Env, j.launcher.Environ(rank)))
	pipes, err := j.connect(cmd, rank)
	defer pipes.closeTheirs()
	if err == nil {
		cmd.SysProcAttr = processAttributes(cmd.Stdin)
		if j.Bind {
			err = startBound(cmd, rank, j.N)
		} else {
			err = cmd.Start()
		}
	}
	if err != nil {
		pipes.closeOurs()
		return err
	}
	j.keeper.add(rank, cmd.Process)
	j.running[rank] = cmd.Process
	pipes.relay()
	j.cleaning.Go(func() { j.seeOut(rank, cmd, pipes) })
	return nil
}

// seeOut waits for a rank, reports it at once, and then clears up after it.
func (j *job) seeOut(rank int, cmd *exec.Cmd, pipes *pipes) {
	relayed := make(chan struct{})
	defer close(relayed)
	pid := cmd.Process.Pid
	status, how := describeExit(cmd.Wait())
	j.endings <- ending{rank, status, how, j.launcher.LastAffected(rank), relayed}
	j.keeper.sweep(rank, pid)
	pipes.finish()
}

func describeExit(waitErr error) (status int, how string) {
	if waitErr == nil {
		return 0, "exited with status 0"
	}
	exit, ok := errors.AsType[*exec.ExitError](waitErr)
	if !ok {
		return 1, fmt.Sprintf("was lost (%v)", waitErr)
	}
	if state, ok := exit.Sys().(syscall.WaitStatus); ok && state.Signaled() {
		return 128 + int(state.Signal()), fmt.Sprintf("was ended by signal %d (%v)", int(state.Signal()), state.Signal())
	}
	return exit.ExitCode(), fmt.Sprintf("exited with status %d", exit.ExitCode())
}

// EndingSignals lists those of [Signals] that end a job.
func EndingSignals() []os.Signal {
	return slices.DeleteFunc(Signals(), func(sig os.Signal) bool { return !ends(sig) })
}

func ends(sig os.Signal) bool { return sig == os.Interrupt || sig == syscall.SIGTERM }

// awaitOutput waits for the ranks' last output to be taken, but no longer than Grace once the job is asked to end.
func (j *job) awaitOutput(ctx context.Context) {
	cleaned := make(chan struct{})
	go func() {
		j.cleaning.Wait()
		close(cleaned)
	}()
	for signals := j.Signals; !j.stopped && ctx.Err() == nil; {
		select {
		case <-cleaned:
			return
		case <-ctx.Done():
		case sig, open := <-signals:
			if j.stopped = ends(sig); !open {
				signals = nil
			}
		}
	}
	select {
	case <-cleaned:
	case <-time.After(max(cmp.Or(j.Grace, DefaultGrace), time.Second)): // sweeping takes part of it
		j.err = cmp.Or(j.err, ctx.Err(), errors.New("the ranks' last output was dropped, since nothing read it"))
	}
}

// supervise never writes output, so a blocked reader of it can't delay a signal.
func (j *job) supervise(ctx context.Context) {
	cancelled, signals, interrupted := ctx.Done(), j.Signals, false
	for len(j.running) > 0 {
		select {
		case e := <-j.endings:
			delete(j.running, e.rank)
			j.launcher.Exited(e.rank, e.how, e.status != 0)
			j.judge(e)
			j.recovery.note(e)
		case e := <-j.launcher.Expulsions():
			j.giveNotice(e)
		case <-j.recovery.due:
			j.killExpelled()
		case <-j.blame.patience:
			j.losePatience()
		case sig, open := <-signals:
			switch {
			case !open:
				signals = nil
			case sig == os.Interrupt && interrupted:
				j.signalAll(os.Kill)
			case ends(sig) && j.deadline == nil:
				j.end(sig)
			default:
				j.signalAll(sig)
				followStop(sig)
			}
			interrupted = interrupted || sig == os.Interrupt
			j.stopped = j.stopped || ends(sig)
		case <-cancelled:
			cancelled, j.err = nil, cmp.Or(j.err, ctx.Err())
			j.end(syscall.SIGTERM)
		case err := <-j.broken:
			j.err = cmp.Or(j.err, err)
			j.end(syscall.SIGTERM)
		case <-j.deadline:
			j.signalAll(os.Kill)
		}
	}
}

// end asks the ranks to end, once, and starts the grace period.
func (j *job) end(sig os.Signal) {
	if j.deadline == nil {
		j.deadline = time.After(cmp.Or(j.Grace, DefaultGrace))
		j.signalAll(sig)
	}
}

func (j *job) signalAll(sig os.Signal) {
	for _, process := range j.running {
		signalRank(process, sig)
	}
}
