// Package loader finds, starts and supervises plugins of either kind, and holds
// the plugin's half of the same protocol. It imports only faults and handoff.
//
// The protocol is go-plugin's gRPC with JSON in each message. go-plugin's
// net/rpc would not do: it can't cancel a call, and it prints to the host's
// standard error when a plugin dies.
package loader

import (
	"errors"
	"log/slog"

	"github.com/asynkron/protoactor-go/actor"
	plugin "github.com/hashicorp/go-plugin"
)

// ErrFailed is the class of a plugin that crashed or froze.
var ErrFailed = errors.New("plugin failed")

const protocolVersion = 1

func handshake() plugin.HandshakeConfig {
	return plugin.HandshakeConfig{
		ProtocolVersion:  protocolVersion,
		MagicCookieKey:   "STARTED_BY_TROUPE",
		MagicCookieValue: "plugin",
	}
}

// Options mirrors plugins.Options, which documents it.
type Options struct {
	Path      string
	SHA256    map[string]string
	Settings  func(plugin string) map[string]string
	System    *actor.ActorSystem
	Logger    *slog.Logger
	OnRestart func()
	OnFailure func(error)
}

func (o Options) logger() *slog.Logger {
	if o.Logger == nil {
		return slog.New(slog.DiscardHandler)
	}
	return o.Logger
}

// Kind says which contract a plugin serves.
type Kind string

// The kinds of plugin.
const (
	Netmod    Kind = "netmod"
	Publisher Kind = "publisher"
)

// prefix begins the file name of a plugin that can be loaded by name.
func (k Kind) prefix() string {
	if k == Publisher {
		return "troupe-ftb-"
	}
	return "troupe-netmod-"
}

// Description is what a plugin says of itself.
type Description struct {
	Kind     Kind
	Name     string
	Version  string
	Settings []Setting
	// NoTimeout is that of an ftb.Publisher.
	NoTimeout bool
}
