package rendezvous

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network"
)

// venue is where a rendezvous may be: on one host, at one of a few ports.
type venue struct {
	host  string
	ports []string
}

// findVenue checks the address of the rendezvous. A job with no secret may meet only on loopback.
func (s seat) findVenue(ctx context.Context, advertised netip.Addr) (venue, error) {
	host, port, err := splitAddr(s.addrName, s.addr)
	if err != nil {
		return venue{}, err
	}
	if len(s.secret) == 0 && advertised.IsValid() && !advertised.IsLoopback() {
		return venue{}, errNeedsSecret("the address " + advertised.String())
	}
	if len(s.secret) == 0 || strings.EqualFold(host, "localhost") {
		ip, err := loopbackFor(ctx, s.addrName, host)
		if err != nil {
			return venue{}, err
		}
		host = ip.String()
	}
	if s.ports == nil {
		return venue{host, []string{port}}, nil
	}
	return venue{host, s.ports}, nil
}

// listen opens rank 0's listener, and returns the address at which rank 0 finds it.
func (v venue) listen(ctx context.Context, stack network.Stack) (listener net.Listener, addr string, err error) {
	at := listenHost(v.host)
	for _, port := range v.ports {
		listener, err = stack.Listen(ctx, net.JoinHostPort(at, port))
		if err == nil {
			return listener, net.JoinHostPort(cmp.Or(at, loopback.String()), port), nil
		}
	}
	return nil, "", fmt.Errorf("%w: rank 0 can't open the rendezvous; if no other rank 0 is running, give %s a free port: %w", faults.ErrArgument, envAddr, err)
}

// addresses lists those that the other ranks try.
func (v venue) addresses(stack network.Stack, advertised netip.Addr) (addrs []string) {
	hosts := []string{v.host}
	if ip, err := netip.ParseAddr(v.host); err == nil {
		hosts = nil
		for _, form := range forms(stack, ip, advertised) {
			hosts = append(hosts, form.String())
		}
	}
	for _, host := range hosts {
		for _, port := range v.ports {
			addrs = append(addrs, net.JoinHostPort(host, port))
		}
	}
	return addrs
}

// forms lists the addresses at which to try ip, from a host that advertises an address of the user's choice or none.
func forms(stack network.Stack, ip, advertised netip.Addr) []netip.Addr {
	if ip == advertised && !network.NeedsZone(ip) {
		// The other end is likely on this host, and not every NAT leads back in.
		if bound, err := network.Bound(stack, ip); err == nil && bound != ip {
			return []netip.Addr{bound, ip}
		}
	}
	return network.Zoned(ip)
}
