package link

import (
	"context"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
)

// maxRetired is how many processes of other jobs are remembered after their
// use has ended. One that is remembered is told so if it was given up.
const maxRetired = 64

// hospitality is what a node keeps for the sake of other jobs.
type hospitality struct {
	outward atomic.Pointer[netip.Addr] // the latest address that it was asked to listen on
	doors   map[netip.Addr]string      // the further listeners; under Node.listening
	retired []*Process                 // oldest first; under Node.mu
}

// standing is how far a node has got with a process of another job. It is under Node.mu.
type standing struct {
	// A tentative process may not know this one, so it is told nothing.
	tentative bool
	meetings  int // in progress
	retired   bool
	forgotten atomic.Bool
}

// IP returns the address of this host that the most processes are known to reach.
func (n *Node) IP() netip.Addr {
	if ip := n.outward.Load(); ip != nil {
		return *ip
	}
	return n.config.IP
}

// CardAt returns a card for processes that reach this host at an address. It
// listens there too, unless that is loopback or the user has chosen another.
func (n *Node) CardAt(ctx context.Context, ip netip.Addr) (Card, error) {
	if err := n.Listen(ctx); err != nil {
		return Card{}, err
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
	if n.doors[ip] == "" {
		config := n.builtin.config
		config.IP = ip
		listener, err := n.builtin.netmod.Listen(ctx, config)
		if err != nil {
			return Card{}, err
		}
		server := n.guard(n.key).Serve(listener, func(conn net.Conn) { n.answer(conn, n.builtin) })
		n.tasks.Go(func() {
			<-n.ctx.Done()
			server.Close()
		})
		if n.doors == nil {
			n.doors = map[netip.Addr]string{}
		}
		n.doors[ip] = listener.Addr().String()
	}
	n.outward.Store(&ip)
	card.Address = n.doors[ip]
	return card, nil
}

// Meet is Admit for a process that has come through a port. Part must follow.
func (n *Node) Meet(card Card, key []byte) *Process {
	for {
		process := n.Admit(card, key)
		n.mu.Lock()
		known := !process.forgotten.Load()
		process.meetings++
		n.mu.Unlock()
		if known {
			return process
		}
	}
}

// Part ends a meeting. If it has succeeded, the processes are known to know this one.
func (n *Node) Part(met []*Process, succeeded bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, process := range met {
		if process.meetings--; succeeded {
			n.confirmLocked(process)
			if len(met) <= n.config.Settings.WatchAll {
				n.watchLocked(process)
			}
		}
	}
	n.forgetLocked()
}

// confirmLocked tells a process of the ends that it has missed while it was tentative.
func (n *Node) confirmLocked(process *Process) {
	if !process.tentative {
		return
	}
	process.tentative = false
	for _, member := range n.self.Members {
		if end := member.end.Load(); end != nil {
			if c := n.watchLocked(process); c != nil {
				c.enqueue(request{Rank: member.ID.Rank, End: end, Past: true})
			}
		}
	}
}

// forgetLocked keeps the processes of long-gone jobs from piling up.
func (n *Node) forgetLocked() {
	useless := func(p *Process) bool {
		return p.Job != n.config.Job && p.meetings == 0 && (p.living == 0 || p.tentative)
	}
	for _, process := range n.processes {
		if !process.retired && useless(process) {
			process.retired, n.retired = true, append(n.retired, process)
		}
	}
	excess := max(0, len(n.retired)-maxRetired)
	for _, process := range n.retired[:excess] {
		if process.retired = false; useless(process) {
			process.forgotten.Store(true)
			delete(n.processes, process.id())
			for _, member := range process.Members {
				delete(n.members, member.ID)
			}
		}
	}
	n.retired = slices.Delete(n.retired, 0, excess)
}

// Forgotten reports whether the node has dropped its record of the member.
func (m *Member) Forgotten() bool { return m.Process.forgotten.Load() }

// Forget drops what is left of the links with forgotten members.
func (e *Endpoint) Forget() {
	maps.DeleteFunc(e.peers, func(member *Member, p *Peer) bool { return member.Forgotten() && p.Lost() != nil })
	maps.DeleteFunc(e.overrides, func(member *Member, _ *Route) bool { return member.Forgotten() })
}
