// Package networktest is an in-memory network for tests under testing/synctest.
// Each [Process] is a network.Stack on a host of its own. Connections behave as
// Linux's TCP does wherever membership depends on it, also under the faults that
// a test injects.
//
// One mutex, the Network's, guards everything, and is never held during a wait.
// Every wait is on a channel or a sync.Cond, so that virtual time goes on.
package networktest

import (
	"cmp"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// Config describes a network. In the zero Config, everything arrives at once.
type Config struct {
	// Seed fixes the jitter, the order in which a kill closes sockets, and which connections a fault picks.
	Seed uint64
	// Latency is the least time from one host to another. Each packet takes up to half as long again.
	Latency time.Duration
	// Retransmit is the time before a lost packet is sent again, which doubles with each
	// try. So a connection can stay stalled after a loss for about as long as the loss lasted.
	Retransmit time.Duration
	// BufferBytes is how much may be written and not yet read, in each direction. The default is 64 KiB.
	BufferBytes int
}

// Network is a set of hosts that all reach each other, but for the faults in force. Faults may overlap.
type Network struct {
	config Config

	mu     sync.Mutex
	random *rand.Rand
	hosts  map[netip.Addr]*host
	paths  map[[2]*host]*path
	mended chan struct{} // closed and replaced whenever a fault ends
}

// host is a kernel. It outlives its processes, and so may the sockets that they have closed.
type host struct {
	ip        netip.Addr
	listeners map[uint16]*listener
	sockets   []*socket // in the order of their making, so that a seed picks the same ones
	dials     int
}

// path is one direction between two hosts.
type path struct {
	losses, rejections int // the faults in force
	delay              time.Duration
}

// New makes a network. Call it inside the bubble that uses it.
func New(config Config) *Network {
	config.BufferBytes = cmp.Or(config.BufferBytes, 64<<10)
	return &Network{
		config: config, random: rand.New(rand.NewPCG(config.Seed, 0)),
		hosts: map[netip.Addr]*host{}, paths: map[[2]*host]*path{}, mended: make(chan struct{}),
	}
}

// Start starts a process on the host with this address. A process that follows
// a killed one there is given the same free ports, in the same order.
func (n *Network) Start(ip netip.Addr) *Process {
	n.mu.Lock()
	defer n.mu.Unlock()
	return &Process{network: n, host: n.hostLocked(ip), nextPort: firstListenPort}
}

func (n *Network) hostLocked(ip netip.Addr) *host {
	if n.hosts[ip] == nil {
		n.hosts[ip] = &host{ip: ip, listeners: map[uint16]*listener{}}
	}
	return n.hosts[ip]
}

func (n *Network) pathLocked(from, to *host) *path {
	key := [2]*host{from, to}
	if n.paths[key] == nil {
		n.paths[key] = &path{}
	}
	return n.paths[key]
}

// transitLocked returns how long a packet that is sent now takes.
func (n *Network) transitLocked(from, to *host) time.Duration {
	if from == to {
		return 0
	}
	return n.config.Latency + n.upToLocked(n.config.Latency/2) + n.pathLocked(from, to).delay
}

func (n *Network) upToLocked(most time.Duration) time.Duration {
	return time.Duration(n.random.Int64N(int64(most) + 1))
}

// untilRetransmission returns the time from now to the next try of a packet that was first lost at the given time.
func (n *Network) untilRetransmission(lost time.Time) time.Duration {
	if n.config.Retransmit == 0 {
		return 0
	}
	wait := -time.Since(lost)
	for pause := n.config.Retransmit; wait < 0; pause *= 2 {
		wait += pause
	}
	return wait
}

// inject adds 1 to a fault's count with change, and returns the function that takes it away.
func (n *Network) inject(change func(by int)) (end func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change(1)
	return sync.OnceFunc(func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		change(-1)
		n.announceMendingLocked()
	})
}

func (n *Network) announceMendingLocked() {
	close(n.mended)
	n.mended = make(chan struct{})
}

// Lose drops the packets from one process's host to another's. No dial between
// them succeeds. Bytes are held back until the loss has healed, and soon in the
// other direction too, for want of acknowledgements. A reset is lost for good.
func (n *Network) Lose(from, to *Process) (heal func()) {
	return n.inject(func(by int) {
		n.pathLocked(from.host, to.host).losses += by
		if by < 0 {
			for _, s := range between(from.host, to.host) {
				s.resumeLocked()
				s.peer.resumeLocked()
			}
		}
	})
}

// Reject puts a firewall between two hosts. It refuses dials, and resets both
// ends of a connection on which anything is sent, even a close.
func (n *Network) Reject(a, b *Process) (heal func()) {
	return n.inject(func(by int) {
		n.pathLocked(a.host, b.host).rejections += by
		n.pathLocked(b.host, a.host).rejections += by
	})
}

// Delay makes the packets from one host to another take longer. A connection's bytes keep their order.
func (n *Network) Delay(from, to *Process, extra time.Duration) (heal func()) {
	return n.inject(func(by int) { n.pathLocked(from.host, to.host).delay += time.Duration(by) * extra })
}

// Reset resets both ends of a share, from 0 to 1, of the connections between two hosts.
func (n *Network) Reset(a, b *Process, share float64) {
	n.pick(a, b, share, func(s *socket) {
		s.takeResetLocked()
		s.peer.takeResetLocked()
	})
}

// Silence makes a share of the connections between two hosts carry nothing
// ever again, as when a NAT forgets them. New connections work.
func (n *Network) Silence(a, b *Process, share float64) {
	n.pick(a, b, share, func(s *socket) { s.silent, s.peer.silent = true, true })
}

func (n *Network) pick(a, b *Process, share float64, change func(*socket)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, s := range between(a.host, b.host) {
		if n.random.Float64() < share {
			change(s)
		}
	}
}

// between returns a's ends of its connections with b.
func between(a, b *host) []*socket {
	return slices.DeleteFunc(slices.Clone(a.sockets), func(s *socket) bool { return s.peer.host != b })
}

// afterLocked calls f under the lock once d has passed.
func (n *Network) afterLocked(d time.Duration, f func()) {
	time.AfterFunc(d, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		f()
	})
}
