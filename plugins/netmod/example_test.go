package netmod_test

import (
	"context"
	"fmt"
	"net"
	"net/netip"

	"github.com/troupe/troupe/plugins/netmod"
	"github.com/troupe/troupe/plugins/netmod/quic"
)

func ExampleNetmod_Resolve() {
	fmt.Println(quic.New().Resolve(map[string]string{"Idle-Timeout": "5s"}))
	// Output: map[idle_timeout:5s] <nil>
}

// This is the main function of a netmod for multipath TCP. Build it as troupe-netmod-mptcp.
func ExampleServe() {
	var listening net.ListenConfig
	var dialer net.Dialer
	listening.SetMultipathTCP(true)
	dialer.SetMultipathTCP(true)
	netmod.Serve(netmod.Netmod{
		Name:     "mptcp",
		Version:  "1.0.0",
		HandOver: true,
		Listen: func(ctx context.Context, config netmod.Config) (net.Listener, error) {
			return listening.Listen(ctx, "tcp", netip.AddrPortFrom(config.IP, 0).String())
		},
		Dial: func(ctx context.Context, _ netmod.Config, address string) (net.Conn, error) {
			return dialer.DialContext(ctx, "tcp", address)
		},
	})
}
