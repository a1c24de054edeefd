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
	results := timings(t, "run -n 3 --", os.Args[0], "bench", "pingpong:8", "-n", "1..3", "--netmod", "tcp", "--set", "spin=50us")
	if got, want := summary(t, results), "pingpong send tcp 2 1 8; pingpong send tcp 3 1 8"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if settings := results[0].Settings; settings["spin"] != "50us" || settings["credit"] == "" || settings["GOMAXPROCS"] == "" {
		t.Errorf("the settings are %v", settings)
	}
}

func TestBenchTakesFormsTypesAndOperators(t *testing.T) {
	t.Parallel()
	results := timings(t, "bench allreduce+keyed -n 2 --sizes 6 --form overlap --type uint8 --operator max")
	if r := results[0]; len(results) != 1 || r.Op != "iallreduce+keyed+overlap" || r.Type != "uint8" || r.Operator != "max" ||
		r.Overlap == nil || r.Min <= 0 || r.Min > r.Mean || r.Mean > r.Max {
		t.Errorf("got %+v", results)
	}
}

func TestBaselineSetsTheStatus(t *testing.T) {
	save := func(bytes int, seconds float64) string {
		path := filepath.Join(t.TempDir(), "run.json")
		line := fmt.Sprintf(`{"version":1,"op":"bcast","auto":true,"netmod":"inproc","ranks":2,"hosts":1,"bytes":%d,"seconds":%g}`, bytes, seconds)
		if err := os.WriteFile(path, []byte(line), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	before, later := save(8, 100), save(8, 150)
	for _, c := range []struct {
		line   string
		paths  []string
		status int
		says   string
	}{
		{"bench bcast:8 -n 2 --baseline", []string{before}, 0, "0 of 1 case"},
		{"bench bcast:16 -n 2 --baseline", []string{before}, 2, "none of these cases"},
		{"bench --no-run --baseline", []string{before, "--overlay", later}, 3, "bcast of 8B on 2 ranks over inproc takes 1.50 times"},
		{"bench --no-run --threshold 60 --baseline", []string{before, "--overlay", later}, 0, "0 of 1 case"},
		{"bench --no-run --baseline", []string{before, "--overlay", save(4, 1)}, 2, "none of these cases"},
		{"bench --no-run --baseline", []string{before, "--overlay", later, "--html", before}, 2, "named twice"},
	} {
		if status, _, stderr := runWords(t, c.line, c.paths...); status != c.status || !strings.Contains(stderr, c.says) {
			t.Errorf("%s: status %d: %s", c.line, status, stderr)
		}
	}
}

func TestOneFastRetryClearsACase(t *testing.T) {
	timed := func(seconds float64) [][]report.Result {
		return [][]report.Result{{{Op: "barrier", Seconds: seconds, Low: seconds, High: seconds}}}
	}
	baseline := report.NewBaseline(timed(1)[0], 0.2)
	for retry, want := range map[float64]string{1.9: report.Slower, 1.1: report.Noisy} {
		h := history{rounds: timed(2), retries: timed(retry)}
		if got := baseline.Judge(h.results()[0]); got.Verdict != want || got.Seconds != 2 {
			t.Errorf("a retry of %g gives %+v", retry, got)
		}
	}
}

// Here a pair is slow if it has to share the network, and the link from rank 2 to rank 6 always is.
func TestMapFindsTheSlowLinkAmongCongestedOnes(t *testing.T) {
	for _, hosts := range []int{4, 11} {
		var hostOf []int
		for host := range hosts {
			hostOf = append(hostOf, host, host)
		}
		timePairs := func(what workload.Case, pairs [][]int) (results []report.Result, _ error) {
			if all := slices.Sorted(slices.Values(slices.Concat(pairs...))); len(slices.Compact(all)) != 2*len(pairs) {
				t.Errorf("a rank comes twice in %v", pairs)
			}
			for i, pair := range pairs {
				r := report.Of(what)
				r.Seconds, r.Pair, r.Encrypted = 1, &report.Pair{From: pair[0], To: pair[1]}, new(true)
				if i == 1 || what.Op == workload.Stream && slices.Equal(pair, []int{2, 6}) {
					r.Seconds = 3
				}
				results = append(results, r)
			}
			return results, nil
		}
		results, err := measureMap(workload.Case{Bytes: 64}, hostOf, timePairs, func(float64) {})
		slow := report.SlowLinks(results)
		if err != nil || len(results) != 3*hosts*(hosts-1)/2 || len(slow) != 1 || *results[slow[0]].Pair != (report.Pair{From: 2, To: 6}) {
			t.Errorf("%d hosts: %d results, of which %v are slow; %v", hosts, len(results), slow, err)
		}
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

func TestAFailureKeepsTheRoundsBeforeIt(t *testing.T) {
	cases, err := workload.Plan{Ops: []string{"barrier"}}.Cases()
	if err != nil {
		t.Fatal(err)
	}
	var netmods []string
	m := measurement{job: &benchJob{netmods: []string{"inproc", "pigeon"}, stderr: io.Discard}, rounds: 3}
	m.add(2, cases)
	err = m.run(t.Context(), func(r report.Result) error {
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
		"bench alreduce":                             "choose from",
		"bench bcast -n 0":                           "from 1",
		"bench pingpong -n 1":                        "2 ranks",
		"bench bcast --sizes 8,10":                   "multiple of 4",
		"bench alltoall -n 99 --sizes 900GB":         "more than half",
		"bench bcast --set spin":                     "VAR=VALUE",
		"bench bcast --netmod pigeon":                "pigeon",
		"bench bcast --netmod inproc,pigeon":         "pigeon",
		"bench --no-run --overlay x -n 2":            "ranks",
		"bench bcast --rounds 0":                     "--rounds",
		"bench bcast --against ./missing":            "missing",
		"bench bcast --mpicc cc":                     "need --against",
		"bench bcast -n 2,many":                      "-n:",
		"bench stream -n 3 --pairs 2":                "make only 1",
		"bench halo2d --sizes 64MiB":                 "more than half",
		"bench map --against mpiexec":                "nothing to compare",
		"bench --against a --against b --mpi-args c": "once for each",
		"bench --threshold 5%":                       "--baseline",
		"bench --baseline x --threshold 0.1":         "write it with %",
		"bench --baseline missing.json":              "missing.json",
		"tune -n 0":                                  "from 1",
		"bench --no-run":                             "--overlay",
		"tune stream":                                "not a collective",
		"tune -o missing/tuning.json":                "tuning.json",
		"tune --simulate --netmod tcp":               "netmod",
	})
}
