//go:build unix && !linux

package loader

import "syscall"

// processAttributes gives a plugin its own process group, so that Ctrl-C leaves
// it to serve its host's shutdown.
func processAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
