// Package network is what the packages beneath it need from the operating
// system: a host's identity, TCP, and the clock that heartbeats follow. A test
// fills that seam with an in-memory network, and runs everything else unchanged.
package network

import (
	"context"
	"net"
	"time"
)

// Stack is one process's network and clock.
type Stack interface {
	// Host is equal for two processes when they share a kernel and a network
	// namespace, and so a loopback interface.
	Host() string
	// Native reports whether connections are the kernel's own sockets. Only then
	// can they be polled, or processes of one host share memory.
	Native() bool
	// Listen and Dial take addresses of the form "IP:PORT". Their listeners and
	// connections have a *net.TCPAddr, and a connection has SetLinger as a *net.TCPConn does.
	Listen(ctx context.Context, address string) (net.Listener, error)
	Dial(ctx context.Context, address string) (net.Conn, error)
	// After is [time.After], for the timers that a frozen process would not see fire.
	After(d time.Duration) <-chan time.Time
}

// System is the operating system's Stack.
type System struct{}

// Host implements Stack. Host names play no part: containers share them, and one host may have several.
func (System) Host() string { return hostID() }

// Native implements Stack.
func (System) Native() bool { return true }

// Listen implements Stack.
func (System) Listen(ctx context.Context, address string) (net.Listener, error) {
	// Go listens with Multipath TCP by default, which only lengthens the path here.
	var options net.ListenConfig
	options.SetMultipathTCP(false)
	return options.Listen(ctx, "tcp", address)
}

// Dial implements Stack.
func (System) Dial(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// After implements Stack.
func (System) After(d time.Duration) <-chan time.Time { return time.After(d) }

// OrSystem returns the stack, or the system's if it is nil.
func OrSystem(stack Stack) Stack {
	if stack == nil {
		return System{}
	}
	return stack
}
