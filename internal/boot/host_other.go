//go:build !linux

package boot

// HostID is equal for two processes when they share a network stack, and so a
// loopback interface.
func HostID() string { return hostIDFromInterfaces() }
