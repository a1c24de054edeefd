//go:build linux

package jobs

import (
	"bytes"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/sys"
)

// forbidden are systemd's @resources and @debug, as far as every processor has them, and reading other processes.
var forbidden = []uint32{
	unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETATTR, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SETPRIORITY,
	unix.SYS_IOPRIO_SET, unix.SYS_MBIND, unix.SYS_MIGRATE_PAGES, unix.SYS_MOVE_PAGES, unix.SYS_SET_MEMPOLICY,
	unix.SYS_PTRACE, unix.SYS_PERF_EVENT_OPEN, unix.SYS_PIDFD_GETFD, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV,
}

// playSandbox runs its arguments under a filter that kills, as systemd's SystemCallFilter does.
func playSandbox() error {
	const give = unix.BPF_RET | unix.BPF_K
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}} // the call's number
	for _, number := range forbidden {
		filter = append(filter, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: number, Jf: 1},
			unix.SockFilter{Code: give, K: unix.SECCOMP_RET_KILL_PROCESS})
	}
	filter = append(filter, unix.SockFilter{Code: give, K: unix.SECCOMP_RET_ALLOW})
	runtime.LockOSThread() // the filter is this thread's, which is the one that outlives Exec
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	loaded := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(loaded))); errno != 0 {
		return errno
	}
	return syscall.Exec(os.Args[1], os.Args[1:], os.Environ())
}

// playSpreader does what a waiter does only by chance.
func playSpreader() error {
	for range 1000 {
		sys.Spread()
	}
	return nil
}

func TestAJobRunsUnderAFilterThatKills(t *testing.T) {
	t.Parallel()
	job := startRanks(t, 2, byKernel, func(_ int, env []string) *exec.Cmd { return command(env, program("sandbox"), program("rank")) }).joined()
	job.do("netmod").want("shm")
	job.do("drill 1").want("[0 1] after 10 rounds")
	job.do("sum 300000 ring").want("2")
	job.finish()
	check(t, command(nil, program("sandbox"), program("spreader")).Run())

	// The filter does kill, where the user has asked for such a call.
	asked := command([]string{"TROUPE_SHM_PULL=on"}, program("launcher"), program("sandbox"), program("rank"), "sum 300000 ring")
	if out, _ := asked.CombinedOutput(); !bytes.Contains(out, []byte("bad system call")) {
		t.Errorf("with shm_pull=on: %s", out)
	}
}
