//go:build !windows

package sys

import (
	"fmt"
	"syscall"
)

// ErrConnectionRefused is the kernel's word that nothing listens at an address.
const ErrConnectionRefused = syscall.ECONNREFUSED

// DescriptorLimit names this process's limit on descriptors, for the end of an error's text.
func DescriptorLimit() string {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // it fails only for a bad argument
	return fmt.Sprintf(" (ulimit -n is %d)", limit.Cur)
}
