package comm_test

import (
	"context"
	"errors"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

// holdings lists the process's descriptors and shared mappings.
func holdings(t *testing.T) (held []string) {
	descriptors, err := os.ReadDir("/proc/self/fd")
	maps, errMaps := os.ReadFile("/proc/self/maps")
	if err = errors.Join(err, errMaps); err != nil {
		t.Fatal(err)
	}
	for _, descriptor := range descriptors {
		if target, err := os.Readlink("/proc/self/fd/" + descriptor.Name()); err == nil {
			held = append(held, target)
		}
	}
	for line := range strings.Lines(string(maps)) {
		if strings.HasSuffix(strings.Fields(line)[1], "s") {
			held = append(held, line)
		}
	}
	slices.Sort(held)
	return held
}

func TestAWorldLeavesNothingBehindAndPrintsNothing(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		directory := t.TempDir()
		output, err := os.Create(t.TempDir() + "/output")
		if err != nil {
			t.Fatal(err)
		}
		defer output.Close()
		t.Setenv("TMPDIR", directory)
		defer debug.SetGCPercent(debug.SetGCPercent(-1)) // or finalizers would close what was forgotten
		before, running := holdings(t), goleak.IgnoreCurrent()
		stdout, stderr := os.Stdout, os.Stderr
		os.Stdout, os.Stderr = output, output
		err = path.Try(t, 3, func(ctx context.Context, c *comm.Comm) error {
			dup, err := c.Dup(ctx)
			if err != nil {
				return err
			}
			data := make([]int64, worldtest.Long)
			err = errors.Join(coll.Allreduce(ctx, dup, data, data, coll.Sum), coll.Bcast(ctx, c, data, 0, coll.Algorithm("ring")))
			worldtest.Is(t, errors.Join(err, worldtest.Second(c.Agree(ctx, true))), nil)
			comm.Isend(ctx, c, data, (c.Rank()+1)%3, 0)
			comm.Irecv[int](ctx, dup, nil, comm.AnySource, 0)
			coll.Ibarrier(ctx, c, coll.Key(c.Rank()))
			if c.Rank() == 2 {
				panic("oh no")
			}
			return nil
		})
		os.Stdout, os.Stderr = stdout, stderr
		worldtest.Is(t, err, faults.ErrProcFailed, "oh no")
		worldtest.Equal(t, "left open", slices.DeleteFunc(holdings(t), func(held string) bool { return slices.Contains(before, held) }), nil)
		goleak.VerifyNone(t, running)
		files, errFiles := os.ReadDir(directory)
		printed, errPrinted := os.ReadFile(output.Name())
		if err := errors.Join(errFiles, errPrinted); err != nil || len(files) > 0 || len(printed) > 0 {
			t.Errorf("it left the files %v and printed %q (%v)", files, printed, err)
		}
	})
}

// BenchmarkIdle gives the share of a core that eight ranks take while all wait for a message.
func BenchmarkIdle(b *testing.B) {
	used := func() time.Duration {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	for _, path := range []worldtest.Path{worldtest.Inproc, worldtest.Shm, worldtest.TCP, worldtest.Processes} {
		b.Run(string(path), func(b *testing.B) {
			worldtest.Together(b, path.New(b, 8), func(ctx context.Context, c *comm.Comm) error {
				go comm.Recv[int](context.Background(), c, nil, comm.AnySource, 0) //nolint:errcheck // it ends with the rank
				return coll.Alltoall(ctx, c, make([]int, 8), make([]int, 8), coll.Algorithm("linear"))
			})
			time.Sleep(200 * time.Millisecond)
			before := used()
			for b.Loop() {
				time.Sleep(time.Second)
			}
			b.ReportMetric(100*float64(used()-before)/float64(b.Elapsed()), "%core")
		})
	}
}
