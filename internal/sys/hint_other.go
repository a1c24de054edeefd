//go:build !amd64

package sys

// Pause is a hint to the processor, which only amd64 gets.
func Pause() {}

func copyLinesUncached(to, from []byte) { copy(to, from) }
