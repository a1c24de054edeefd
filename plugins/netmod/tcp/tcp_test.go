package tcp_test

import (
	"errors"
	"net/netip"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/net/nettest"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins/internal/plugintest"
	"github.com/troupe/troupe/plugins/netmod"
	"github.com/troupe/troupe/plugins/netmod/netmodtest"
	"github.com/troupe/troupe/plugins/netmod/tcp"
)

func TestMain(m *testing.M) {
	if plugintest.Role() != "" {
		netmod.Serve(tcp.New())
	}
	goleak.VerifyTestMain(m)
}

func TestLinkedIn(t *testing.T) { netmodtest.Run(t, tcp.New()) }

func TestAsPlugin(t *testing.T) {
	netmodtest.RunExecutable(t, plugintest.Install(t, "troupe-netmod-tcp"))
}

func TestListensOnTheGivenAddressOnly(t *testing.T) {
	addresses := []string{"127.0.0.1", "::ffff:127.0.0.1"}
	if nettest.SupportsIPv6() {
		addresses = append(addresses, "::1")
	}
	for _, text := range addresses {
		config := netmod.Config{IP: netip.MustParseAddr(text)}
		listener, err := tcp.New().Listen(t.Context(), config)
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		if got := netip.MustParseAddrPort(listener.Addr().String()).Addr(); got != config.IP.Unmap() {
			t.Errorf("given %s, it listens on %s", text, got)
		}
		conn, err := tcp.New().Dial(t.Context(), config, listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		conn.Close()
	}
	for _, ip := range []netip.Addr{{}, netip.IPv4Unspecified(), netip.IPv6Unspecified()} {
		if _, err := tcp.New().Listen(t.Context(), netmod.Config{IP: ip}); !errors.Is(err, faults.ErrArgument) {
			t.Errorf("listening on %v: %v", ip, err)
		}
	}
}
