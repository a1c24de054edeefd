//go:build !unix

package loader

import (
	"os"
	"syscall"
)

func processAttributes() *syscall.SysProcAttr { return nil }
func killGroup(process *os.Process)           { _ = process.Kill() }
func wasKilled(*os.ProcessState) bool         { return false }
func surviveBrokenPipes()                     {}
func socketParent() string                    { return os.TempDir() }
