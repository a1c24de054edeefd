package matrix

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/network/rendezvous"
	"github.com/troupe/troupe/internal/sys"
	"github.com/troupe/troupe/internal/tool/launch"
)

// childVariable marks a test binary that is one process of a job.
const childVariable = "MATRIX_CHILD"

// layout is how many ranks each process of a job holds.
type layout struct{ processes, each int }

func (l layout) String() string { return fmt.Sprintf("%dx%d", l.processes, l.each) }

// world is the ranks of a job that this test drives.
type world []*comm.Comm

// open starts a job whose processes all live in this one. They share nothing but its address space.
func open(t *testing.T, l layout, opts ...comm.Option) world {
	t.Helper()
	return openEach(t, l, func(int) []comm.Option { return opts })
}

func openEach(t *testing.T, l layout, optionsOf func(process int) []comm.Option) world {
	t.Helper()
	launcher, err := rendezvous.Supervise(l.processes)
	check(t, err)
	t.Cleanup(launcher.Close)
	started, errs := make([]world, l.processes), make([]error, l.processes)
	var starting sync.WaitGroup
	for process := range l.processes {
		launched := core.NewOption[comm.Option](func(config *core.Config) { config.Launched, config.Environ = true, launcher.Environ(process) })
		opts := append([]comm.Option{launched}, optionsOf(process)...)
		starting.Go(func() { started[process], errs[process] = comm.New(t.Context(), l.each, opts...) })
	}
	starting.Wait()
	w := slices.Concat(started...)
	t.Cleanup(func() { w.close(t) })
	check(t, errors.Join(errs...))
	return w
}

// inRealProcesses runs the calling test again in each process of a job, where body gets that process's ranks.
func inRealProcesses(t *testing.T, l layout, opts []comm.Option, body func(world)) {
	t.Helper()
	if os.Getenv(childVariable) != "" {
		w, err := comm.New(t.Context(), l.each, append(opts, comm.Launched())...)
		check(t, err)
		defer world(w).close(t)
		body(w)
		return
	}
	self, err := os.Executable()
	check(t, err)
	var output bytes.Buffer
	status, err := launch.Run(t.Context(), launch.Spec{
		N: l.processes, Program: self, Stdout: &output, Stderr: &output, Prefix: true, KeepGoing: true,
		Env: append(os.Environ(), childVariable+"=1", "GORACE=atexit_sleep_ms=0"),
		Args: []string{
			"-test.v", "-test.run=^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$",
			fmt.Sprint("-test.short=", testing.Short()),
			fmt.Sprint("-seed=", *seed), fmt.Sprint("-full=", *full), fmt.Sprint("-exhaustive=", *exhaustive), fmt.Sprint("-huge=", *huge),
		},
	})
	if passed := strings.Count(output.String(), "--- PASS: "+t.Name()+" "); err != nil || status != 0 || passed != l.processes {
		t.Fatalf("%d of %d processes passed; status %d, error %v:\n%s", passed, l.processes, status, err, &output)
	}
}

func needSharedMemory(t *testing.T) {
	if !sys.Supported {
		t.Skip("shared memory needs Linux")
	}
}

func (w world) close(t *testing.T) {
	w.drive(t, func(r *rank) { r.ok(r.Close(r.ctx)) })
}

// run calls body for each rank, on a communicator of its own, and checks that it leaves no message behind.
func (w world) run(t *testing.T, body func(*rank)) {
	t.Helper()
	w.drive(t, func(r *rank) {
		own := r.dup()
		defer own.Close(r.ctx)
		body(own)
		r.noStrays()
	})
}

// drive calls body for each rank, on the world's communicator.
func (w world) drive(t *testing.T, body func(*rank)) {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	patience := time.Minute
	if *exhaustive || *huge {
		patience *= 10
	}
	watchdog := time.AfterFunc(patience, func() {
		for _, c := range w {
			t.Errorf("rank %d still waits for %+v", c.Rank(), c.Pending())
		}
		cancel()
	})
	defer watchdog.Stop()
	var running sync.WaitGroup
	for _, c := range w {
		running.Go(func() { body(&rank{Comm: c, t: t, ctx: ctx, cancel: cancel}) })
	}
	running.Wait()
}

// rank is one goroutine's part in a test. Its first failure ends the goroutine, and the other ranks' waits.
type rank struct {
	*comm.Comm
	t      *testing.T
	ctx    context.Context
	cancel context.CancelFunc
	doing  fmt.Stringer // names the step in a failure
}

type step string

func (s step) String() string { return string(s) }

func (r *rank) at(format string, a ...any) { r.doing = step(fmt.Sprintf(format, a...)) }

func (r *rank) fail(format string, a ...any) {
	r.t.Helper()
	where := fmt.Sprintf("rank %d of %d", r.Rank(), r.Size())
	if r.doing != nil {
		where += ", " + r.doing.String()
	}
	r.t.Errorf("%s: %s", where, fmt.Sprintf(format, a...))
	r.cancel()
	runtime.Goexit()
}

func (r *rank) ok(err error) {
	if err != nil {
		r.t.Helper()
		r.fail("%v", err)
	}
}

// refused demands an error of a class that has all the words.
func (r *rank) refused(err, class error, words ...string) {
	r.t.Helper()
	if !errors.Is(err, class) || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(err.Error(), word) }) {
		r.fail("got error %v, want %q with %q", err, class, words)
	}
}

func same[T comparable](r *rank, what string, got, want T) {
	if got != want {
		r.t.Helper()
		r.fail("%s is %+v, want %+v", what, got, want)
	}
}

func sameSlice[T comparable](r *rank, what string, got, want []T) {
	if slices.Equal(got, want) {
		return
	}
	r.t.Helper()
	same(r, "the length of "+what, len(got), len(want))
	for i := range got {
		if got[i] != want[i] {
			r.fail("element %d of %d in %s is %+v, want %+v", i, len(got), what, got[i], want[i])
		}
	}
}

func (r *rank) next() int     { return (r.Rank() + 1) % r.Size() }
func (r *rank) previous() int { return (r.Rank() + r.Size() - 1) % r.Size() }

// fork returns the same rank for another goroutine.
func (r *rank) fork() *rank {
	forked := *r
	return &forked
}

func (r *rank) dup() *rank {
	r.t.Helper()
	forked := r.fork()
	c, err := r.Dup(r.ctx)
	r.ok(err)
	forked.Comm = c
	return forked
}

func (r *rank) barrier() {
	r.t.Helper()
	r.ok(coll.Barrier(r.ctx, r.Comm))
}

// noStrays checks, with every rank, that no message waits on any communicator, a collective's included.
func (r *rank) noStrays() {
	r.t.Helper()
	// The first round follows all that was sent. The second keeps every rank silent until all have looked.
	var rounds [2][]*comm.Request
	for tag := range rounds {
		rounds[tag] = fromEach(r, func(from int) *comm.Request { return comm.Irecv[byte](r.ctx, r.Comm, nil, from, tag) })
	}
	tell := func(tag int) {
		r.ok(comm.WaitAll(fromEach(r, func(to int) *comm.Request { return comm.Isend[byte](r.ctx, r.Comm, nil, to, tag) })...))
		r.ok(comm.WaitAll(rounds[tag]...))
	}
	tell(0)
	same(r, "the number of stray messages", r.read("unexpected_messages"), 0)
	tell(1)
}

// read returns the total of a performance variable.
func (r *rank) read(name string) (total uint64) {
	samples, err := r.Vars().Read(name)
	r.ok(err)
	for _, sample := range samples {
		total += sample.Uint
	}
	return total
}
