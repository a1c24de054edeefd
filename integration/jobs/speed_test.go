//go:build linux

package jobs

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func mpirun(b *testing.B, args ...string) []string {
	return append([]string{installed(b, "OPENMPI_PREFIX", "mpirun"), "--allow-run-as-root", "--oversubscribe"}, args...)
}

// tunedMpirun spends no time on looking for networks.
func tunedMpirun(b *testing.B, args ...string) []string {
	return append(mpirun(b, "--mca", "pml", "ob1", "--mca", "btl", "self,sm"), args...)
}

// builtPeers returns one program twice, built with Troupe and with Open MPI.
func builtPeers(b *testing.B) (ours, theirs string) {
	mpicc, theirs := installed(b, "OPENMPI_PREFIX", "mpicc"), filepath.Join(b.TempDir(), "peer")
	if out, err := command([]string{"OMPI_CC=gcc"}, mpicc, "-O2", "testdata/peer.c", "-o", theirs).CombinedOutput(); err != nil {
		b.Fatalf("mpicc: %v: %s", err, out)
	}
	return built(b, "./testdata/peer"), theirs
}

// compare measures both jobs in turn, and reports the medians and their ratio.
func compare(b *testing.B, ours, theirs []string, measure func(*exec.Cmd) time.Duration) {
	var times [2][]time.Duration
	for b.Loop() {
		for side, argv := range [][]string{ours, theirs} {
			times[side] = append(times[side], measure(command(nil, argv...)))
		}
	}
	milliseconds := func(times []time.Duration) float64 {
		return slices.Sorted(slices.Values(times))[len(times)/2].Seconds() * 1000
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(milliseconds(times[0]), "troupe-ms")
	b.ReportMetric(milliseconds(times[1]), "openmpi-ms")
	b.ReportMetric(milliseconds(times[0])/milliseconds(times[1]), "ratio")
}

// moments returns when each of the ranks that must have done so noted an event and a count of ranks.
func moments(b *testing.B, lines []string, event string, count, ranks int) (nanoseconds []int64) {
	for _, line := range lines {
		var at int64
		if _, err := fmt.Sscanf(line, fmt.Sprint(event, " ", count, " %d"), &at); err == nil {
			nanoseconds = append(nanoseconds, at)
		}
	}
	if len(nanoseconds) != ranks {
		b.Fatalf("want %d lines of %q with a count of %d:\n%s", ranks, event, count, strings.Join(lines, "\n"))
	}
	return nanoseconds
}

// BenchmarkStart times a whole job of eight processes that do one allreduce.
func BenchmarkStart(b *testing.B) {
	ours, theirs := builtPeers(b)
	against := func(mpirun []string) func(*testing.B) {
		return func(b *testing.B) {
			compare(b, []string{built(b, troupeCommand), "run", "-n", "8", ours, "start"}, append(mpirun, "-n", "8", theirs, "start"),
				func(job *exec.Cmd) time.Duration {
					began := time.Now()
					lines, err := output(b, start(b, job, nil))
					took := time.Since(began)
					moments(b, lines, "started", 8, 8)
					check(b, err)
					return took
				})
		}
	}
	b.Run("default", against(mpirun(b)))
	b.Run("tuned", against(tunedMpirun(b)))
}

// BenchmarkRecovery times the way from the SIGKILL of one of four processes
// until the other three have finished an allreduce on the shrunk communicator.
func BenchmarkRecovery(b *testing.B) {
	ours, theirs := builtPeers(b)
	compare(b, []string{built(b, troupeCommand), "run", "--keep-going", "-n", "4", ours, "recover"},
		tunedMpirun(b, "--with-ft", "ulfm", "-n", "4", theirs, "recover"),
		func(job *exec.Cmd) time.Duration {
			lines, _ := output(b, start(b, job, nil)) // the status may be that of the killed rank
			return time.Duration(slices.Max(moments(b, lines, "recovered", 3, 3)) - moments(b, lines, "killed", 4, 1)[0])
		})
}
