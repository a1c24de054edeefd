//go:build unix

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/jobdir"
	"github.com/troupe/troupe/internal/timeline"
	"github.com/troupe/troupe/internal/worldtest"
)

// TestPlayRank is the program of the jobs below. Its mistake is in the environment.
func TestPlayRank(t *testing.T) {
	mistake := os.Getenv("STATUS_TEST_MISTAKE")
	if mistake == "" {
		t.Skip("only a job's process runs this")
	}
	if mistake == "late" && os.Getenv("TROUPE_RANK") == "1" {
		time.Sleep(time.Hour)
	}
	ctx := context.Background()
	c, err := comm.Join(ctx)
	if err != nil {
		t.Fatal(err)
	}
	_ = coll.Barrier(ctx, c)
	switch fmt.Sprint(mistake, c.Rank()) {
	case "tag0":
		_ = comm.Ssend(ctx, c, []int64{1}, 1, 8)
	case "tag1":
		_, _ = comm.Recv(ctx, c, []int64{0}, 0, 7)
	case "missing1":
		_, _ = comm.Recv(ctx, c, []int64{0}, 0, 7)
	case "slow1":
		time.Sleep(time.Hour)
	case "crash1":
		_ = comm.Send(ctx, c, []int64{1}, 0, 8)
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		time.Sleep(time.Hour)
	}
	_ = coll.Barrier(ctx, c)
	_ = c.Close(ctx)
}

// ownTemp gives the test's jobs a temporary directory of their own, so that troupe status finds no others.
func ownTemp(t *testing.T, name string) string {
	temp := filepath.Join(t.TempDir(), name)
	if err := os.Mkdir(temp, 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("TMPDIR", temp)
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	return temp
}

func runLine(mistake string, flags ...string) []string {
	return append(append([]string{"run", "-n", "3"}, flags...), "env", "STATUS_TEST_MISTAKE="+mistake, os.Args[0], "-test.run=^TestPlayRank$")
}

// startStuck runs a job in this process until the test ends.
func startStuck(t *testing.T, mistake string) {
	ended := make(chan int)
	go func() {
		ended <- execute(t.Context(), runLine(mistake, "--grace", "10ms", "--set", "peer_timeout=1h"), nil, io.Discard, io.Discard)
	}()
	t.Cleanup(func() { <-ended })
}

// awaitStatus asks until the answer has all the parts.
func awaitStatus(t *testing.T, args string, parts ...string) string {
	t.Helper()
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		var printed strings.Builder
		execute(t.Context(), strings.Fields("status "+args), nil, &printed, &printed)
		complete := true
		for _, part := range parts {
			complete = complete && strings.Contains(printed.String(), part)
		}
		if complete {
			return printed.String()
		}
		if time.Since(began) > 30*time.Second {
			t.Fatalf("troupe status lacks some of %q:\n%s", parts, &printed)
		}
	}
}

func TestStatusAloneShowsTheCause(t *testing.T) {
	for mistake, parts := range map[string][]string{
		"tag":     {"Rank 1 waits for tag 7, but the unmatched message from rank 0 has tag 8.", "cycle: 0 -> 1 -> 0", "Recv on world at status_test.go:"},
		"missing": {"Rank 1 has not called the Barrier on world that ranks 0,2 called at status_test.go:", "(collectives begun: 1 against 2)"},
		"late":    {"In Join: ranks 0,2.", "waits for all: rank 1."},
	} {
		t.Run(mistake, func(t *testing.T) {
			ownTemp(t, "t")
			startStuck(t, mistake)
			awaitStatus(t, "", parts...)
		})
	}
}

func TestStatusShowsASlowRankAndThenAFrozenOne(t *testing.T) {
	name := "t"
	if _, err := os.Stat("/proc/self/fd"); err == nil {
		name = strings.Repeat("longer than a socket's address ", 4)
	}
	ownTemp(t, name)
	startStuck(t, "slow")
	awaitStatus(t, strconv.Itoa(os.Getpid()), "Ranks 0,2 wait for rank 1, which is sleeping at status_test.go:")
	var job struct {
		Processes int
		Worlds    []struct{ Ranks []struct{ PID int } }
	}
	err := json.Unmarshal([]byte(awaitStatus(t, "--format JSON", `"state":"running"`)), &job)
	if err != nil || job.Processes != 3 || job.Worlds[0].Ranks[1].PID <= 1 {
		t.Fatalf("the JSON gives %+v, %v", job, err)
	}
	pid := job.Worlds[0].Ranks[1].PID
	if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	awaitStatus(t, "--timeout 200ms", "Ranks 0,2 wait for rank 1, which doesn't answer", fmt.Sprintf("(pid %d)", pid))
}

