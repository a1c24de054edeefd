package sim

import (
	"cmp"
	"fmt"
	"io"
	"math"

	"github.com/troupe/troupe/bench/sim/internal/topology"
	"github.com/troupe/troupe/faults"
)

// Platform is some hosts and the network between them. Ranks fill one host's cores before the next's.
//
// The fields alone describe a cluster of equal hosts around one switch. [ReadPlatform] fills them in
// for a file that holds just that. Any other file's links and routes stay inside the Platform, and
// Link and Backbone stay zero. The other fields may still be changed, and then apply to every host.
type Platform struct {
	Hosts int
	Cores int     // of each host; 0 means 1, or each host's own where a file's hosts differ
	Speed float64 // of one core, in floating-point operations a second; optional, and 0 where a file's hosts differ
	// Link is each host's up link, and likewise its down link.
	Link Link
	// Backbone lies between them, shared by all. With no bandwidth it limits nothing.
	Backbone Link
	// Loopback carries transfers within a host, each at its full bandwidth.
	// Without one they take the same route as all others, as in SimGrid.
	Loopback Link

	routed *topology.Topology // nil if the fields say it all
}

// Link is one hop of a route.
type Link struct {
	Bandwidth      float64 // bytes a second
	LatencySeconds float64
}

// ReadPlatform reads a SimGrid platform file of up to 64 MiB: hosts, links and routes, nested zones, clusters
// of any topology, cabinets and peers. Hosts are numbered in the order of the file. It refuses by name
// whatever would change the model and isn't in it, such as traces, Wi-Fi and fitted factors. A route that
// the file lacks is an error only for a simulation that needs it.
func ReadPlatform(r io.Reader) (Platform, error) {
	t, err := topology.Read(r)
	if err != nil {
		return Platform{}, err
	}
	if f, ok := t.Flat(); ok {
		return Platform{Hosts: f.Hosts, Cores: f.Cores, Speed: f.Speed, Link: Link(f.Link), Backbone: Link(f.Backbone), Loopback: Link(f.Loopback)}, nil
	}
	p := Platform{Hosts: t.Hosts(), routed: t}
	p.Cores, p.Speed = t.Common()
	return p, nil
}

// ParseBandwidth reads a bandwidth as SimGrid writes it, such as 1.25GBps,
// 100MiBps or 10Gbps, and returns bytes a second. Bps is bytes, and bps is bits.
func ParseBandwidth(text string) (float64, error) { return topology.ParseBandwidth(text) }

// ParseLatency reads a time as SimGrid writes it, such as 10us or 5E-5s, and returns seconds.
func ParseLatency(text string) (float64, error) { return topology.ParseLatency(text) }

// MaxRanks returns how many ranks fit: the cores of all the hosts.
func (p Platform) MaxRanks() int {
	if p.routed != nil && p.Cores == 0 {
		return p.routed.Cores(p.Hosts)
	}
	return p.Hosts * max(p.Cores, 1)
}

// HostOf returns the number of the host that a rank runs on, from 0.
func (p Platform) HostOf(rank int) int {
	if p.routed != nil && p.Cores == 0 {
		return p.routed.HostOf(rank)
	}
	return rank / max(p.Cores, 1)
}

func (p *Platform) speedOf(rank int) float64 {
	if p.routed == nil {
		return p.Speed
	}
	return cmp.Or(p.Speed, p.routed.Speed(p.HostOf(rank)))
}

func (p *Platform) check() error {
	switch {
	case p.Hosts < 1 || p.Hosts > topology.MostHosts:
		return badArgument("a platform has 1 to %d hosts, not %d", topology.MostHosts, p.Hosts)
	case p.Cores < 0 || p.Cores > topology.MostHosts:
		return badArgument("a host can't have %d cores", p.Cores)
	case !(p.Speed >= 0) || math.IsInf(p.Speed, 0):
		return badArgument("a core can't have a speed of %g", p.Speed)
	case p.routed == nil && p.Link.Bandwidth == 0:
		return badArgument("the hosts' links need a bandwidth above 0")
	case p.routed != nil && (p.Link != Link{} || p.Backbone != Link{}):
		return badArgument("Link and Backbone describe one flat cluster, and can't replace the links of this platform's file")
	case p.routed != nil && p.Hosts > p.routed.Hosts():
		return badArgument("the platform's file has %d hosts, not %d", p.routed.Hosts(), p.Hosts)
	case p.Loopback.Bandwidth == 0 && p.Loopback.LatencySeconds != 0:
		return badArgument("the loopback has a latency but no bandwidth")
	}
	const least, most = topology.LeastBandwidth, topology.MostBandwidth
	names := [...]string{"host link", "backbone", "loopback"}
	for i, link := range [...]Link{p.Link, p.Backbone, p.Loopback} {
		if inRange := link.Bandwidth >= least && link.Bandwidth <= most; !inRange && link.Bandwidth != 0 {
			return badArgument("the %s's bandwidth is %g bytes a second, not from %g to %g", names[i], link.Bandwidth, least, most)
		}
		if inRange := link.LatencySeconds >= 0 && link.LatencySeconds <= topology.MostLatency; !inRange {
			return badArgument("the %s's latency is %g seconds, not from 0 to %g", names[i], link.LatencySeconds, topology.MostLatency)
		}
	}
	return nil
}

// fit checks the platform, and that it has room for some ranks.
func (p *Platform) fit(ranks int) error {
	if err := p.check(); err != nil {
		return err
	}
	switch {
	case ranks < 1 || ranks > mostRanks:
		return badArgument("a simulation has 1 to %d ranks, not %d", mostRanks, ranks)
	case ranks > p.MaxRanks():
		return badArgument("%d ranks don't fit the platform's %d cores on %d hosts", ranks, p.MaxRanks(), p.Hosts)
	}
	return nil
}

// place returns the host of each of some ranks that fit.
func (p *Platform) place(ranks int) []int {
	hosts := make([]int, ranks)
	for rank := range hosts {
		hosts[rank] = p.HostOf(rank)
	}
	return hosts
}

// newRouter is for the first hosts of a platform that has passed its check.
func (p *Platform) newRouter(hosts int) *topology.Router {
	t := p.routed
	if t == nil {
		t = topology.NewFlat(topology.Flat{Hosts: hosts, Link: topology.Link(p.Link), Backbone: topology.Link(p.Backbone)})
	}
	return topology.NewRouter(t, hosts, topology.Link(p.Loopback))
}

func badArgument(format string, args ...any) error {
	return fmt.Errorf("%w: %s", faults.ErrArgument, fmt.Sprintf(format, args...))
}
