//go:build linux

package jobs

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/troupe/troupe/integration/internal/crew"
	"github.com/troupe/troupe/internal/tool/launch"
)

// playLauncher runs its arguments as a job of four, as troupe run does.
func playLauncher() error {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT)
	status, err := launch.Run(context.Background(), launch.Spec{
		N: 4, Program: os.Args[1], Args: os.Args[2:], Stdout: os.Stdout, Stderr: os.Stderr, Signals: signals,
	})
	if err == nil && status != 0 {
		return fmt.Errorf("status %d", status)
	}
	return err
}

func descendants(t *testing.T, pid int) (all []*process.Process) {
	t.Helper()
	children, err := (&process.Process{Pid: int32(pid)}).Children()
	check(t, err)
	for _, child := range children {
		all = append(append(all, child), descendants(t, int(child.Pid))...)
	}
	return all
}

func TestSignalLeavesNoProcessOrFile(t *testing.T) {
	for _, victim := range []string{"launcher", "rank"} {
		for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
			t.Run(fmt.Sprint(victim, " ", signal), func(t *testing.T) {
				temp, logs := t.TempDir(), t.TempDir()
				env := []string{"TMPDIR=" + temp, "TROUPE_PUBLISHERS=file", "TROUPE_PUBLISHER_FILE_PATH=" + logs + "/events"}
				cmd := command(env, program("launcher"), program("rank"), "drill 1", "swap "+program(crew.QUICPlugin), "sum", "recv -1")
				cmd.Dir = temp
				launcher := start(t, cmd, nil)
				job := ranks{t: t, processes: []*crew.Process{launcher}}
				for sums := 0; sums < 4; {
					if strings.HasSuffix(job.answer(), "sum: 4") {
						sums++
					}
				}

				everyone, target, plugins := descendants(t, launcher.Pid), launcher.Pid, 0
				for _, p := range everyone {
					argv, err := p.CmdlineSlice()
					check(t, err)
					if argv[0] == program("rank") && victim == "rank" {
						target = int(p.Pid)
					}
					if strings.HasPrefix(argv[0], program("troupe-")) {
						plugins++
					}
				}
				if plugins != 8 {
					t.Fatalf("%d plugins run, want two for each rank", plugins)
				}
				check(t, syscall.Kill(target, signal))
				if _, err := output(t, launcher); err == nil {
					t.Error("the launcher reports success")
				}
				for _, p := range everyone {
					eventually(t, fmt.Sprintf("process %d to end", p.Pid), func() bool {
						states, err := p.Status()
						return err != nil || states[0] == process.Zombie
					})
				}
				if files, _ := os.ReadDir(temp); len(files) > 0 {
					t.Errorf("files are left: %v", files)
				}
			})
		}
	}
}
