//go:build !amd64

package sys

// Pause goes in a loop that polls memory. Here it does nothing.
func Pause() {}
