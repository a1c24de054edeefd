package topology

// zone is a part of the network with one way to find routes among its members.
type zone struct {
	place   *member // in the zone around it; nil at the top
	depth   int
	routing routing
	members []*member
	cluster *cluster // if it is a flat <cluster>
	// edges are the routes that the file lists. Bypasses come before all else, and may join zones deeper down.
	edges, bypasses map[[2]point]*edge
}

// routing adds the links between two members of a zone to a route. src and dst are the hosts
// or routers to be joined, and from and to are the members that are, or hold, them.
type routing interface {
	route(r *Router, from, to, src, dst point) error
}

// edge is one direction of a listed route.
type edge struct {
	from, to point // the members that it joins
	src, dst point // where its links begin and end: the gateways, if those members are zones
	links    []*link
	serial   int // its place in the file
}

func newZone(routing routing) *zone {
	return &zone{routing: routing, edges: map[[2]point]*edge{}, bypasses: map[[2]point]*edge{}}
}

func (z *zone) add(m *member) *member {
	m.zone, m.index = z, len(z.members)
	z.members = append(z.members, m)
	if m.inner != nil {
		m.inner.place, m.inner.depth = m, z.depth+1
	}
	return m
}

func (z *zone) holds(p point) bool {
	inner := p.zone
	for inner.depth > z.depth {
		inner = inner.place.zone
	}
	return inner == z
}

// meet returns the members that are, or hold, two points, in the innermost zone that has both.
func meet(a, b point) (point, point) {
	for a.zone != b.zone {
		if a.zone.depth >= b.zone.depth {
			a = point{member: a.zone.place}
		} else {
			b = point{member: b.zone.place}
		}
	}
	return a, b
}

// bypass finds the bypass for two points that meet in this zone. Of several, it takes the one nearest to them.
func (z *zone) bypass(src, dst point) *edge {
	if len(z.bypasses) == 0 {
		return nil
	}
	sources, targets := z.around(src), z.around(dst)
	between := func(i, j int) *edge {
		if i >= len(sources) || j >= len(targets) {
			return nil
		}
		return z.bypasses[[2]point{sources[i], targets[j]}]
	}
	for outer := range max(len(sources), len(targets)) {
		for inner := range outer + 1 {
			if e := between(inner, outer); e != nil {
				return e
			}
			if e := between(outer, inner); e != nil {
				return e
			}
		}
	}
	return nil
}

// around lists a point and the zones that hold it, as far out as a member of this zone.
func (z *zone) around(p point) []point {
	points := []point{p}
	for p.zone != z {
		p = point{member: p.zone.place}
		points = append(points, p)
	}
	return points
}

// full is the routing in which the file lists every route.
type full struct{}

func (full) route(r *Router, from, to, src, dst point) error {
	if e := from.zone.edges[[2]point{from, to}]; e != nil {
		return r.follow(src, dst, e)
	}
	if src != dst {
		return missingRoute(from, to)
	}
	r.add(&r.topology.loopback, 0)
	return nil
}

// none is the routing of a zone whose members can't reach each other.
type none struct{}

func (none) route(_ *Router, from, to, _, _ point) error { return missingRoute(from, to) }
