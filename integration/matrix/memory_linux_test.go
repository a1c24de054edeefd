package matrix

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/sched"
)

// allPairs opens every link, and uses the segment of the direct collectives if there is one.
func allPairs(r *rank, _ *sampler) {
	for _, algorithm := range sched.Of(sched.Alltoall) {
		begin(r, integers, trial{algorithm: algorithm, count: 600})()
	}
	directIsTheLeftFold(r, newSampler(0, 1))
}

func checkFallback(t *testing.T, w world, warnings *logCounter, fits bool) {
	fellBack := false
	for _, c := range w {
		fellBack = fellBack || strings.Contains(c.Netmod(), "tcp")
	}
	if got := warnings.count.Load(); fellBack == fits || got > 1 || (got == 0) != fits {
		t.Errorf("with room for all %v, falling back to TCP was %v, with %d warnings", fits, fellBack, got)
	}
}

func TestCappedSharedMemory(t *testing.T) {
	for _, c := range []struct {
		name  string
		ranks int
		vars  []comm.Option
		fits  bool
	}{
		{"64 MB that suffice", 4, set("shm_limit", "64MB"), true},
		{"64 MB that run out", 5, set("shm_limit", "64MB", "shm_ring", "4MiB"), false},
		{"none", 3, set("shm_limit", "0"), false},
	} {
		t.Run(c.name, func(t *testing.T) {
			warnings, logged := countInLog(faults.Resources)
			w := open(t, layout{1, c.ranks}, append(c.vars, comm.WithNetmod("shm"), logged)...)
			w.play(t, 1, scenario{"all pairs", allPairs}, scenario{"order across sizes", orderAcrossSizes})
			checkFallback(t, w, warnings, c.fits)
		})
	}
}

// A limit on the size of files has the kernel refuse shared memory, as it does when there is none left.
func TestSharedMemoryThatTheKernelRefuses(t *testing.T) {
	if os.Getenv(childVariable) != "" {
		var limit syscall.Rlimit
		check(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
		check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Max: limit.Max}))
		defer func() { check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit)) }()
	}
	warnings, logged := countInLog(faults.Resources)
	inRealProcesses(t, layout{3, 1}, []comm.Option{logged}, func(w world) {
		w.play(t, 1, scenario{"all pairs", allPairs}, scenario{"order across sizes", orderAcrossSizes})
		checkFallback(t, w, warnings, false)
	})
}
