package sys

import "unsafe"

// Pause goes in a loop that polls memory. The loop then ends sooner, and leaves more of a shared core to its sibling.
func Pause()

// copyLinesUncached copies whole cache lines to the start of one. Later stores come after it.
//
//go:noescape
func copyLinesUncached(to, from []byte)

// Prefetch starts to fetch the cache line at p, and doesn't wait for it.
//
//go:noescape
func Prefetch(p unsafe.Pointer)

// PrefetchToWrite is Prefetch that also takes the line from other cores' caches, as a store would.
//
//go:noescape
func PrefetchToWrite(p unsafe.Pointer)
