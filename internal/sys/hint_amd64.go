package sys

// Pause goes in a loop that polls memory. The loop then ends sooner, and leaves more of a shared core to its sibling.
func Pause()

// copyLinesUncached copies whole cache lines to the start of one. Later stores come after it.
//
//go:noescape
func copyLinesUncached(to, from []byte)
