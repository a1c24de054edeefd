package sys

import "unsafe"

// Pause goes in a loop that polls memory. The loop then ends sooner, and leaves more of a shared core to its sibling.
func Pause()

// PrefetchToWrite starts to take cache lines away from other cores.
//
//go:noescape
func PrefetchToWrite(lines unsafe.Pointer, count int)