func TestStatusSaysWhichJobsThereAre(t *testing.T) {
	temp := ownTemp(t, "t")
	fails := func(args string, want int, part string) {
		t.Helper()
		var stdout, stderr strings.Builder
		status := execute(t.Context(), strings.Fields("status "+args), nil, &stdout, &stderr)
		if status != want || stdout.Len() > 0 || !strings.Contains(stderr.String(), part) {
			t.Errorf("status %s gives %d, %q and %q; want %d and %q", args, status, &stdout, &stderr, want, part)
		}
	}
	create := func(command string) *jobdir.Job {
		job, err := jobdir.Create([]string{command}, 1, false)
		if err != nil {
			t.Fatal(err)
		}
		return job
	}
	ended := exec.Command("true")
	if err := ended.Run(); err != nil {
		t.Fatal(err)
	}
	_ = os.WriteFile(filepath.Join(create("stale").Dir, "job.json"), fmt.Appendf(nil, `{"pid":%d}`, ended.Process.Pid), 0o600)
	if os.Geteuid() == 0 {
		_ = os.Chown(create("another user's").Dir, 12345, 12345)
	}
	fails("", 1, "no job under troupe run on this machine, or its TMPDIR is not "+temp)
	fails("solver", 2, "not the process id")
	fails("--format xml", 2, "text or json")
	fails("--timeout 0", 2, "more than 0")
	create("./first")
	awaitStatus(t, "", "-n 1 ./first", "No process has a rank now")
	fails(strconv.Itoa(ended.Process.Pid), 1, "./first")
	create("./second")
	fails("", 2, "you have 2 jobs")
}

func readTimeline(t *testing.T, path string) (calls timeline.Timeline) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err == nil {
		err = calls.Add(text)
	}
	if err != nil {
		t.Fatal(err)
	}
	return calls
}

func TestRunWritesOneTimelineHoweverTheJobEnds(t *testing.T) {
	path := filepath.Join(t.TempDir(), "trace.json")
	temp := ownTemp(t, "t")
	for mistake, want := range map[string]struct {
		status int
		calls  string
	}{"none": {0, "[Barrier Barrier Close]"}, "crash": {137, "[Barrier Send]"}} {
		var stderr strings.Builder
		status := execute(t.Context(), runLine(mistake, "--trace", path), nil, io.Discard, &stderr)
		var ops [3][]string
		for _, span := range readTimeline(t, path).Spans {
			ops[span.WorldRank] = append(ops[span.WorldRank], span.Op)
		}
		if status != want.status || fmt.Sprint(ops[1]) != want.calls || status == 0 && (len(ops[0]) != 3 || len(ops[2]) != 3) {
			t.Errorf("%s: status %d, calls %v, errors %q", mistake, status, ops, &stderr)
		}
		left, _ := os.ReadDir(temp)
		worldtest.Equal(t, "the files that are left", len(left), 0)
	}
}

func TestRunChecksTheTimelinesPathFirst(t *testing.T) {
	dir := ownTemp(t, "t")
	data, started := filepath.Join(dir, "data.json"), filepath.Join(dir, "started")
	_ = os.WriteFile(data, []byte(`{"precious":1}`), 0o600)
	for path, want := range map[string]string{data: "is no timeline", dir: "directory", dir + "/no/trace": "no such file", "": "needs a file"} {
		var stderr strings.Builder
		status := execute(t.Context(), []string{"run", "-n", "1", "--trace", path, "touch", started}, nil, io.Discard, &stderr)
		if _, err := os.Stat(started); status != 2 || err == nil || !strings.Contains(stderr.String(), want) {
			t.Errorf("--trace %q gives status %d and %q, want %q", path, status, &stderr, want)
		}
	}
	text, _ := os.ReadFile(data)
	worldtest.Equal(t, "the data", string(text), `{"precious":1}`)
}

func TestRunNeedsATemporaryDirectoryOnlyToTrace(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", filepath.Join(dir, "missing"))
	worldtest.Equal(t, "the status", execute(t.Context(), []string{"run", "-n", "1", "true"}, nil, io.Discard, io.Discard), 0)
	worldtest.Equal(t, "with --trace", execute(t.Context(), []string{"run", "-n", "1", "--trace", dir + "/t", "true"}, nil, io.Discard, io.Discard), 1)
}

func TestATimelineKeepsEachProcesssLatestCalls(t *testing.T) {
	ownTemp(t, "t")
	const processes, kept = 10_000, 100
	for _, calls := range []int{1, kept, kept + 1, 2 * kept, 5*kept + 7} {
		job, err := jobdir.Create(nil, processes, true)
		if err != nil {
			t.Fatal(err)
		}
		log := jobdir.Find(job.Environ()).NewLog(func(err error) { t.Error(err) })
		for i := range calls {
			log.Add(timeline.Span{WorldRank: i, Start: time.Now()})
		}
		got, err := job.Timeline()
		dropped := max(calls-kept, 0)
		if err != nil || len(got.Spans) != calls-dropped || got.Dropped != uint64(dropped) || got.Spans[0].WorldRank != dropped {
			t.Errorf("of %d calls, %d are kept and %d dropped: %v", calls, len(got.Spans), got.Dropped, err)
		}
	}
}
