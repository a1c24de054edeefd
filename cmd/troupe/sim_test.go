package main

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/tool/report"
)

// runWords runs a line split at spaces, followed by arguments that may hold spaces.
func runWords(t *testing.T, line string, more ...string) (status int, stdout, stderr string) {
	var out, errs strings.Builder
	status = execute(t.Context(), append(strings.Fields(line), more...), nil, &out, &errs)
	return status, out.String(), errs.String()
}

func timings(t *testing.T, line string, more ...string) (results []report.Result) {
	t.Helper()
	status, stdout, stderr := runWords(t, line, append(more, "--format", "json")...)
	if status != 0 {
		t.Fatalf("%s: status %d: %s", line, status, stderr)
	}
	for text := range strings.Lines(stdout) {
		result, err := report.Parse([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		results = append(results, result)
	}
	return results
}

func wantWrongUsage(t *testing.T, reasons map[string]string) {
	t.Helper()
	for line, want := range reasons {
		if status, stdout, stderr := runWords(t, line); status != 2 || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("%s: status %d, stdout %q, stderr %q; want %q", line, status, stdout, stderr, want)
		}
	}
}

const flatPlatform = "../../bench/sim/testdata/flat.xml"

func TestSimFlagsDescribeThePlatform(t *testing.T) {
	const line = "sim bcast -n 2 --algo binomial --sizes 1MiB "
	for flags, want := range map[string]float64{
		"--platform " + flatPlatform:                       20e-6 + (1<<20+16)/1.25e9,
		"--bandwidth 8Gbps --latency 1ms":                  2e-3 + (1<<20+16)/1e9,
		"--backbone-bandwidth 1MBps --backbone-latency 1s": 1 + 20e-6 + (1<<20+16)/1e6,
		"--cores 2 --loopback-bandwidth 10GBps":            (1<<20 + 16) / 1e10,
	} {
		if got := timings(t, line+flags); len(got) != 1 || math.Abs(got[0].Seconds/want-1) > 1e-6 {
			t.Errorf("%s gives %+v, want %g", flags, got, want)
		}
	}
}

func TestSimRanksTheAlgorithms(t *testing.T) {
	results := timings(t, "sim allreduce -n 16 --algo all --sizes 16MiB,8")
	small, large := results[:len(results)/2], results[len(results)/2:]
	for _, rivals := range [][]report.Result{small, large} {
		for i := 1; i < len(rivals); i++ {
			if rivals[i].Bytes != rivals[0].Bytes || rivals[i].Seconds < rivals[i-1].Seconds {
				t.Errorf("out of order: %+v", rivals)
			}
		}
	}
	if last := small[len(small)-1]; last.Bytes != 8 || last.Algorithm != "ring" {
		t.Errorf("the slowest for 8 bytes is %+v", last)
	}
}

func TestSimOverlaysASavedRun(t *testing.T) {
	dir := t.TempDir()
	saved, page := filepath.Join(dir, "slow links.json"), filepath.Join(dir, "page.html")
	_, stdout, _ := runWords(t, "sim scan -n 4 --bandwidth 1Gbps --format json")
	if err := os.WriteFile(saved, []byte(stdout), 0o600); err != nil {
		t.Fatal(err)
	}
	if status, _, _ := runWords(t, "sim scan -n 2000 --platform "+flatPlatform, "--html", page); status != 2 {
		t.Errorf("too many ranks give status %d", status)
	}
	if left, _ := filepath.Glob(filepath.Join(dir, "*")); !slices.Equal(left, []string{saved}) {
		t.Errorf("a refused run leaves %q", left)
	}
	results := timings(t, "sim scan -n 4", "--overlay", saved, "--html", page)
	html, err := os.ReadFile(page)
	if err != nil || len(results) != 2*strings.Count(stdout, "\n") {
		t.Fatalf("%d results, %v", len(results), err)
	}
	if first, last := results[0], results[len(results)-1]; !strings.HasSuffix(first.Run, "slow links") || last.Run != "" {
		t.Errorf("the runs are %q and %q", first.Run, last.Run)
	}
	if status, _, stderr := runWords(t, "sim scan -n 4", "--overlay", saved, "--html", saved); status != 2 || !strings.Contains(stderr, "named twice") {
		t.Errorf("writing over a saved run gives status %d: %s", status, stderr)
	}
	for _, want := range []string{"slow links</text>", "this run</text>", "0.125 GB/s", "1.25 GB/s"} {
		if !strings.Contains(string(html), want) {
			t.Errorf("the page lacks %q", want)
		}
	}
}

func TestSimWrongUsage(t *testing.T) {
	wantWrongUsage(t, map[string]string{
		"sim -n 4":                                       "at least 1 arg",
		"sim bcast":                                      "with -n",
		"sim pingpong -n 4":                              "not a collective",
		"sim bcast -n 4 --algo direct":                   "isn't simulated",
		"sim bcast -n 4 --format xml":                    "table, csv",
		"sim bcast -n 4 --cores 0":                       "--cores",
		"sim bcast -n 4 --backbone-latency soon":         "--backbone-latency",
		"sim bcast -n 4 --latency 2":                     "needs a unit",
		"sim barrier -n 4 --svg chart.svg":               "nothing to chart",
		"sim bcast -n 4 --html same --svg ./same":        "named twice",
		"sim bcast -n 4 --set segmnt=1k":                 "segment",
		"sim bcast -n 4 --html missing/page.html":        "page.html",
		"sim bcast -n 4 --overlay sim.go":                "line 1",
		"sim bcast --platform missing.xml":               "missing.xml",
		"sim bcast --cores 2 --platform " + flatPlatform: "cores",
	})
}
