package transport

import (
	"slices"

	"github.com/troupe/troupe/internal/network/membership"
)

// This file chooses the links between jobs that meet. Each job has loaded its netmod under an id of its own,
// so the two tell each other which listener to ask for.

// Forced names the netmod that a variable or a swap has chosen for the links with the members, if any.
// Of several it names the first. inproc is none, since it says nothing of other processes.
func (e *Endpoint) Forced(members []*membership.Member) string {
	for _, member := range members {
		// A swap among a few of them has left its route for this rank itself too.
		if member == e.Self && len(members) > 1 {
			continue
		}
		if route := e.routeFor(member); route.Name != "" && route.kind != inProcess {
			return route.Name
		}
	}
	return ""
}

// HoldRoute is a Prepare of a netmod that the endpoint has already. It returns nil if it has none of that name.
func (e *Endpoint) HoldRoute(name string) *Route {
	if name == "" {
		return bestRoute
	}
	for _, route := range slices.Backward(e.routes) {
		if route.Name == name {
			e.node.hold(route)
			return route
		}
	}
	return nil
}

// Listener returns the id by which other processes ask where the route's netmod listens here.
func (r *Route) Listener() uint64 {
	if r.transport == nil {
		return 0
	}
	return r.transport.id
}

// Link puts the links with some members on a route that the caller holds. listeners has what each
// member's Route.Listener returned. The endpoint takes connections over the route from now on.
func (e *Endpoint) Link(route *Route, members []*membership.Member, listeners []uint64) {
	if !slices.Contains(e.routes, route) {
		e.node.hold(route)
		e.routes = append(e.routes, route)
	}
	for i, member := range members {
		e.override(member, link{route, listeners[i]})
	}
	e.adoptForOwnJob(route)
}
