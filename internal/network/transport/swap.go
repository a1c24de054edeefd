package transport

import (
	"cmp"
	"maps"
	"slices"

	"github.com/troupe/troupe/internal/network/membership"
)

func (e *Endpoint) mayUse(t *loadedNetmod) bool {
	return t.id == 0 || slices.ContainsFunc(e.routes, func(route *Route) bool { return route.transport == t })
}

func (e *Endpoint) isSwappingTo(t *loadedNetmod) bool {
	return slices.ContainsFunc(e.swappingTo, func(route *Route) bool { return cmp.Or(route.transport, e.node.builtin) == t })
}

// BeginSwap hands a prepared route to the endpoint, which then takes connections over it.
func (e *Endpoint) BeginSwap(route *Route) {
	e.routes, e.swappingTo = append(e.routes, route), append(e.swappingTo, route)
	e.node.swapping.Add(1)
}

// Reroute moves the links with the members to a route given to BeginSwap.
func (e *Endpoint) Reroute(route *Route, members []*membership.Member) {
	for _, member := range members {
		e.override(member, link{route, route.Listener()})
	}
	e.adoptForOwnJob(route)
}

func (e *Endpoint) override(member *membership.Member, chosen link) {
	if e.overrides == nil {
		e.overrides = map[*membership.Member]link{}
	}
	before := e.linkFor(member)
	e.overrides[member] = chosen
	if p := e.peers[member]; p != nil && member != e.Self && chosen != before {
		p.reroute()
	}
}

// adoptForOwnJob makes a route the endpoint's own, if every living member of this job has it.
func (e *Endpoint) adoptForOwnJob(route *Route) {
	for _, process := range e.node.Monitor.Living() {
		for _, member := range process.Members {
			if process.Job == e.node.config.Job && member.Fate() == membership.Alive && e.overrides[member].route != route {
				return
			}
		}
	}
	e.route = route
}

// EndSwap returns the routes that the endpoint no longer uses, for the caller to release.
func (e *Endpoint) EndSwap(begun *Route) (unused []*Route) {
	at := slices.Index(e.swappingTo, begun)
	e.swappingTo = slices.Delete(e.swappingTo, at, at+1)
	if e.node.swapping.Add(-1); e.ending != nil {
		return nil // ReleaseRoutes has them all
	}
	maps.DeleteFunc(e.overrides, func(member *membership.Member, _ link) bool { return member.Fate() != membership.Alive })
	inUse := e.routesInUse()
	e.routes = slices.DeleteFunc(e.routes, func(route *Route) bool {
		if !slices.Contains(inUse, route) {
			unused = append(unused, route)
		}
		return !slices.Contains(inUse, route)
	})
	return unused
}
