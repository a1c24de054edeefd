//go:build unix && !linux

package launch

import (
	"io"
	"syscall"
)

// A new session is a new process group too, and may read the terminal.
func processAttributes(stdin io.Reader) *syscall.SysProcAttr {
	terminal := isOurTerminal(stdin)
	return &syscall.SysProcAttr{Setsid: terminal, Setpgid: !terminal}
}
