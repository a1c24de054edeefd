package sys

import (
	"bytes"
	"os"
	"runtime"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Spread moves the calling thread, which shares its CPU with a runnable one, to another
// if that proves one idle. It leaves the thread's affinity as it was.
// Under a seccomp filter it does nothing.
//
// A kernel that packs work onto few CPUs can leave two ranks taking turns on one for seconds.
func Spread() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed unix.CPUSet
	var current uint32
	if unix.SchedGetaffinity(0, &allowed) != nil || allowed.Count() < 2 || runnable() > allowed.Count() || !Unfiltered() {
		return
	}
	_, _, _ = unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&current)), 0, 0)
	others := allowed
	others.Clear(int(current))
	if unix.SchedSetaffinity(0, &others) == nil {
		_ = unix.SchedSetaffinity(0, &allowed) // a wider set is never refused
	}
}

const unknownThreads = 1 << 30

// runnable returns how many of the host's threads run or wait to, or unknownThreads.
// It allocates nothing, as a wait must not.
func runnable() int {
	var text [128]byte
	before, _, _ := bytes.Cut(readShortFile([]byte("/proc/loadavg\x00"), text[:]), []byte("/")) // as in "0.20 0.18 0.12 1/80 11206"
	threads, err := strconv.Atoi(string(before[bytes.LastIndexByte(before, ' ')+1:]))
	if err != nil {
		return unknownThreads
	}
	return threads
}

// Yield lets another thread have this CPU.
func Yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// CPUs lists the CPUs that this process may run on.
func CPUs() []int {
	var set unix.CPUSet
	known := unix.SchedGetaffinity(os.Getpid(), &set) == nil
	var cpus []int
	for cpu := range len(set) * 64 {
		if known && set.IsSet(cpu) || !known && cpu < runtime.NumCPU() {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}
