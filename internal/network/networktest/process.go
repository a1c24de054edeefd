package networktest

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/network"
)

// Process is the network and the clock of one process.
type Process struct {
	network *Network
	host    *host

	nextPort  uint16
	freezes   int
	shortages int // of descriptors
	killed    bool
	postponed []func() // the timers that fired and the closes that were made while it was frozen
}

var _ network.Stack = (*Process)(nil)

// IP returns the address of the process's host.
func (p *Process) IP() netip.Addr { return p.host.ip }

// Host implements network.Stack.
func (p *Process) Host() string { return p.host.ip.String() }

// Native implements network.Stack.
func (p *Process) Native() bool { return false }

// After implements network.Stack.
func (p *Process) After(d time.Duration) <-chan time.Time {
	fired := make(chan time.Time, 1)
	time.AfterFunc(d, func() {
		p.network.mu.Lock()
		defer p.network.mu.Unlock()
		p.whenRunningLocked(func() { fired <- time.Now() })
	})
	return fired
}

func (p *Process) frozenLocked() bool { return p.freezes > 0 && !p.killed }

// whenRunningLocked calls f now, or at the thaw. It doesn't block, since its
// caller may hold a mutex, and a wait for that would stop virtual time.
func (p *Process) whenRunningLocked(f func()) {
	if p.frozenLocked() {
		p.postponed = append(p.postponed, f)
		return
	}
	f()
}

// Freeze stops the process as SIGSTOP does. Its reads, writes, accepts, dials,
// closes and timers wait. Its kernel goes on, and takes connections and bytes.
func (p *Process) Freeze() (thaw func()) {
	return p.network.inject(func(by int) {
		p.freezes += by
		if !p.frozenLocked() {
			p.wakeLocked()
		}
	})
}

// AwaitThaw returns once the process is not frozen. A test calls it to hold the process's own code.
func (p *Process) AwaitThaw() {
	p.network.mu.Lock()
	defer p.network.mu.Unlock()
	p.awaitThawLocked()
}

func (p *Process) awaitThawLocked() {
	for n := p.network; p.frozenLocked(); {
		mended := n.mended
		n.mu.Unlock()
		<-mended
		n.mu.Lock()
	}
}

func (p *Process) wakeLocked() {
	postponed := p.postponed
	p.postponed = nil
	for _, f := range postponed {
		f()
	}
	for _, s := range p.host.sockets {
		s.changed.Broadcast()
	}
	for _, l := range p.host.listeners {
		l.changed.Broadcast()
	}
}

// ExhaustDescriptors makes the process's dials, accepts and listens fail with EMFILE.
func (p *Process) ExhaustDescriptors() (heal func()) {
	return p.network.inject(func(by int) { p.shortages += by })
}

// Kill ends the process as SIGKILL does. The kernel closes its sockets and
// listeners in a random order, within three times the latency. So a peer that
// sees a connection end may find that the listener still answers.
//
// Its goroutines are the test's to end. For them, every socket is closed, timers
// go on, and a dial lasts as long as its context.
func (p *Process) Kill() {
	n := p.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if p.killed {
		return
	}
	p.killed = true
	var closes []func()
	for _, s := range p.host.sockets {
		if s.owner == p && !s.closed {
			s.closed = true
			closes = append(closes, s.releaseLocked)
		}
	}
	for _, port := range slices.Sorted(maps.Keys(p.host.listeners)) {
		if l := p.host.listeners[port]; l.owner == p && !l.closed {
			l.closed = true
			closes = append(closes, l.releaseLocked)
		}
	}
	for _, release := range closes {
		n.afterLocked(n.upToLocked(3*n.config.Latency), release)
	}
	p.wakeLocked()
	n.announceMendingLocked()
}
