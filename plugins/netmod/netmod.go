// Package netmod is the contract for Troupe's transports. It imports only
// faults and its own folder.
package netmod

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
)

// Netmod is a transport: a way to make reliable byte streams between
// processes. Troupe adds framing, authentication, flow control and redialling.
type Netmod struct {
	Name     string
	Version  string
	Settings []Setting

	// HandOver says that each connection is a plain stream socket, with a
	// SyscallConn method, that Troupe may take and use directly.
	HandOver bool

	// Listen is called once in each process of a job. The listener's
	// Addr().String() is the address that other processes give to Dial.
	Listen func(ctx context.Context, config Config) (net.Listener, error)
	// Dial connects to a listener. As in Listen, ctx bounds the call only.
	Dial func(ctx context.Context, config Config, address string) (net.Conn, error)
}

// Setting declares something that users may set.
type Setting struct {
	Name, Default, Description string
}

// Config is what Troupe tells a netmod.
type Config struct {
	// IP is the address of this host that the job's other processes reach. It
	// is a loopback address unless the job spans hosts.
	IP netip.Addr
	// Key is known to this job's processes alone, for a netmod that verifies its peers.
	Key []byte
	// Settings has a value for each declared setting.
	Settings map[string]string
	Logger   *slog.Logger
}
