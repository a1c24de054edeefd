package main

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/tool/report"
	"github.com/troupe/troupe/internal/tool/workload"
	"github.com/troupe/troupe/internal/tuning"
)

func TestEngineFollowsTheTuningFile(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "tuning.json")
	table, err := tuning.New(3, 1, "", tuning.RulesFrom("allreduce", map[int]string{8: "ring", 1024: "double-tree"}))
	if err := errors.Join(err, writeFile(path, table.Write)); err != nil {
		t.Fatal(err)
	}
	set := []string{"--set", "tuning_file=" + path}
	for _, netmod := range []string{"inproc", "tcp"} {
		results := timings(t, "bench allreduce -n 3 --sizes 8,1k --netmod "+netmod, set...)
		if len(results) != 2 || results[0].Algorithm != "ring" || results[1].Algorithm != "double-tree" {
			t.Errorf("%s: %+v", netmod, results)
		}
	}
	if status, _, stderr := runWords(t, "bench allreduce -n 8 --sizes 8", set...); status != 2 || !strings.Contains(stderr, "ranks=3 hosts=1") {
		t.Errorf("another job: status %d: %s", status, stderr)
	}
	if err := os.Truncate(path, 100); err != nil {
		t.Fatal(err)
	}
	if status, _, stderr := runWords(t, "bench allreduce -n 3 --sizes 8", set...); status != 2 || !strings.Contains(stderr, "damaged") {
		t.Errorf("a cut file: status %d: %s", status, stderr)
	}
}

// Long latencies are far from what the automatic choice assumes.
func TestTuningInTheSimulatorFindsTheBest(t *testing.T) {
	const job = " allreduce bcast -n 24 --latency 5ms --sizes 8,1M,64M"
	path := filepath.Join(t.TempDir(), "tuning.json")
	if status, stdout, stderr := runWords(t, "tune"+job, "-o", path); status != 0 || !strings.Contains(stdout, "speed-up") {
		t.Fatalf("status %d: %s%s", status, stdout, stderr)
	}
	results := timings(t, "sim"+job+" --algo all,auto", "--set", "tuning_file="+path)
	for _, d := range findDuels(results, simulatedMargin) {
		if d.challenger != "" || d.automatic == "" {
			t.Errorf("after tuning: %+v", d)
		}
	}
}

func TestTuneUnderALauncher(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "tuning.json")
	status, stdout, stderr := runWords(t, "run -n 2 --", os.Args[0], "tune", "scan", "--sizes", "8", "-o", path)
	table, err := tuning.Load(path)
	if status != 0 || err != nil || strings.Count(stdout, "of 1 cases") != 1 {
		t.Fatalf("status %d, %v: %s%s", status, err, stdout, stderr)
	}
	if err := table.Check(2, 1); err != nil || table.Rules()[0].Op != "scan" {
		t.Errorf("%v, %v", table.Rules(), err)
	}
}

func TestALuckyWinnerIsDropped(t *testing.T) {
	duels := []duel{{"scan", 4, "direct", "linear", 3}, {"scan", 8, "direct", "", 0}, {"scan", 16, "direct", "linear", 3}}
	err := playOff(duels, func(cases []workload.Case) (results []report.Result, _ error) {
		for _, c := range cases {
			seconds := 8.0
			if c.Algorithm == "linear" {
				seconds = float64(c.Bytes)
			}
			results = append(results, report.Result{Seconds: seconds})
		}
		return results, nil
	})
	want := []duel{{"scan", 4, "direct", "linear", 2}, {"scan", 8, "direct", "", 0}, {"scan", 16, "direct", "", 0.5}}
	if err != nil || !slices.Equal(duels, want) {
		t.Errorf("%+v, %v", duels, err)
	}
}

func TestTuningReachesTheBucketsOfTraining(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tuning.json")
	// The blocks of an allgather stop at 16 MiB, where its four make 64.
	if status, stdout, stderr := runWords(t, "tune allreduce allgather -n 4 --simulate -o", path); status != 0 || !strings.Contains(stdout, "of 15 cases") {
		t.Errorf("status %d: %s%s", status, stdout, stderr)
	}
}
