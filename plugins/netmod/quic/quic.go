// Package quic is the netmod for QUIC. Links are encrypted, and each end proves
// that it knows the job's key. It imports only faults and the netmod contract.
package quic

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"time"

	quicgo "github.com/quic-go/quic-go"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins/netmod"
)

const (
	handshakeLimit = 5 * time.Second
	receiveWindow  = 16 << 20
	packetSize     = 1200 // which every path that carries QUIC must pass
)

// New returns the QUIC netmod. It listens on a free UDP port of Config.Ports, at Config.IP alone.
func New() netmod.Netmod {
	return netmod.Netmod{
		Name: "quic", Version: "1.0.0", Listen: listen, Dial: dial,
		Settings: []netmod.Setting{{
			Name: "idle_timeout", Default: "2s",
			Description: "the silence after which a link is redialled; an idle link is probed four times as often",
		}},
	}
}

func configure(config netmod.Config) (*tls.Config, *quicgo.Config, error) {
	settings, err := New().Resolve(config.Settings)
	if err != nil {
		return nil, nil, err
	}
	idle, err := time.ParseDuration(settings["idle_timeout"])
	if err != nil || idle < 100*time.Millisecond {
		return nil, nil, fmt.Errorf("%w: quic's idle_timeout is %q, not a time of 100ms or more, such as 2s",
			faults.ErrArgument, settings["idle_timeout"])
	}
	security, err := securityFrom(config.Key)
	return security, &quicgo.Config{
		HandshakeIdleTimeout: handshakeLimit, MaxIdleTimeout: idle, KeepAlivePeriod: idle / 4,
		// quic-go never shrinks its packets again, so a path that narrowed would stall. And an ICMP
		// answer to one of its probes is a read error on a connected socket, which ends the link.
		InitialPacketSize: packetSize, DisablePathMTUDiscovery: true,
		MaxIncomingStreams: 1, MaxIncomingUniStreams: 1,
		InitialStreamReceiveWindow: receiveWindow / 8, MaxStreamReceiveWindow: receiveWindow,
		InitialConnectionReceiveWindow: receiveWindow / 4, MaxConnectionReceiveWindow: 2 * receiveWindow,
	}, err
}

// dial gives each link a connected socket of its own. The kernel then reports a
// peer whose process is gone at the next packet, long before any timeout.
func dial(ctx context.Context, config netmod.Config, address string) (net.Conn, error) {
	security, tuning, err := configure(config)
	if err != nil {
		return nil, err
	}
	peer, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, fmt.Errorf("%w: quic address: %w", faults.ErrArgument, err)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	udp, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(peer))
	if err != nil {
		return nil, err
	}
	endpoint := newEndpoint(udp)
	session, err := endpoint.transport.Dial(ctx, udp.RemoteAddr(), security, tuning)
	var stream *quicgo.Stream
	if err == nil {
		stream, err = session.OpenStreamSync(ctx)
	}
	if err == nil {
		_, err = stream.Write([]byte{0}) // the peer learns of a stream from its first byte
	}
	if err != nil {
		endpoint.release()
		return nil, fmt.Errorf("dial quic %s: %w", address, err)
	}
	return newConn(endpoint, session, stream), nil
}
