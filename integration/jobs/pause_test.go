//go:build linux

package jobs

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/integration/internal/crew"
)

// pluginOf returns the child of a process that goes by this name.
func pluginOf(t *testing.T, host *crew.Process, name string) int {
	t.Helper()
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", host.Pid))
	check(t, err)
	if len(threads) == 0 {
		t.Skip("this kernel doesn't list a process's children")
	}
	for _, thread := range threads {
		children, _ := os.ReadFile(thread) // the thread may have ended
		for child := range strings.FieldsSeq(string(children)) {
			if argv, _ := os.ReadFile("/proc/" + child + "/cmdline"); strings.Contains(string(argv), name) {
				pid, err := strconv.Atoi(child)
				check(t, err)
				return pid
			}
		}
	}
	t.Fatalf("process %d has no %s", host.Pid, name)
	return 0
}

// A starved plugin misses QUIC's idle timeout, which must cost its links and nothing else.
func TestAQUICLinkThatTimesOutIsRestored(t *testing.T) {
	t.Parallel()
	log := newEventLog(t)
	job := startJob(t, 2, byLauncher, append(log.settings(), "TROUPE_NETMOD=quic", "TROUPE_NETMOD_QUIC_IDLE_TIMEOUT=500ms", endlessTimeout)...)
	sum := fmt.Sprint("sum ", 1<<20/8, " ring")
	job.do(sum).want("2")
	paused := pluginOf(t, job.job[1], crew.QUICPlugin)
	check(t, syscall.Kill(paused, syscall.SIGSTOP))
	job.do(sum)
	eventually(t, "the link to break", func() bool {
		text, _ := os.ReadFile(log.path) // its last line may be half written
		return strings.Contains(string(text), faults.ProcsCommError)
	})
	_ = syscall.Kill(paused, syscall.SIGCONT) // on a slow machine, its host has replaced it by now
	job.want("2")
	job.do("failed").want("[]")
	job.finish()
}
