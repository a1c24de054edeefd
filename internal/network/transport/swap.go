package transport

import (
	"maps"
	"slices"

	"github.com/troupe/troupe/internal/network/membership"
)

func (e *Endpoint) mayUse(t *loadedNetmod) bool {
	return t.id == 0 || slices.ContainsFunc(e.routes, func(route *Route) bool { return route.transport == t })
}

// BeginSwap hands a prepared route to the endpoint, which then takes connections over it.
func (e *Endpoint) BeginSwap(route *Route) {
	e.routes = append(e.routes, route)
	e.node.swapping.Add(1)
}

// Reroute moves the links with the members to a route given to BeginSwap.
func (e *Endpoint) Reroute(route *Route, members []*membership.Member) {
	if e.overrides == nil {
		e.overrides = map[*membership.Member]*Route{}
	}
	for _, member := range members {
		e.overrides[member] = route
	}
	if e.node.ownJobIsAmong(e.overrides, route) {
		e.route = route
	}
	for _, member := range members {
		if p := e.peers[member]; p != nil && member != e.Self {
			p.reroute()
		}
	}
}

// ownJobIsAmong reports whether every living member of this job has the route.
func (n *Node) ownJobIsAmong(routes map[*membership.Member]*Route, route *Route) bool {
	for _, process := range n.Monitor.Living() {
		for _, member := range process.Members {
			if process.Job == n.config.Job && member.Fate() == membership.Alive && routes[member] != route {
				return false
			}
		}
	}
	return true
}

// EndSwap returns the routes that the endpoint no longer uses, for the caller to release.
func (e *Endpoint) EndSwap() (unused []*Route) {
	if e.node.swapping.Add(-1); e.ending != nil {
		return nil // ReleaseRoutes has them all
	}
	maps.DeleteFunc(e.overrides, func(member *membership.Member, _ *Route) bool { return member.Fate() != membership.Alive })
	inUse := e.routesInUse()
	e.routes = slices.DeleteFunc(e.routes, func(route *Route) bool {
		if !slices.Contains(inUse, route) {
			unused = append(unused, route)
		}
		return !slices.Contains(inUse, route)
	})
	return unused
}
