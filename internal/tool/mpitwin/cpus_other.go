//go:build !linux

package mpitwin

import "os/exec"

// OwnCPUs lists those that this process may run on, or nothing if that is unknown.
func OwnCPUs() []int { return nil }

func runOn(cmd *exec.Cmd, _ []int) error { return cmd.Run() }
