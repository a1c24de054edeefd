// Command netmod-unix is a whole netmod: it links the processes of one host
// through Unix sockets. Build it as troupe-netmod-unix to load it by name.
package main

import (
	"context"
	"crypto/rand"
	"net"

	"github.com/troupe/troupe/plugins/netmod"
)

func main() {
	netmod.Serve(netmod.Netmod{
		Name:    "unix",
		Version: "1.0.0",
		Settings: []netmod.Setting{{
			Name:        "prefix",
			Default:     "@troupe-",
			Description: "how socket names begin: @ needs no file on Linux; elsewhere give a path, such as /tmp/troupe-",
		}},
		// Without HandOver the plugin pumps the bytes, which works for any
		// net.Conn. These are plain sockets, so HandOver: true would work too.
		Listen: listen,
		Dial:   dial,
	})
}

func listen(ctx context.Context, config netmod.Config) (net.Listener, error) {
	var options net.ListenConfig
	return options.Listen(ctx, "unix", config.Settings["prefix"]+rand.Text())
}

func dial(ctx context.Context, _ netmod.Config, address string) (net.Conn, error) {
	var dialer net.Dialer
	return dialer.DialContext(ctx, "unix", address)
}
