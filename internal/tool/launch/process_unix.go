//go:build unix

package launch

import (
	"io"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxPipeBytes is the most that an unprivileged process can make a pipe hold.
const maxPipeBytes = 1 << 20

// Signals lists what a command should catch and pass to [Spec].Signals. It leaves out those that
// are ignored, as under nohup or in a script's background job: catching one would undo that, for the ranks too.
func Signals() []os.Signal {
	return slices.DeleteFunc([]os.Signal{
		syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT,
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTSTP, syscall.SIGCONT,
	}, func(sig os.Signal) bool { return sig != syscall.SIGCONT && isIgnored(sig) })
}

// signalRank signals the rank's group, so that a wrapper script's children hear too.
func signalRank(process *os.Process, sig os.Signal) {
	number, ok := sig.(syscall.Signal)
	if !ok {
		return
	}
	if number == syscall.SIGTSTP {
		number = syscall.SIGSTOP
	}
	// An error means that the group is gone, or that the rank has left it.
	if syscall.Kill(-process.Pid, number) != nil {
		_ = process.Signal(number)
	}
	if ends(sig) || sig == syscall.SIGHUP {
		signalRank(process, syscall.SIGCONT) // a stopped rank would not act on it
	}
}

func followStop(sig os.Signal) {
	if sig == syscall.SIGTSTP {
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	}
}

// isOurTerminal reports whether a rank that read stdin from its own process
// group would be stopped as a background job.
func isOurTerminal(stdin io.Reader) (is bool) {
	file, ok := stdin.(*os.File)
	if !ok {
		return false
	}
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_, err := unix.IoctlGetInt(int(fd), unix.TIOCGPGRP)
			is = err == nil
		})
	}
	return is
}

// copyBuffered copies what a pipe holds now, and never waits for more.
func copyBuffered(w io.Writer, pipe *os.File) {
	raw, err := pipe.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		buf := make([]byte, 64<<10)
		for copied := 0; copied < maxPipeBytes; {
			n, _ := syscall.Read(int(fd), buf) // a pipe that Go polls doesn't block
			if n <= 0 {
				return
			}
			_, _ = w.Write(buf[:n])
			copied += n
		}
	})
}
