package sys

import (
	"bytes"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Unfiltered reports whether the calling thread is known to have no seccomp filter. A filter may kill
// the process for a system call, as systemd's do, and nothing tells beforehand for which. So calls that
// only add speed, and that filters single out, are made only without one. It allocates nothing.
func Unfiltered() bool {
	var buffer [4096]byte
	return bytes.Contains(readShortFile([]byte("/proc/thread-self/status\x00"), buffer[:]), []byte("\nSeccomp:\t0\n"))
}

// readShortFile returns the start of a file, or nothing. The path ends in a NUL.
func readShortFile(path, buffer []byte) []byte {
	here := unix.AT_FDCWD
	fd, _, errno := unix.RawSyscall(unix.SYS_OPENAT, uintptr(here), uintptr(unsafe.Pointer(&path[0])), unix.O_RDONLY|unix.O_CLOEXEC)
	if errno != 0 {
		return nil
	}
	defer unix.Close(int(fd))
	n, _, errno := unix.RawSyscall(unix.SYS_READ, fd, uintptr(unsafe.Pointer(&buffer[0])), uintptr(len(buffer)))
	if errno != 0 {
		return nil
	}
	return buffer[:n]
}
