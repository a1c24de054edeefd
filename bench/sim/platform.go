package sim

import (
	"fmt"
	"math"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/sched"
)

// Platform is a cluster of equal hosts. Ranks fill one host's cores before the next's.
type Platform struct {
	Hosts int
	Cores int     // of each host; 0 means 1
	Speed float64 // of one core, in floating-point operations a second; optional
	// Link is each host's up link, and likewise its down link.
	Link Link
	// Backbone lies between them, shared by all. With no bandwidth it limits nothing.
	Backbone Link
	// Loopback carries transfers within a host, each at its full bandwidth.
	// Without one they take the same route as all others, as in SimGrid.
	Loopback Link
}

// Link is one hop of a route.
type Link struct {
	Bandwidth      float64 // bytes a second
	LatencySeconds float64
}

// These limits keep virtual time finite.
const (
	mostHosts      = 1 << 30
	leastBandwidth = 1e-3
	mostBandwidth  = 1e30
	mostLatency    = 1e9
)

func (p *Platform) check() error {
	switch {
	case p.Hosts < 1 || p.Hosts > mostHosts:
		return badArgument("a platform has 1 to %d hosts, not %d", mostHosts, p.Hosts)
	case p.Cores < 0 || p.Cores > mostHosts:
		return badArgument("a host can't have %d cores", p.Cores)
	case !(p.Speed >= 0) || math.IsInf(p.Speed, 0):
		return badArgument("a core can't have a speed of %g", p.Speed)
	case p.Link.Bandwidth == 0:
		return badArgument("the hosts' links need a bandwidth above 0")
	case p.Loopback.Bandwidth == 0 && p.Loopback.LatencySeconds != 0:
		return badArgument("the loopback has a latency but no bandwidth")
	}
	names := [...]string{"host link", "backbone", "loopback"}
	for i, link := range [...]Link{p.Link, p.Backbone, p.Loopback} {
		if inRange := link.Bandwidth >= leastBandwidth && link.Bandwidth <= mostBandwidth; !inRange && link.Bandwidth != 0 {
			return badArgument("the %s's bandwidth is %g bytes a second, not from %g to %g", names[i], link.Bandwidth, leastBandwidth, mostBandwidth)
		}
		if inRange := link.LatencySeconds >= 0 && link.LatencySeconds <= mostLatency; !inRange {
			return badArgument("the %s's latency is %g seconds, not from 0 to %g", names[i], link.LatencySeconds, mostLatency)
		}
	}
	return nil
}

func (p *Platform) hostOf(rank int) int { return rank / max(p.Cores, 1) }

func (p *Platform) fit(ranks int) error {
	switch {
	case ranks < 1 || ranks > mostRanks:
		return badArgument("a simulation has 1 to %d ranks, not %d", mostRanks, ranks)
	case p.hostOf(ranks-1) >= p.Hosts:
		return badArgument("%d ranks don't fit the platform's %d cores on %d hosts", ranks, p.Hosts*max(p.Cores, 1), p.Hosts)
	}
	return nil
}

// place puts ranks that fit on the platform's cores.
func (p *Platform) place(ranks int) *sched.Placement {
	hosts := make([]int, ranks)
	for rank := range hosts {
		hosts[rank] = p.hostOf(rank)
	}
	return sched.NewPlacement(hosts)
}

func badArgument(format string, args ...any) error {
	return fmt.Errorf("%w: %s", faults.ErrArgument, fmt.Sprintf(format, args...))
}
