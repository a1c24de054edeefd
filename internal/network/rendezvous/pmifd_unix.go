//go:build unix

package rendezvous

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/faults"
)

// claimPMI returns a copy of the inherited PMI socket, once per process.
//
// The original stays open: closing it early would make the launcher end the
// job before an error is printed, and would free its number for another file
// that a second start would then write to. Its close-on-exec flag, which no
// inherited descriptor has, marks it as used and keeps it from child processes.
func claimPMI(number string) (net.Conn, error) {
	fd, err := strconv.Atoi(number)
	if err != nil {
		return nil, fmt.Errorf("%w: PMI_FD is %q, not a descriptor", faults.ErrArgument, number)
	}
	if _, err := unix.Getsockname(fd); err != nil {
		return nil, fmt.Errorf("%w: PMI_FD is %d, but no such socket was passed on to this process: %w", faults.ErrArgument, fd, err)
	}
	syscall.ForkLock.Lock()
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	unix.CloseOnExec(fd)
	syscall.ForkLock.Unlock()
	if err != nil || flags&unix.FD_CLOEXEC != 0 {
		return nil, fmt.Errorf("%w: PMI_FD %d is used up, or wasn't passed on to this process: under PMI_FD a process joins once, "+
			"so derive further communicators from the first", faults.ErrArgument, fd)
	}
	duplicate, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("copying PMI_FD: %w", err)
	}
	file := os.NewFile(uintptr(duplicate), "PMI_FD")
	defer file.Close()
	return net.FileConn(file)
}

// inheritedSocket identifies the socket at a descriptor, or is empty unless claimPMI would take it.
func inheritedSocket(number string) string {
	fd, err := strconv.Atoi(number)
	if err != nil {
		return ""
	}
	var file unix.Stat_t
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	if err != nil || flags&unix.FD_CLOEXEC != 0 || unix.Fstat(fd, &file) != nil || file.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return ""
	}
	return fmt.Sprint(file.Ino)
}
