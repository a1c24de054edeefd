//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/tool/launch"
	"github.com/troupe/troupe/plugins/ftb"
	"github.com/troupe/troupe/plugins/ftb/file"
)

// The test binary is the program or the publisher, when it is started under their names.
// As the victim it is the program, but each process says when it can be killed.
const programName, victimName, publisherName = "resilient.exe", "victim.exe", "troupe-ftb-file.exe"

var runs = flag.Int("runs", 1, "how many jobs TestKillsAtRandomMoments runs with each number of copies")

func TestMain(m *testing.M) {
	switch filepath.Base(os.Args[0]) {
	case programName:
		main()
	case victimName:
		playVictim()
	case publisherName:
		ftb.Serve(file.New())
	default:
		m.Run()
	}
}

func playVictim() {
	if port != "" {
		fmt.Println("process", 4, os.Getpid())
		main()
		return
	}
	flag.Parse()
	err := comm.Run(context.Background(), 1, func(ctx context.Context, c *comm.Comm) error {
		fmt.Println("process", c.Rank(), os.Getpid())
		return body(ctx, c)
	}, comm.Launched())
	if err != nil {
		log.Fatal(err)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// answer computes it in one piece.
func answer(steps int) string {
	all := make([]uint64, shards*cells)
	for step := 0; ; step++ {
		var sum uint64
		for _, cell := range all {
			sum += cell
		}
		if step == steps {
			return fmt.Sprintf("reached the answer %016x", sum)
		}
		for i, cell := range all {
			all[i] = 3*cell + (cell^sum)>>7 + uint64(i)
		}
	}
}

// job is four ranks under troupe run --keep-going.
type job struct {
	t         *testing.T
	dir       string
	stop      context.CancelFunc
	status    int // to be read once the output has ended
	output    *bufio.Scanner
	lines     []string
	processes []*os.Process // the first four by rank, and then the replacements
}

func start(t *testing.T, name string, args ...string) *job {
	j := &job{t: t, dir: t.TempDir(), processes: make([]*os.Process, 4)}
	self, err := os.Executable()
	check(t, err)
	check(t, os.Symlink(self, filepath.Join(j.dir, name)))
	spec := launch.Spec{N: 4, Program: filepath.Join(j.dir, name), Args: args, Env: []string{"GORACE=atexit_sleep_ms=0"}, KeepGoing: true}
	if name == programName {
		publisher := filepath.Join(j.dir, publisherName)
		check(t, os.Symlink(self, publisher))
		spec.Env = append(spec.Env, "TROUPE_PUBLISHERS="+publisher, "TROUPE_PUBLISHER_FILE_PATH="+filepath.Join(j.dir, "events"))
	}
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	reader, writer := io.Pipe()
	spec.Stdout, spec.Stderr, j.output, j.stop = writer, writer, bufio.NewScanner(reader), cancel
	go func() {
		defer writer.Close()
		j.status, _ = launch.Run(ctx, spec) // an error comes with a status
	}()
	t.Cleanup(func() {
		_ = os.Remove(spec.Program) // or the survivors would start more
		cancel()
		j.finish()
		for _, replacement := range j.processes[4:] {
			_ = replacement.Kill() // it has usually ended
		}
	})
	return j
}

// until reads lines while a condition doesn't hold, and reports whether it came to.
func (j *job) until(holds func() bool) bool {
	for !holds() {
		if !j.output.Scan() {
			return false
		}
		var rank, pid int
		if _, err := fmt.Sscanf(j.output.Text(), "process %d %d", &rank, &pid); err != nil {
			j.lines = append(j.lines, j.output.Text())
		} else if process, _ := os.FindProcess(pid); rank < 4 {
			j.processes[rank] = process
		} else {
			j.processes = append(j.processes, process)
		}
	}
	return true
}

func (j *job) count(words string) int { return strings.Count(strings.Join(j.lines, "\n"), words) }

func (j *job) said(words string, times int) bool {
	return j.until(func() bool { return j.count(words) >= times })
}

func (j *job) started() bool {
	return j.until(func() bool { return !slices.Contains(j.processes, nil) })
}

func (j *job) finish() { j.until(func() bool { return false }) }

func (j *job) fail(format string, args ...any) {
	j.t.Helper()
	j.t.Fatalf("%s. The job printed:\n%s", fmt.Sprintf(format, args...), strings.Join(j.lines, "\n"))
}

func TestALostRankChangesNothing(t *testing.T) {
	t.Parallel()
	j := start(t, programName, "-lose", "0")
	j.finish()
	want := []string{"4 ranks " + answer(100), "a replacement is rank 3 of 4", "troupe: rank 0 exited with status 3"}
	if j.status != 0 || !slices.Equal(slices.Sorted(slices.Values(j.lines)), want) {
		j.fail("The status is %d; want 0 and %q", j.status, want)
	}
	text, err := os.ReadFile(filepath.Join(j.dir, "events"))
	check(t, err)
	deaths := 0
	for event, err := range faults.ReadLog(bytes.NewReader(text)) {
		check(t, err)
		if event.Name == faults.ProcsDead || event.Name == faults.ProcsUnreachable {
			deaths++
			if event.Payload != faults.RankPayload(event.JobID, 0) {
				t.Errorf("rank 0 was lost, but the log has %v", event)
			}
		}
	}
	if deaths != 3 {
		t.Errorf("want the death from each of 3 survivors, but the log has:\n%s", text)
	}
}

func TestAReplacementOutlivesTheRankThatStartedIt(t *testing.T) {
	t.Parallel()
	j := start(t, victimName, "-steps", "1000000000")
	if !j.started() || j.processes[2].Kill() != nil || !j.said("rank 3 of 4", 1) || j.processes[0].Kill() != nil {
		j.fail("Rank 2 was not replaced")
	}
	// The launcher speaks of a rank once it has cleared up after it.
	if !j.said("troupe: rank 0", 1) || !j.said("rank 3 of 4", 2) {
		j.fail("Rank 0 was not replaced")
	}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", j.processes[4].Pid))
	if err != nil || bytes.Contains(stat, []byte(") Z ")) || len(j.processes) != 6 {
		j.fail("The first replacement is gone")
	}
}

// With two copies, a second process is killed once the job is whole again. With
// three, it is killed at once, or during the recovery. Replacements are killed too.
func TestKillsAtRandomMoments(t *testing.T) {
	steps := 1000
	if testing.Short() {
		steps = 150 // under the race detector, that takes as long
	}
	want := answer(steps)
	for _, copies := range []int{2, 3} {
		t.Run(fmt.Sprint(copies, " copies"), func(t *testing.T) {
			t.Parallel()
			kills, recovered := 0, 0
			for range *runs {
				j := start(t, victimName, "-steps", fmt.Sprint(steps), "-copies", fmt.Sprint(copies))
				if !j.started() {
					j.fail("The job didn't start")
				}
				first := rand.IntN(4)
				kill := func(victim int, within time.Duration) {
					time.Sleep(rand.N(within))
					if j.processes[victim].Signal(syscall.SIGKILL) == nil {
						kills++
					}
				}
				kill(first, 100*time.Millisecond)
				if copies == 3 {
					kill((first+1+rand.IntN(3))%4, []time.Duration{1, 1, 5 * time.Millisecond, 50 * time.Millisecond}[rand.IntN(4)])
				} else if j.said("rank 3 of 4", 1) && j.until(func() bool { return len(j.processes) > 4 }) {
					kill((first+1+rand.IntN(4))%5, 30*time.Millisecond)
				}
				j.finish()
				// A rank that is killed after the last agreement is not shrunk past.
				if j.count(want) == 0 || j.count(want) != j.count("answer") || j.status != 0 && j.status != 137 || j.count("exited with") > 0 {
					j.fail("The status is %d, and they should have %s", j.status, want)
				}
				if j.status == 0 && j.count("ended by signal") > 0 {
					recovered++
				}
			}
			t.Logf("%d runs had %d kills, and %d recovered from all of theirs with status 0", *runs, kills, recovered)
		})
	}
}
