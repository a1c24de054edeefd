// Package sys holds the raw system calls of the links: shared memory,
// doorbells, reading another process, and sockets that a waiter polls. They are
// Linux's. Elsewhere [Supported] is false, and links use their portable forms.
// It imports nothing of Troupe's.
package sys

import (
	"sync/atomic"
	"unsafe"
)

// AddressOf returns where a word on the heap lies, for another process to read it.
func AddressOf(word *atomic.Uint64) uint64 { return uint64(uintptr(unsafe.Pointer(word))) }

// Quota is a limit on the CPU time of all the processes in a cgroup.
type Quota struct {
	Cgroup uint64 // its inode, which is the same in every namespace
	CPUs   float64
}
