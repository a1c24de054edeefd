package netmod_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins/netmod"
	"github.com/troupe/troupe/plugins/netmod/tcp"
)

func ExampleBind() {
	config := netmod.Config{IP: netip.MustParseAddr("127.0.0.1")} // as given to a netmod's Listen
	listener, err := netmod.Bind(config, func(at netip.AddrPort) (net.Listener, error) {
		return net.Listen("tcp", at.String())
	})
	if err != nil {
		panic(err)
	}
	defer listener.Close()
	fmt.Println(listener.Addr().(*net.TCPAddr).IP)
	// Output: 127.0.0.1
}

func TestBindUsesEveryPortOnce(t *testing.T) {
	config := netmod.Config{IP: netip.MustParseAddr("::1"), Ports: netmod.Ports{First: 65526, Last: 65535}}
	taken := map[uint16]bool{}
	listen := func(at netip.AddrPort) (uint16, error) {
		if taken[at.Port()] {
			return 0, syscall.EADDRINUSE
		}
		taken[at.Port()] = true
		return at.Port(), nil
	}
	for range 10 {
		if port, err := netmod.Bind(config, listen); err != nil || port < config.Ports.First {
			t.Fatalf("got %d, %v", port, err)
		}
	}
	if _, err := netmod.Bind(config, listen); !errors.Is(err, faults.ErrArgument) {
		t.Errorf("with no port left: %v", err)
	}
}

func TestANetmodThatIgnoresThePortsIsRefused(t *testing.T) {
	careless := tcp.New()
	careless.Name, careless.Listen = "careless", func(context.Context, netmod.Config) (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") }
	_, err := comm.New(t.Context(), 1, comm.WithLinkedNetmod(careless), comm.WithNetmod("careless"), comm.WithVar("ports", "17501-17599"))
	if !errors.Is(err, faults.ErrArgument) || !strings.Contains(err.Error(), "outside TROUPE_PORTS") {
		t.Errorf("got %v", err)
	}
}
