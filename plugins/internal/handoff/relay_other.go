//go:build !linux

package handoff

import "net"

// relay takes no connection here, so each gets a pump of its own.
type relay struct{}

func (*relay) take(_, _ net.Conn) bool { return false }
func (*relay) drain() []chan struct{}  { return nil }
