//go:build unix && !linux

package launch

import (
	"io"
	"os"
	"os/signal"
	"syscall"
)

// A new session is a new process group too, and may read the terminal.
func processAttributes(stdin io.Reader) *syscall.SysProcAttr {
	terminal := isOurTerminal(stdin)
	return &syscall.SysProcAttr{Setsid: terminal, Setpgid: !terminal}
}

func isExiting(int) bool { return false }

func isIgnored(sig os.Signal) bool { return signal.Ignored(sig) }
