//go:build linux

package jobs

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/troupe/troupe/integration/internal/crew"
	"github.com/troupe/troupe/internal/network/rendezvous"
)

// patience is how long a test waits for what should take a moment, before it reports a hang.
const patience = 30 * time.Second

// programs is the directory in which the test binary goes by the names of its roles and plugins.
var programs string

func TestMain(m *testing.M) {
	roles := map[string]func() error{
		"rank": playRank, "launcher": playLauncher, "sole": playSoleLauncher, "overlap": playOverlap,
		"culprit": playCulprit, "survivor": playSurvivor, "sandbox": playSandbox, "spreader": playSpreader, "replica": playReplica,
		"recorded-netmod": playRecorded("netmod"), "recorded-publisher": playRecorded("publisher"),
	}
	crew.Play(roles)
	var err error
	if programs, err = os.MkdirTemp("", "jobs"); err == nil {
		defer os.RemoveAll(programs)
		err = crew.Install(programs, slices.Collect(maps.Keys(roles))...)
	}
	if err != nil {
		panic(err)
	}
	// The parallel tests mostly wait for timeouts, so more of them fit than there are cores. -parallel overrides this.
	// Under the race detector they compute far more, and so many would starve each other's ranks past those timeouts.
	parallel := 8
	flag.Parse()
	if testing.Short() {
		parallel = 3
	}
	if err := flag.Set("test.parallel", fmt.Sprint(max(runtime.GOMAXPROCS(0), parallel))); err != nil {
		panic(err)
	}
	flag.Parse() // again, for -parallel
	m.Run()
}

func program(name string) string { return filepath.Join(programs, name) }

const troupeCommand = "../../cmd/troupe"

var building sync.Mutex

