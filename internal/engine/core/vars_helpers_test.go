package core_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/core"
)

func require(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantClass(t *testing.T, err, class error, text string) {
	t.Helper()
	if _, ours := errors.AsType[*faults.Error](err); !ours || !errors.Is(err, class) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q with %q", err, class, text)
	}
}

func withEnviron(environ ...string) comm.Option {
	return core.NewOption[comm.Option](func(config *core.Config) { config.Environ = append([]string{}, environ...) })
}

// tryRanks starts ranks that end with the test.
func tryRanks(ctx context.Context, t *testing.T, n int, opts ...comm.Option) ([]*comm.Comm, error) {
	ranks, err := comm.New(ctx, n, append([]comm.Option{withEnviron()}, opts...)...)
	t.Cleanup(func() { closeRanks(t, ranks) })
	return ranks, err
}

func newRanks(t *testing.T, n int, opts ...comm.Option) []*comm.Comm {
	t.Helper()
	ranks, err := tryRanks(t.Context(), t, n, opts...)
	require(t, err)
	return ranks
}

func closeRanks(t *testing.T, ranks []*comm.Comm) {
	require(t, together(ranks, func(c *comm.Comm) error { return c.Close(t.Context()) })...)
}

// together returns the error of each rank.
func together(ranks []*comm.Comm, do func(*comm.Comm) error) []error {
	errs := make([]error, len(ranks))
	var group sync.WaitGroup
	for i, c := range ranks {
		group.Go(func() { errs[i] = do(c) })
	}
	group.Wait()
	return errs
}

// deriveAll returns each rank's new communicator, which ends with the test.
func deriveAll(t *testing.T, ranks []*comm.Comm, derive func(*comm.Comm) (*comm.Comm, error)) []*comm.Comm {
	t.Helper()
	derived := make([]*comm.Comm, ranks[0].Size())
	t.Cleanup(func() { closeRanks(t, derived) })
	require(t, together(ranks, func(c *comm.Comm) (err error) {
		derived[c.Rank()], err = derive(c)
		return err
	})...)
	return derived
}

// queue leaves small messages from rank 0 unmatched at rank 1.
func queue(t *testing.T, ranks []*comm.Comm, messages, bytes int) {
	t.Helper()
	const lastTag = 99
	for range messages - 1 {
		require(t, comm.Send(t.Context(), ranks[0], make([]byte, bytes), 1, 0))
	}
	require(t, comm.Send(t.Context(), ranks[0], make([]byte, bytes), 1, lastTag))
	_, err := comm.Probe(t.Context(), ranks[1], 0, lastTag)
	require(t, err)
}

func consume(t *testing.T, c *comm.Comm, messages int) {
	t.Helper()
	for range messages {
		require(t, comm.WaitAll(comm.Discard(t.Context(), c, comm.AnySource, comm.AnyTag)))
	}
}

func exchange(t *testing.T, ranks []*comm.Comm, messages, bytes int) {
	t.Helper()
	queue(t, ranks, messages, bytes)
	consume(t, ranks[1], messages)
}

// showSamples writes "3", or "inproc=1 tcp=2".
func showSamples(samples []comm.PerfSample, err error) string {
	if err != nil {
		return err.Error()
	}
	var words []string
	for _, s := range samples {
		words = append(words, strings.TrimPrefix(fmt.Sprintf("%s=%g", strings.Join(s.Labels, ","), s.Float), "="))
	}
	return strings.Join(words, " ")
}

func totalOf(t *testing.T, c *comm.Comm, name string) (sum uint64) {
	t.Helper()
	samples, err := c.Vars().Read(name)
	require(t, err)
	for _, s := range samples {
		sum += s.Uint
	}
	return sum
}

func comesTrue(patience time.Duration, condition func() bool) bool {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline) && !condition(); {
		time.Sleep(time.Millisecond)
	}
	return condition()
}

func writeTemp(t *testing.T, dir, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	require(t, os.WriteFile(path, content, 0o600))
	return path
}
