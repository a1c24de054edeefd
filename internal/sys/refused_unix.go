//go:build !windows

package sys

import "syscall"

// ErrConnectionRefused is the kernel's word that nothing listens at an address.
const ErrConnectionRefused = syscall.ECONNREFUSED
