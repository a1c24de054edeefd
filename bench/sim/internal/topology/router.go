package topology

import (
	"errors"
	"fmt"
)

// mostRouteLinks bounds the memory of one transfer.
const mostRouteLinks = 4096

// Route is the way from one host to another.
type Route struct {
	// Hops are the links that it shares with other transfers, but for the trunk. One that it crosses twice is there twice.
	Hops    []Hop
	Trunk   bool    // it crosses the trunk
	Latency float64 // seconds
	MaxRate float64 // what the links that it doesn't share allow

	links int // of any kind
}

// Hop is a shared link. Those of neighbouring hosts have neighbouring IDs.
type Hop struct {
	ID        uint64
	Bandwidth float64
}

// Router finds routes among the first hosts of a topology.
type Router struct {
	topology *Topology
	loopback link
	trunk    *link
	route    Route
	trees    treeCache
}

// NewRouter returns a router for the first so many hosts. A loopback with a bandwidth replaces every route within a host.
func NewRouter(t *Topology, hosts int, loopback Link) *Router {
	r := &Router{topology: t, loopback: link{Link: loopback, fatPipe: true}}
	first := t.groups[0]
	s, isStar := first.zone.routing.(*star)
	listed := len(first.zone.edges)+len(first.zone.bypasses) > 0
	if isStar && hosts <= first.hosts && !listed && s.backbone.exists() && !s.backbone.fatPipe {
		r.trunk = &s.backbone
	}
	return r
}

// TrunkBandwidth is that of the trunk, or 0 if there is none. The trunk is a link that
// every route crosses if it has any hop, which makes it much cheaper to share.
func (r *Router) TrunkBandwidth() float64 {
	if r.trunk == nil {
		return 0
	}
	return r.trunk.Bandwidth
}

// Route returns the route between two hosts, which lasts until the next call.
func (r *Router) Route(from, to int) (*Route, error) {
	r.route = Route{Hops: r.route.Hops[:0], MaxRate: MostBandwidth}
	if from == to && r.loopback.exists() {
		r.add(&r.loopback, 0)
		return &r.route, nil
	}
	src, dst := r.topology.host(from), r.topology.host(to)
	err := r.cross(src, dst)
	switch {
	case err != nil:
	case r.tooLong():
		err = fmt.Errorf("it would be past the simulator's limit of %d links", mostRouteLinks)
	case r.route.links > 0 || r.route.Latency > 0:
		return &r.route, nil
	case from == to:
		err = errors.New("the host has no loopback")
	default:
		err = errors.New("no link joins them")
	}
	return nil, badArgument("the platform has no route from host %v to host %v: %v", src, dst, err)
}

func missingRoute(from, to point) error {
	if from.zone.place == nil {
		return fmt.Errorf("no zone joins %v to %v", from, to)
	}
	return fmt.Errorf("zone %v lists none from %v to %v", point{member: from.zone.place}, from, to)
}

// cross adds the links between two hosts or routers. Gateways lie inside their
// zones, so each call that it leads to is for a zone deeper down.
func (r *Router) cross(src, dst point) error {
	from, to := meet(src, dst)
	if e := from.zone.bypass(src, dst); e != nil {
		return r.bypass(src, dst, e)
	}
	return from.zone.routing.route(r, from, to, src, dst)
}

// bypass is follow, but as in SimGrid a host that is itself its zone's gateway also takes its route to itself.
func (r *Router) bypass(src, dst point, e *edge) error {
	for _, end := range [...][3]point{{src, e.from, e.src}, {dst, e.to, e.dst}} {
		if host, zone, gateway := end[0], end[1], end[2]; zone.inner != nil && host == gateway && host.hosts > 0 {
			if err := r.cross(host, host); err != nil {
				return err
			}
		}
	}
	return r.follow(src, dst, e)
}

// follow adds some edges, and the ways through zones before, between and after them.
func (r *Router) follow(src, dst point, edges ...*edge) error {
	for _, e := range edges {
		if err := r.reach(src, e.src); err != nil {
			return err
		}
		for _, l := range e.links {
			r.add(l, 0)
		}
		src = e.dst
	}
	return r.reach(src, dst)
}

// reach is cross for a part of a route, which takes no loopback to stay where it is.
func (r *Router) reach(src, dst point) error {
	if src == dst {
		return nil
	}
	return r.cross(src, dst)
}

// add appends one link of a row, if there is such a row.
func (r *Router) add(l *link, index int) {
	if !l.exists() || r.tooLong() {
		return
	}
	route := &r.route
	route.links++
	route.Latency += l.LatencySeconds
	switch {
	case l.fatPipe:
		route.MaxRate = min(route.MaxRate, l.Bandwidth)
	case l == r.trunk:
		route.Trunk = true
	default:
		route.Hops = append(route.Hops, Hop{l.id + uint64(index)*l.stride, l.Bandwidth})
	}
}

func (r *Router) tooLong() bool { return r.route.links > mostRouteLinks }
