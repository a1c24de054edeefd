// Package topology reads SimGrid's static wired platforms, and finds the links between two of their hosts.
//
// A [Topology] never changes once it is read, so goroutines may share one. A [Router] belongs to one
// goroutine. There are no locks. A cluster's hosts and links are numbered and never listed, so that
// memory grows with the file and not with the cluster.
package topology

import (
	"fmt"
	"sort"

	"github.com/troupe/troupe/faults"
)

// These limits keep virtual time finite, and every count within an int.
const (
	MostHosts      = 1 << 30
	LeastBandwidth = 1e-3
	MostBandwidth  = 1e30
	MostLatency    = 1e9
)

// Topology is a platform's hosts, numbered from 0 in the order of its file, and the network between them.
type Topology struct {
	groups       []*member // the members that are hosts
	hosts, cores int       // in all
	linkIDs      uint64    // how many are given out
	loopback     link      // of a host in a routed zone that has no route to itself
}

// member is one thing that a zone declares: a router, a zone, or a group of equal hosts.
type member struct {
	name  string // unless it has a numbering
	zone  *zone
	index int   // among the zone's members
	inner *zone // if it is a zone

	hosts, cores         int
	speed                float64
	firstHost, firstCore int
	numbering            *numbering // of a cluster or a cabinet

	spoke    spoke       // in a star
	position *[3]float64 // two coordinates and a height, in milliseconds
}

// point is a router, a zone, or one host of a group.
type point struct {
	*member
	offset int
}

func (p point) String() string {
	if p.numbering != nil {
		return fmt.Sprintf("%.80q", p.numbering.name(p.offset))
	}
	return fmt.Sprintf("%.80q", p.name)
}

// Hosts returns the number of hosts.
func (t *Topology) Hosts() int { return t.hosts }

// Cores returns the number of cores on the first so many hosts.
func (t *Topology) Cores(hosts int) int {
	if hosts >= t.hosts {
		return t.cores
	}
	p := t.host(max(hosts, 0))
	return p.firstCore + p.offset*p.cores
}

// HostOf returns the host of a core, when cores are counted host after host.
func (t *Topology) HostOf(core int) int {
	g := t.groups[sort.Search(len(t.groups)-1, func(i int) bool { return t.groups[i+1].firstCore > core })]
	return g.firstHost + (core-g.firstCore)/g.cores
}

// Speed returns the floating-point operations a second of a host's cores, or 0 if the file gives none.
func (t *Topology) Speed(host int) float64 { return t.host(host).speed }

// Common returns the cores and the speed that every host has. Each is 0 if hosts differ in it.
func (t *Topology) Common() (cores int, speed float64) {
	cores, speed = t.groups[0].cores, t.groups[0].speed
	for _, g := range t.groups {
		if g.cores != cores {
			cores = 0
		}
		if g.speed != speed {
			speed = 0
		}
	}
	return cores, speed
}

func (t *Topology) host(host int) point {
	g := t.groups[0]
	if host >= g.hosts {
		g = t.groups[sort.Search(len(t.groups)-1, func(i int) bool { return t.groups[i+1].firstHost > host })]
	}
	return point{g, host - g.firstHost}
}

// addHosts numbers a member's hosts and cores.
func (t *Topology) addHosts(m *member) {
	m.firstHost, m.firstCore = t.hosts, t.cores
	t.hosts += m.hosts
	t.cores += m.hosts * m.cores
	t.groups = append(t.groups, m)
}

func badArgument(format string, args ...any) error {
	return fmt.Errorf("%w: %s", faults.ErrArgument, fmt.Sprintf(format, args...))
}
