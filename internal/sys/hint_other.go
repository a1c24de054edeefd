//go:build !amd64

package sys

import "unsafe"

// Pause is a hint to the processor, which only amd64 gets.
func Pause() {}

// PrefetchToWrite is a hint to the processor, which only amd64 gets.
func PrefetchToWrite(unsafe.Pointer, int) {}