// built returns the executable of a main package. Linking takes seconds, so no test that needs only Go uses it.
func built(t testing.TB, dir string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("a short run builds nothing, since the race detector wouldn't see into it")
	}
	building.Lock()
	defer building.Unlock()
	path := program(filepath.Base(dir))
	if _, err := os.Stat(path); err == nil {
		return path
	}
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, dir)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v: %s", dir, err, out)
	}
	return path
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// lacking skips a test for want of something outside Go, which CI must have.
func lacking(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// command has an environment that no launcher around the test shows through.
func command(env []string, argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = append([]string{
		"PATH=" + os.Getenv("PATH") + ":/usr/sbin:/sbin", "HOME=" + programs, "TMPDIR=" + programs,
		"TROUPE_PLUGIN_PATH=" + programs, "GORACE=atexit_sleep_ms=0", "GOMAXPROCS=" + os.Getenv("GOMAXPROCS"),
	}, env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// start runs a command until the test ends.
func start(t testing.TB, cmd *exec.Cmd, onExit func(error)) *crew.Process {
	t.Helper()
	p, err := crew.Start(cmd, onExit)
	check(t, err)
	t.Cleanup(func() {
		if p.Stop(); t.Failed() && p.Stderr() != "" {
			t.Logf("process %d, %s, wrote:\n%s", p.Pid, cmd, p.Stderr())
		}
	})
	return p
}

// output returns all the lines that a process prints, sorted, once it has ended.
func output(t testing.TB, p *crew.Process) (lines []string, err error) {
	t.Helper()
	for deadline := time.After(patience); ; {
		select {
		case line, open := <-p.Lines:
			if !open {
				return slices.Sorted(slices.Values(lines)), p.Wait()
			}
			lines = append(lines, line)
		case <-deadline:
			t.Fatalf("process %d doesn't end, after printing %q", p.Pid, lines)
		}
	}
}

// eventually waits for a change that nothing signals.
func eventually(t *testing.T, what string, met func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !met(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

// ranks are some or all of a job's puppets.
type ranks struct {
	t         testing.TB
	processes []*crew.Process
	job       []*crew.Process
}

// The ways in which ranks learn that a process has died.
const (
	byLauncher = true  // as under troupe run
	byKernel   = false // as under any other launcher
)

// startRanks starts a job's processes, each from the command that prepare makes of the launcher's variables.
func startRanks(t *testing.T, size int, tellsOfDeaths bool, prepare func(rank int, env []string) *exec.Cmd) ranks {
	t.Helper()
	launcher, err := rendezvous.Supervise(size)
	check(t, err)
	t.Cleanup(launcher.Close)
	var job []*crew.Process
	for rank := range size {
		job = append(job, start(t, prepare(rank, launcher.Environ(rank)), func(err error) {
			if tellsOfDeaths {
				launcher.Exited(rank, fmt.Sprint("ended with ", err), err != nil)
			}
		}))
	}
	return ranks{t, job, job}
}

// startJob starts a job on this host, and waits until all have joined.
func startJob(t *testing.T, size int, tellsOfDeaths bool, settings ...string) ranks {
	t.Helper()
	return startRanks(t, size, tellsOfDeaths, func(_ int, env []string) *exec.Cmd {
		return command(append(env, settings...), program("rank"))
	}).joined()
}

func (r ranks) joined() ranks {
	r.t.Helper()
	for rank := range r.processes {
		r.only(rank).want(fmt.Sprintf("%d of %d", rank, len(r.processes)))
	}
	return r
}

// only picks puppets by their world ranks.
func (r ranks) only(picked ...int) ranks {
	r.processes = nil
	for _, rank := range picked {
		r.processes = append(r.processes, r.job[rank])
	}
	return r
}

func (r ranks) do(command string) ranks {
	for _, p := range r.processes {
		p.Tell(command)
	}
	return r
}

func (r ranks) signal(signal syscall.Signal) {
	r.t.Helper()
	for _, p := range r.processes {
		check(r.t, p.Signal(signal))
	}
}

// answer returns the next line, which must be the same from all.
func (r ranks) answer() string {
	r.t.Helper()
	answers := r.answers()
	if len(slices.Compact(slices.Clone(answers))) != 1 {
		r.t.Fatalf("the ranks answer %q", answers)
	}
	return answers[0]
}

func (r ranks) answers() (answers []string) {
	r.t.Helper()
	for _, p := range r.processes {
		select {
		case line, open := <-p.Lines:
			if !open {
				r.t.Fatalf("rank %d has ended: %v", slices.Index(r.job, p), p.Wait())
			}
			answers = append(answers, line)
		case <-time.After(patience):
			r.dump()
			r.t.Fatalf("rank %d hangs, after the answers %q", slices.Index(r.job, p), answers)
		}
	}
	return answers
}

func (r ranks) dump() {
	for _, p := range r.job {
		for line := ""; p.Signal(syscall.SIGUSR1) == nil && line != dumped; {
			select {
			case line = <-p.Lines:
			case <-time.After(3 * time.Second):
				line = dumped
			}
		}
	}
}

// want requires of each rank one of the answers.
func (r ranks) want(allowed ...string) {
	r.t.Helper()
	answers := r.answers()
	if slices.ContainsFunc(answers, func(answer string) bool { return !slices.Contains(allowed, answer) }) {
		r.t.Fatalf("the ranks answer %q, want %q", answers, strings.Join(allowed, " or "))
	}
}

// finish has the ranks close their communicators and exit.
func (r ranks) finish() {
	r.t.Helper()
	for _, p := range r.processes {
		p.Dismiss()
	}
	for _, p := range r.processes {
		_, err := output(r.t, p)
		check(r.t, err)
	}
}

// refused requires that each process fail to join, with all these words in its error.
func (r ranks) refused(words ...string) {
	r.t.Helper()
	for _, p := range r.processes {
		if lines, err := output(r.t, p); err == nil || len(lines) > 0 {
			r.t.Errorf("a process printed %q and ended with %v", lines, err)
		}
		for _, word := range words {
			if !strings.Contains(p.Stderr(), word) {
				r.t.Errorf("the error %q lacks %q", p.Stderr(), word)
			}
		}
	}
}
