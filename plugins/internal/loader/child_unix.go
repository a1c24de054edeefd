//go:build unix

package loader

import (
	"os"
	"os/signal"
	"strings"
	"syscall"
)

func killGroup(process *os.Process) {
	if process.Signal(syscall.Signal(0)) == nil { // once reaped, its id may be another's
		_ = syscall.Kill(-process.Pid, syscall.SIGKILL)
		_ = process.Kill()
	}
}

func wasKilled(state *os.ProcessState) bool {
	if state == nil {
		return false
	}
	status, ok := state.Sys().(syscall.WaitStatus)
	return ok && status.Signaled() && status.Signal() == syscall.SIGKILL
}

// surviveBrokenPipes lets a plugin whose host has died finish cleaning up, even if it logs.
func surviveBrokenPipes() { signal.Ignore(syscall.SIGPIPE) }

// socketParent returns the temporary directory, unless a socket's path in it would pass
// the limit of 104 bytes, or hold the bar that parts the fields of go-plugin's handshake.
func socketParent() string {
	if dir := os.TempDir(); len(dir) <= 64 && !strings.Contains(dir, "|") {
		return dir
	}
	return "/tmp"
}
