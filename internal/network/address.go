package network

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins/netmod"
)

// A process advertises the address at which others reach it, and binds one that its host has.
// The two differ behind one-to-one NAT. An IPv6 link-local address also needs a zone, which names
// an interface and so means something only on its own host: each end supplies its own.

// Listen listens for those who reach this host at an address. For port 0 it takes a free one of the range.
// It returns the listener, and the address with the port that it has got.
func Listen(ctx context.Context, stack Stack, advertised netip.AddrPort, ports netmod.Ports) (net.Listener, netip.AddrPort, error) {
	bound, err := Bound(stack, advertised.Addr())
	if err != nil {
		return nil, netip.AddrPort{}, err
	}
	listen := func(at netip.AddrPort) (net.Listener, error) { return stack.Listen(ctx, at.String()) }
	var listener net.Listener
	if advertised.Port() == 0 {
		listener, err = netmod.Bind(netmod.Config{IP: bound, Ports: ports}, listen)
	} else {
		listener, err = listen(netip.AddrPortFrom(bound, advertised.Port()))
	}
	if err != nil {
		return nil, netip.AddrPort{}, err
	}
	return listener, netip.AddrPortFrom(advertised.Addr(), listener.Addr().(*net.TCPAddr).AddrPort().Port()), nil
}

// Bound returns the address to listen on for those who dial an advertised one. That is the same, with
// its zone if it needs one, if this host has it. Otherwise something forwards it, to the address that faces it.
func Bound(stack Stack, advertised netip.Addr) (netip.Addr, error) {
	if !stack.Native() || advertised.IsLoopback() {
		return advertised, nil
	}
	own, known := Addresses()
	if ip, found := Find(own, advertised); found || !known {
		return ip, nil
	}
	// Connecting a UDP socket only looks up the route.
	probe, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(advertised, 9)))
	if err != nil {
		return netip.Addr{}, fmt.Errorf("%w: this host neither has the address %v nor a route to it, so check TROUPE_IP: %w", faults.ErrArgument, advertised, err)
	}
	defer probe.Close()
	return probe.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), nil
}

// Address is one of this host's.
type Address struct {
	IP      netip.Addr // with its zone, if it needs one
	Network netip.Prefix
	Outward bool // its interface is running, and is not loopback
}

// Addresses lists this host's addresses. A sandbox may hide them.
func Addresses() (own []Address, known bool) {
	interfaces, err := net.Interfaces()
	for _, each := range interfaces {
		addrs, _ := each.Addrs() // an interface that has just gone has none
		for _, addr := range addrs {
			prefix, err := netip.ParsePrefix(addr.String())
			if err != nil {
				continue
			}
			ip := prefix.Addr()
			if NeedsZone(ip) {
				ip = ip.WithZone(each.Name)
			}
			own = append(own, Address{IP: ip, Network: prefix, Outward: each.Flags&(net.FlagRunning|net.FlagLoopback) == net.FlagRunning})
		}
	}
	return own, err == nil
}

// Find returns ip with the zone that it has among own, preferring the one given. If it is not there, it is returned as it is.
func Find(own []Address, ip netip.Addr) (_ netip.Addr, found bool) {
	if slices.ContainsFunc(own, func(a Address) bool { return a.IP == ip }) {
		return ip, true
	}
	if at := slices.IndexFunc(own, func(a Address) bool { return a.IP.WithZone("") == ip.WithZone("") }); at >= 0 {
		return own[at].IP, true
	}
	return ip, false
}

// NeedsZone reports whether ip is an IPv6 link-local address.
func NeedsZone(ip netip.Addr) bool { return ip.Is6() && !ip.Is4In6() && ip.IsLinkLocalUnicast() }

// Zoned returns the forms of ip that are worth dialling, at least one. For a link-local address
// those are one for each link of this host, since its zone may be another host's. The zone's own link comes first.
func Zoned(ip netip.Addr) (forms []netip.Addr) {
	if !NeedsZone(ip) {
		return []netip.Addr{ip}
	}
	own, _ := Addresses()
	if local, found := Find(own, ip); found {
		return []netip.Addr{local}
	}
	for _, a := range own {
		switch form := ip.WithZone(a.IP.Zone()); {
		case !a.Outward || !NeedsZone(a.IP) || slices.Contains(forms, form):
		case form == ip:
			forms = slices.Insert(forms, 0, form)
		default:
			forms = append(forms, form)
		}
	}
	if len(forms) == 0 {
		return []netip.Addr{ip}
	}
	return forms
}
