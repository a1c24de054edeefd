//go:build unix

package main

import (
	"os/signal"
	"syscall"
)

// When a rank ends, troupe run ends its process group and stops reading its output.
func init() {
	detached = &syscall.SysProcAttr{Setpgid: true}
	signal.Ignore(syscall.SIGPIPE)
}
