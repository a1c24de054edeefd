//go:build !amd64

package sys

import "unsafe"

// Pause is a hint to the processor, which only amd64 gets.
func Pause() {}

// Prefetch is such a hint too.
func Prefetch(unsafe.Pointer) {}

// PrefetchToWrite is such a hint too.
func PrefetchToWrite(unsafe.Pointer) {}

func copyLinesUncached(to, from []byte) { copy(to, from) }
