package rendezvous

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network"
)

func ipOf(addr net.Addr) netip.Addr { return addr.(*net.TCPAddr).AddrPort().Addr().Unmap() }

// splitAddr checks the address of a rendezvous.
func splitAddr(name, addr string) (host, port string, err error) {
	host, port, err = net.SplitHostPort(addr)
	number, portErr := strconv.ParseUint(port, 10, 16)
	ip, _ := netip.ParseAddr(host)
	if err != nil || portErr != nil || number == 0 || host == "" || ip.IsUnspecified() {
		return "", "", fmt.Errorf("%w: %s is %q, but must be rank 0's host and a port, such as node0:7400 or [2001:db8::7]:7400",
			faults.ErrArgument, name, addr)
	}
	return host, port, nil
}

func errNeedsSecret(where string) error {
	return fmt.Errorf("%w: %s is not on loopback, so %s must be set, to the same random text on every rank",
		faults.ErrArgument, where, envSecret)
}

// loopbackFor resolves host, and returns its address if it has only loopback
// ones. A job with no secret may meet nowhere else.
func loopbackFor(ctx context.Context, name, host string) (netip.Addr, error) {
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil || slices.ContainsFunc(ips, func(ip netip.Addr) bool { return !ip.IsLoopback() }) {
		return netip.Addr{}, errNeedsSecret(name + "'s host " + host)
	}
	// Every rank must pick the same one.
	return slices.MinFunc(ips, func(a, b netip.Addr) int { return a.Unmap().Compare(b.Unmap()) }).Unmap(), nil
}

// listenHost says where rank 0 listens when the others dial host; empty is
// everywhere. A name can't be trusted to resolve here as it does for them: it
// is often a loopback address on its own host, or not yet in the DNS. An
// address that this host doesn't have is one that is forwarded to it.
func listenHost(host string) string {
	ip, err := netip.ParseAddr(host)
	if err != nil {
		return ""
	}
	own, _ := network.Addresses()
	if local, found := network.Find(own, ip); found || ip.IsLoopback() {
		return local.String()
	}
	return ""
}

// ownNetworks lists the addresses at which other hosts might reach this one, IPv4 first.
func ownNetworks() (networks []netip.Prefix) {
	own, _ := network.Addresses() // the callers explain an empty list
	for _, a := range own {
		if a.Outward && a.IP.IsGlobalUnicast() {
			networks = append(networks, a.Network)
		}
	}
	slices.SortStableFunc(networks, func(a, b netip.Prefix) int { return cmp.Compare(a.Addr().BitLen(), b.Addr().BitLen()) })
	return networks
}

// soleLinkLocal returns this host's link-local address, unless it has several to choose from.
func soleLinkLocal() netip.Addr {
	own, _ := network.Addresses()
	own = slices.DeleteFunc(own, func(a network.Address) bool { return !a.Outward || !network.NeedsZone(a.IP) })
	if len(own) == 0 || slices.ContainsFunc(own, func(a network.Address) bool { return a.IP.Zone() != own[0].IP.Zone() }) {
		return netip.Addr{}
	}
	return own[0].IP
}

// chooseIP picks a host's address where there is no rendezvous to reach: the
// one whose network holds the most other hosts. An address that several hosts
// have, as with a container bridge, leads to none of them.
func chooseIP(host string, networks map[string][]netip.Prefix) (best netip.Addr) {
	owners := map[netip.Addr]map[string]bool{}
	for owner, prefixes := range networks {
		for _, prefix := range prefixes {
			if owners[prefix.Addr()] == nil {
				owners[prefix.Addr()] = map[string]bool{}
			}
			owners[prefix.Addr()][owner] = true
		}
	}
	unique := func(p netip.Prefix) bool { return len(owners[p.Addr()]) == 1 }
	mostNeighbours := -1
	for _, candidate := range networks[host] {
		neighbours := 0
		for _, prefixes := range networks {
			if slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return unique(p) && candidate.Contains(p.Addr()) }) {
				neighbours++
			}
		}
		if unique(candidate) && neighbours > mostNeighbours {
			best, mostNeighbours = candidate.Addr(), neighbours
		}
	}
	return best
}

var errNoAddress = fmt.Errorf("%w: the job spans hosts or network namespaces, but no address of this one is known to reach the others: set TROUPE_IP",
	faults.ErrArgument)
