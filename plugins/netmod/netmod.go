// Package netmod is the contract for Troupe's transports. A [Netmod] can be
// linked into a program, or built as a plugin with [Serve] and started with
// [Load]. It imports only faults and the plugins folder.
package netmod

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins"
	"github.com/troupe/troupe/plugins/internal/loader"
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

	// Listen is called in each process for each world and each swap, so several
	// listeners may be open at once. The listener's Addr().String() is the
	// address that other processes give to Dial.
	Listen func(ctx context.Context, config Config) (net.Listener, error)
	// Dial connects to a listener. As in Listen, ctx bounds the call only.
	Dial func(ctx context.Context, config Config, address string) (net.Conn, error)
}

// Setting declares something that users may set.
type Setting = plugins.Setting

// Config is what Troupe tells a netmod.
type Config struct {
	// IP is the address of this host at which the job's other processes arrive. It
	// is a loopback address unless the job spans hosts. Where they must dial another,
	// as behind NAT, Troupe changes a listener's address of the form "IP:PORT" for Dial.
	IP netip.Addr
	// Ports are those that a listener may take. [Bind] finds a free one.
	Ports Ports
	// Key is for a netmod that verifies its peers. Dial gets the one that the callee's Listen got,
	// which only that job and those that have met it know.
	Key []byte
	// Settings has a value for each declared setting.
	Settings map[string]string
	Logger   *slog.Logger
}

// Resolve returns what belongs in [Config.Settings]: for each declared setting,
// the value given or else its default. In keys, case is ignored and '-' equals
// '_'. It refuses an undeclared key, and a netmod that lacks a name or a function.
func (n Netmod) Resolve(given map[string]string) (map[string]string, error) {
	if n.Name == "" || n.Listen == nil || n.Dial == nil {
		return nil, fmt.Errorf("%w: netmod %q needs a Name, a Listen and a Dial", faults.ErrArgument, n.Name)
	}
	settings, err := loader.Resolve(n.Settings, given)
	if err != nil {
		return nil, fmt.Errorf("netmod %s: %w", n.Name, err)
	}
	return settings, nil
}
