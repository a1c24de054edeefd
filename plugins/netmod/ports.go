package netmod

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"syscall"

	"github.com/troupe/troupe/faults"
)

// Ports is a range of ports, with both its ends. The zero value allows any port.
type Ports struct{ First, Last uint16 }

// Bind calls listen for ports of Config.Ports at Config.IP, until one is not in use, and returns
// what it gives. Where any port is allowed it passes port 0. If all are in use, the error says so.
func Bind[Socket any](config Config, listen func(netip.AddrPort) (Socket, error)) (Socket, error) {
	var none Socket
	ip, ports := config.IP.Unmap(), config.Ports
	if !ip.IsValid() || ip.IsUnspecified() {
		return none, fmt.Errorf("%w: a netmod needs one address of this host to listen on, not %v", faults.ErrArgument, config.IP)
	}
	// Starting anywhere keeps the processes of a host apart, and a newcomer off the port that a dead rank has just left.
	count := int(ports.Last-ports.First) + 1
	start := rand.IntN(count)
	for i := range count {
		socket, err := listen(netip.AddrPortFrom(ip, ports.First+uint16((start+i)%count)))
		if ports == (Ports{}) || !isInUse(err) {
			return socket, err
		}
	}
	return none, fmt.Errorf("%w: every port of TROUPE_PORTS (%d-%d) is in use at %v; a host needs one for each process, netmod plugin and open port",
		faults.ErrArgument, ports.First, ports.Last, ip)
}

func isInUse(err error) bool {
	const inUseOnWindows = syscall.Errno(10048)
	return errors.Is(err, syscall.EADDRINUSE) || runtime.GOOS == "windows" && errors.Is(err, inUseOnWindows)
}
