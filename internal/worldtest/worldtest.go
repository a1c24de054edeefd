// Package worldtest starts worlds for tests, on each of the paths that a message
// can take. Only tests import it.
package worldtest

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/network/rendezvous"
	"github.com/troupe/troupe/internal/sys"
)

// patience turns a hang into an error.
const patience = time.Minute

// Long is a number of int64 that no path sends without its receiver.
const Long = 40 << 10

// Path is a way to connect the ranks of a world.
type Path string

// The paths. With Processes each rank boots and connects as a process of its own would.
const (
	Inproc    Path = "inproc"
	Shm       Path = "shm"
	TCP       Path = "tcp"
	Processes Path = "processes"
)

// Body is what a rank does.
type Body = func(ctx context.Context, c *comm.Comm) error

// Each runs a subtest on every path that this system has.
func Each(t *testing.T, test func(t *testing.T, path Path)) {
	for _, path := range []Path{Inproc, Shm, TCP, Processes} {
		if path != Shm || sys.Supported {
			t.Run(string(path), func(t *testing.T) { test(t, path) })
		}
	}
}

// Context returns a context that outlasts the test's cleanup, and ends if the test hangs.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	return ctx
}

// Cancelled returns a context that has ended.
func Cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// launch calls start for each process of a world of n ranks, all at once.
func (p Path) launch(n int, opts []comm.Option, start func(first, ranks int, opts []comm.Option) error) error {
	if p != Processes {
		return start(0, n, append(slices.Clip(opts), comm.WithNetmod(string(p))))
	}
	launcher, err := rendezvous.Supervise(n)
	if err != nil {
		return err
	}
	defer launcher.Close()
	return errors.Join(atOnce(n, func(index int) error {
		environ := core.NewOption[comm.Option](func(config *core.Config) { config.Environ = launcher.Environ(index) })
		return start(index, 1, append(slices.Clip(opts), comm.Launched(), environ))
	})...)
}

func atOnce(n int, work func(index int) error) []error {
	errs := make([]error, n)
	var all sync.WaitGroup
	for index := range n {
		all.Go(func() { errs[index] = work(index) })
	}
	all.Wait()
	return errs
}

// Try is comm.Run on the path.
func (p Path) Try(t testing.TB, n int, body Body, opts ...comm.Option) error {
	ctx := Context(t)
	return p.launch(n, opts, func(_, ranks int, opts []comm.Option) error { return comm.Run(ctx, ranks, body, opts...) })
}

// Run is Try for a world in which no rank may fail.
func (p Path) Run(t testing.TB, n int, body Body, opts ...comm.Option) {
	t.Helper()
	if err := p.Try(t, n, body, opts...); err != nil {
		t.Error(err)
	}
}

// New is comm.New on the path. The test's cleanup closes the ranks.
func (p Path) New(t testing.TB, n int, opts ...comm.Option) []*comm.Comm {
	t.Helper()
	ctx, comms := Context(t), make([]*comm.Comm, n)
	t.Cleanup(func() { Together(t, comms, func(_ context.Context, c *comm.Comm) error { return c.Close(ctx) }) })
	err := p.launch(n, opts, func(first, ranks int, opts []comm.Option) error {
		started, err := comm.New(ctx, ranks, opts...)
		copy(comms[first:], started)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return comms
}

// Errors runs a body on all the communicators at once, and returns what each returned.
func Errors(ctx context.Context, comms []*comm.Comm, body Body) []error {
	return atOnce(len(comms), func(index int) error { return body(ctx, comms[index]) })
}

// Together is Errors for a body that must succeed.
func Together(t testing.TB, comms []*comm.Comm, body Body) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := errors.Join(Errors(ctx, comms, body)...); err != nil {
		t.Error(err)
	}
}

// Kill fails a rank as a crash would.
func Kill(c *comm.Comm) { (*core.Comm)(c).Kill(context.Background(), errors.New("killed by the test")) }

// Is checks that err is a *faults.Error of a class, or nil if class is, and that it has all the words.
func Is(t testing.TB, err, class error, words ...string) {
	t.Helper()
	if _, typed := errors.AsType[*faults.Error](err); !errors.Is(err, class) || err != nil && !typed {
		t.Errorf("got the error %v (%[1]T), want %v", err, class)
		return
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("the error doesn't say %q: %v", word, err)
		}
	}
}

// Second returns the error of a call that has a result too.
func Second[T any](_ T, err error) error { return err }

// Equal checks that two values print alike.
func Equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if got, want := fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want); got != want {
		t.Errorf("%s: got %.500s, want %.500s", what, got, want)
	}
}

// Filled returns n copies of a value.
func Filled(n, value int) []int64 { return slices.Repeat([]int64{int64(value)}, n) }

// All reports whether data holds nothing but the value.
func All(data []int64, value int) bool {
	return !slices.ContainsFunc(data, func(x int64) bool { return x != int64(value) })
}

// Until returns once a condition holds for which there is nothing to wait on.
func Until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(time.Millisecond) {
		if time.Since(began) > patience {
			t.Errorf("still waiting until %s", what)
			return
		}
	}
}

// Heap returns the bytes that live objects take. It is the measure for a leak,
// since Go keeps spare stacks, whose total moves by hundreds of KiB.
func Heap() int { return int(collected().HeapAlloc) }

// Memory returns the bytes that live objects and stacks take.
func Memory() int {
	stats := collected()
	return int(stats.HeapAlloc + stats.StackInuse)
}

func collected() runtime.MemStats {
	runtime.GC()
	runtime.GC() // pools last one collection
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats
}

// GoroutinesStarted returns how many goroutines the process has had so far.
func GoroutinesStarted() int {
	sample := []metrics.Sample{{Name: "/sched/goroutines-created:goroutines"}}
	metrics.Read(sample)
	return int(sample[0].Value.Uint64())
}

// Load picks a count or a length: short under -short, with which the slow race detector runs, and otherwise full.
func Load(full, short int) int {
	if testing.Short() {
		return short
	}
	return full
}

// Scale multiplies the loads of the tests that count what a call costs.
var Scale = flag.Int("scale", 1, "multiply the loads of the tests that count bytes and steps")
