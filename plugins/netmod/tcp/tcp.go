// Package tcp is TCP over IPv4 and IPv6 as a netmod for a plugin to serve or to wrap.
// The built-in netmod "tcp" doesn't use it.
package tcp

import (
	"context"
	"net"
	"net/netip"

	"github.com/troupe/troupe/plugins/netmod"
)

// New returns the TCP netmod. It listens on a free one of Config.Ports, at Config.IP alone.
func New() netmod.Netmod {
	return netmod.Netmod{Name: "tcp", Version: "1.0.0", HandOver: true, Listen: listen, Dial: dial}
}

func listen(ctx context.Context, config netmod.Config) (net.Listener, error) {
	// Go listens with Multipath TCP by default, which only lengthens the path here.
	var options net.ListenConfig
	options.SetMultipathTCP(false)
	return netmod.Bind(config, func(at netip.AddrPort) (net.Listener, error) { return options.Listen(ctx, "tcp", at.String()) })
}

func dial(ctx context.Context, _ netmod.Config, address string) (net.Conn, error) {
	var dialer net.Dialer
	return dialer.DialContext(ctx, "tcp", address)
}
