package sys

import (
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Spread moves the calling thread, which shares its CPU with a runnable one, to another
// if that proves one idle. It leaves the thread's affinity as it was, and reports whether it moved.
//
// A kernel that packs work onto few CPUs can leave two ranks taking turns on one for seconds.
func Spread() bool {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed unix.CPUSet
	var current uint32
	if unix.SchedGetaffinity(0, &allowed) != nil || allowed.Count() < 2 || runnable() > allowed.Count() {
		return false
	}
	_, _, _ = unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&current)), 0, 0)
	others := allowed
	others.Clear(int(current))
	return unix.SchedSetaffinity(0, &others) == nil && unix.SchedSetaffinity(0, &allowed) == nil
}

// runnable returns how many of the host's threads run or wait to, or a huge number if that is unknown.
func runnable() int {
	threads, load := 1<<30, 0.0
	text, _ := os.ReadFile("/proc/loadavg")
	_, _ = fmt.Sscanf(string(text), "%f %f %f %d/", &load, &load, &load, &threads)
	return threads
}
