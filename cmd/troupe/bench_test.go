package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/sched"
	"github.com/troupe/troupe/internal/tool/report"
	"github.com/troupe/troupe/internal/tool/workload"
)

// The ranks that bench and tune start are copies of this test program.
func init() {
	if len(os.Args) > 1 && (os.Args[1] == "bench" || os.Args[1] == "tune") {
		os.Exit(execute(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
	}
}

func summary(t *testing.T, results []report.Result) string {
	var lines []string
	for _, r := range results {
		if r.Seconds <= 0 || r.P99 <= 0 || r.Machine == "" {
			t.Errorf("%+v lacks a figure", r)
		}
		lines = append(lines, fmt.Sprint(r.Op, " ", r.Algorithm, " ", r.Netmod, " ", r.Ranks, r.Hosts, r.Bytes))
	}
	return strings.Join(lines, "; ")
}

func TestBenchOnEachNetmod(t *testing.T) {
	t.Parallel()
	netmods := []string{"inproc", "tcp"}
	if runtime.GOOS == "linux" {
		netmods = append(netmods, "shm")
	}
	got := summary(t, timings(t, "bench bcast -n 3 --algo Ring --sizes 1k --netmod "+strings.Join(netmods, ",")))
	if want := "bcast ring " + strings.Join(netmods, " 3 1 1024; bcast ring ") + " 3 1 1024"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestBenchTimesEveryAlgorithmAndDrawsThem(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "page.html")
	got := summary(t, timings(t, "bench scan -n 2 --sizes 8 --algo all --html", path))
	page, err := os.ReadFile(path)
	if err != nil || !strings.Contains(string(page), "<svg") {
		t.Errorf("the page has no chart (%v)", err)
	}
	for _, algorithm := range sched.Of(sched.Scan) {
		if !strings.Contains(got, algorithm.Name) || !strings.Contains(string(page), algorithm.Name) {
			t.Errorf("%s is missing from the page or from: %s", algorithm.Name, got)
		}
	}
}

func TestBenchUnderALauncherPrintsOnce(t *testing.T) {
	t.Parallel()
	got := summary(t, timings(t, "run -n 3 --", os.Args[0], "bench", "pingpong", "--sizes", "8", "--netmod", "tcp"))
	if want := "pingpong send tcp 3 1 8"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestBenchAgainstMPI(t *testing.T) {
	prefix := os.Getenv("OPENMPI_PREFIX")
	if prefix == "" && os.Getenv("CI") != "true" {
		t.Skip("set OPENMPI_PREFIX to the folder that holds Open MPI's bin")
	}
	t.Setenv("OMPI_CC", "gcc")
	results := timings(t, "bench allreduce -n 2 --sizes 8 --rounds 1", "--against", filepath.Join(prefix, "bin", "mpiexec"),
		"--mpi-args", "--allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,sm")
	if r := results[0]; !strings.HasPrefix(r.MPI, "Open MPI") || r.MPISeconds <= 0 || r.Ratio != r.Seconds/r.MPISeconds {
		t.Errorf("got %+v", r)
	}
}

func TestRoundsKeepTheMedianRatio(t *testing.T) {
	got := medianResult([]report.Result{
		{Seconds: 9, MPISeconds: 9, Ratio: 1}, {Seconds: 1, MPISeconds: 2, Ratio: 0.5}, {Seconds: 4, MPISeconds: 1, Ratio: 4},
	})
	if want := (report.Result{Seconds: 4, MPISeconds: 2, Ratio: 1}); got != want {
		t.Errorf("got %+v", got)
	}
}

func TestAFailureKeepsTheRoundsBeforeIt(t *testing.T) {
	cases, err := workload.Plan{Ops: []string{"barrier"}}.Cases()
	if err != nil {
		t.Fatal(err)
	}
	var netmods []string
	job := &benchJob{ranks: 2, netmods: []string{"inproc", "pigeon"}, stderr: io.Discard}
	err = (&benchCommand{rounds: 3}).measure(t.Context(), job, cases, func(r report.Result) error {
		netmods = append(netmods, r.Netmod)
		return nil
	})
	if !errors.Is(err, faults.ErrArgument) || !slices.Equal(netmods, []string{"inproc"}) {
		t.Errorf("got results on %q, and %v", netmods, err)
	}
}

func TestWritingAFileKeepsItsLinkAndMode(t *testing.T) {
	older, link := filepath.Join(t.TempDir(), "older"), filepath.Join(t.TempDir(), "link")
	err := errors.Join(os.WriteFile(older, []byte("old"), 0o600), os.Symlink(older, link), writeFile(link, func(out io.Writer) error {
		_, err := io.WriteString(out, "new")
		return err
	}))
	text, _ := os.ReadFile(older)
	if info, _ := os.Stat(older); err != nil || string(text) != "new" || info.Mode().Perm() != 0o600 {
		t.Errorf("the file holds %q, with %v and %v", text, info, err)
	}
}

func TestBenchWrongUsage(t *testing.T) {
	wantWrongUsage(t, map[string]string{
		"bench alreduce":                     "choose from",
		"bench bcast -n 0":                   "from 1",
		"bench pingpong -n 1":                "2 ranks",
		"bench bcast --sizes 8,10":           "multiple of 4",
		"bench alltoall -n 99 --sizes 900GB": "more than half",
		"bench bcast --set spin":             "VAR=VALUE",
		"bench bcast --netmod pigeon":        "pigeon",
		"bench bcast --netmod inproc,pigeon": "pigeon",
		"bench --no-run --overlay x -n 2":    "ranks",
		"bench bcast --rounds 0":             "--rounds",
		"bench bcast --against ./missing":    "missing",
		"bench bcast --mpicc cc":             "need --against",
		"bench --no-run":                     "--overlay",
		"tune stream":                        "not a collective",
		"tune -o missing/tuning.json":        "tuning.json",
		"tune --simulate --netmod tcp":       "netmod",
	})
}
