package transport

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/plugins/netmod"
)

// advertise puts the built-in listener, which is for those who dial ip, on a card.
func advertise(card *membership.Card, ip netip.Addr, listener net.Addr) {
	bound := listener.(*net.TCPAddr).AddrPort()
	card.Address = listener.String()
	if bound.Addr().Unmap().WithZone("") != ip.WithZone("") {
		card.Address, card.Bound = netip.AddrPortFrom(ip, bound.Port()).String(), bound.Addr().Unmap().String()
	}
}

// reach turns the address of one of a process's listeners into the one to dial from here. A netmod
// knows only what it has bound, so this is where NAT and zones are allowed for, whatever the netmod.
func (n *Node) reach(process *membership.Process, address string) string {
	at, err := netip.ParseAddrPort(address)
	if err != nil {
		return address
	}
	card, ip := n.CardOf(process), at.Addr()
	advertised, _ := netip.ParseAddrPort(card.Address)
	bound, _ := netip.ParseAddr(card.Bound)
	switch local := card.Host == n.config.Host; {
	case local && bound.IsValid() && ip == advertised.Addr():
		ip = bound // not every NAT leads back in
	case local:
	case ip == bound:
		ip = advertised.Addr()
	case network.NeedsZone(ip):
		// Its zone is the other host's. The job is on the link that this process listens on, if it has chosen one.
		ip = ip.WithZone(cmp.Or(n.builtin.config.IP.Zone(), n.IP().Zone()))
		if ip.Zone() == "" {
			ip = network.Zoned(ip)[0]
		}
	}
	return netip.AddrPortFrom(ip, at.Port()).String()
}

// checkPort refuses a listener that a firewall would hide, as that of a netmod which doesn't look at Config.Ports.
func checkPort(listener net.Addr, ports netmod.Ports) error {
	at, err := netip.ParseAddrPort(listener.String())
	if err != nil || ports == (netmod.Ports{}) || ports.First <= at.Port() && at.Port() <= ports.Last {
		return nil
	}
	return fmt.Errorf("%w: it has taken port %d, outside TROUPE_PORTS (%d-%d)", faults.ErrArgument, at.Port(), ports.First, ports.Last)
}
