package launch

import (
	"io"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Signals lists what a command should catch and pass to [Spec].Signals.
func Signals() []os.Signal { return []os.Signal{os.Interrupt, syscall.SIGTERM} }

func processAttributes(io.Reader) *syscall.SysProcAttr { return nil }

// The console gives Ctrl-C to the ranks itself, and killing is the only other signal.
func signalRank(process *os.Process, sig os.Signal) {
	if sig != os.Interrupt {
		_ = process.Kill()
	}
}

func followStop(os.Signal) {}

func isExiting(int) bool { return false }

// Pipes have no deadlines here, and are read to their end.
func copyBuffered(io.Writer, *os.File) {}

// keeper holds each rank in a job object, whose processes Windows ends when
// its handle is closed, by sweep or by the launcher's death.
type keeper struct {
	mu   sync.Mutex
	jobs map[int]windows.Handle
}

func newKeeper(int, string) *keeper { return &keeper{jobs: map[int]windows.Handle{}} }

// add fails only for a rank that has already exited, or where job objects are forbidden.
func (k *keeper) add(rank int, process *os.Process) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, _ = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	_ = process.WithHandle(func(handle uintptr) { _ = windows.AssignProcessToJobObject(job, windows.Handle(handle)) })
	k.mu.Lock()
	defer k.mu.Unlock()
	k.jobs[rank] = job
}

func (k *keeper) sweep(rank, _ int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if job, ok := k.jobs[rank]; ok {
		_ = windows.CloseHandle(job)
	}
}

func (k *keeper) close() {}
