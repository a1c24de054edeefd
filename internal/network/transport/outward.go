package transport

import (
	"context"
	"net"
	"net/netip"
	"sync/atomic"

	"github.com/troupe/troupe/internal/network/membership"
)

// outward is where a node listens for the sake of other jobs.
type outward struct {
	latestIP  atomic.Pointer[netip.Addr] // the latest address that it was asked to listen on
	addresses map[netip.Addr]string      // of the further listeners; under Node.listening
}

// IP returns the address of this host that the most processes are known to reach.
func (n *Node) IP() netip.Addr {
	if ip := n.latestIP.Load(); ip != nil {
		return *ip
	}
	return n.config.IP
}

// CardAt returns a card for processes that reach this host at an address. It
// listens there too, unless that is loopback or the user has chosen another.
func (n *Node) CardAt(ctx context.Context, ip netip.Addr) (membership.Card, error) {
	if err := n.Listen(ctx); err != nil {
		return membership.Card{}, err
	}
	card := n.Card()
	if chosen := n.config.Settings.IP; !ip.IsValid() || ip.IsLoopback() || chosen.IsValid() && !chosen.IsLoopback() {
		ip = n.IP()
	}
	if ip == n.config.IP {
		return card, nil
	}
	n.listening.Lock()
	defer n.listening.Unlock()
	if n.addresses[ip] == "" {
		config := n.builtin.config
		config.IP = ip
		listener, err := n.builtin.netmod.Listen(ctx, config)
		if err != nil {
			return membership.Card{}, err
		}
		server := n.guard(n.key).Serve(listener, func(conn net.Conn) { n.answer(conn, n.builtin) })
		n.tasks.Go(func() {
			<-n.ctx.Done()
			server.Close()
		})
		if n.addresses == nil {
			n.addresses = map[netip.Addr]string{}
		}
		n.addresses[ip] = listener.Addr().String()
	}
	n.latestIP.Store(&ip)
	card.Address, card.Bound = n.addresses[ip], ""
	return card, nil
}

// Meet makes a process known that has come through a port. The monitor's Part must follow.
func (n *Node) Meet(card membership.Card, key []byte) *membership.Process {
	process := n.Monitor.Meet(card, key)
	if card.Host == n.config.Host {
		n.MeasureCrowding()
	}
	return process
}
