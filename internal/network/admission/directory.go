package admission

import (
	"context"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/callback"
	"github.com/troupe/troupe/internal/network"
)

// directory is where other processes may be, and where they find this one. mu is a leaf.
type directory struct {
	peers func(context.Context) ([]string, error)

	mu        sync.Mutex
	listed    []string             // by the latest lookup that has succeeded
	answered  bool                 // one has
	failure   error                // of the latest lookup
	lookingUp chan struct{}        // closed when the one under way returns; nil if there is none
	heardOf   map[string]time.Time // the addresses that other processes have named, until they are dropped
	ownIP     netip.Addr           // of the connections so far; loopback only if all were
}

func (d *directory) init(peers func(context.Context) ([]string, error)) {
	d.peers, d.answered, d.heardOf = peers, peers == nil, map[string]time.Time{}
}

// lookUp calls the user's function, which may take up to limit, unless the last call has yet to return.
// It returns a channel that is closed when a new call has, or nil. Meanwhile the last answer stays in use.
func (d *directory) lookUp(ctx context.Context, limit time.Duration) (returned <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.peers == nil || d.lookingUp != nil {
		return nil
	}
	d.lookingUp = make(chan struct{})
	go func() {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		d.callPeers(ctx)
	}()
	return d.lookingUp
}

func (d *directory) callPeers(ctx context.Context) {
	var listed []string
	var err error
	returned := false
	defer func() {
		if !returned {
			err = callback.Failure("Peers", recover())
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.failure = err; err == nil {
			d.listed, d.answered = slices.Clone(listed), true
		}
		close(d.lookingUp)
		d.lookingUp = nil
	}()
	listed, err = d.peers(ctx)
	returned = true
}

// remember adds addresses for a while.
func (d *directory) remember(span time.Duration, addresses ...string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, address := range addresses {
		d.heardOf[address] = time.Now().Add(span)
	}
}

// addresses also reports whether the user's function has ever answered, and the error of its latest call.
func (d *directory) addresses() (all []string, answered bool, failure error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.heardOf, func(_ string, until time.Time) bool { return time.Until(until) < 0 })
	return slices.AppendSeq(slices.Clone(d.listed), maps.Keys(d.heardOf)), d.answered, d.failure
}

// noteConnection learns from this end's address, which the other end is known to reach.
func (d *directory) noteConnection(conn net.Conn) {
	ip := conn.LocalAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
	d.mu.Lock()
	defer d.mu.Unlock()
	if !ip.IsLoopback() || !d.ownIP.IsValid() {
		d.ownIP = ip
	}
}

// ChooseIP returns the address to advertise for a door on all of the host's.
func (p *Process[D]) ChooseIP() netip.Addr {
	d := &p.directory
	d.mu.Lock()
	own, listed := d.ownIP, d.listed
	d.mu.Unlock()
	allLocal, ips := true, []netip.Addr{}
	for _, address := range listed {
		host, _, _ := net.SplitHostPort(address)
		ip, _ := netip.ParseAddr(host)
		allLocal, ips = allLocal && (ip.IsLoopback() || strings.EqualFold(host, "localhost")), append(ips, ip)
	}
	if own.IsValid() && (allLocal || !own.IsLoopback()) {
		return own
	}
	// No other host has answered yet. The best guess is the network that one is listed in, or else IPv4.
	best, bestScore := netip.AddrFrom4([4]byte{127, 0, 0, 1}), 0
	if !p.config.Stack.Native() {
		return best
	}
	candidates, _ := network.Addresses()
	for _, a := range candidates {
		score := 1
		if a.IP.Is4() {
			score++
		}
		if slices.ContainsFunc(ips, a.Network.Contains) {
			score += 2
		}
		if a.Outward && a.IP.IsGlobalUnicast() && score > bestScore {
			best, bestScore = a.IP, score
		}
	}
	return best
}
