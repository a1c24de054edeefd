package topology

import (
	"fmt"
	"slices"
)

// listedRoute is a route as the file gives it, by names.
type listedRoute struct {
	zone              *zone
	line              int
	ends, gateways    [2]string
	links             []listedLink
	bypass, symmetric bool
}

type listedLink struct{ name, direction string }

func (r *reader) readRoute(e *element, z *zone, bypass bool) error {
	e.require("src", "dst")
	route := &listedRoute{
		zone: z, line: e.line, bypass: bypass,
		ends: [2]string{e.name("src"), e.name("dst")}, gateways: [2]string{e.name("gw_src"), e.name("gw_dst")},
	}
	route.symmetric = !bypass && e.choice("symmetrical", "YES", "NO") == "YES"
	if err := e.done(); err != nil {
		return err
	}
	r.later = append(r.later, func() error {
		if err := r.addRoute(route); err != nil {
			return atLine(route.line, fmt.Errorf("the route from %.80q to %.80q: %w", route.ends[0], route.ends[1], err))
		}
		return nil
	})
	return r.children(func(e *element) error {
		if e.kind != "link_ctn" {
			return r.skip(e)
		}
		e.require("id")
		route.links = append(route.links, listedLink{e.name("id"), e.choice("direction", "NONE", "UP", "DOWN")})
		return r.end(e)
	})
}

func (r *reader) addRoute(route *listedRoute) (err error) {
	var forth edge
	if forth.from, forth.src, err = r.findEnd(route.ends[0], route.gateways[0]); err != nil {
		return err
	}
	if forth.to, forth.dst, err = r.findEnd(route.ends[1], route.gateways[1]); err != nil {
		return err
	}
	if err := route.check(forth.from, forth.to); err != nil {
		return err
	}
	back := edge{from: forth.to, to: forth.from, src: forth.dst, dst: forth.src}
	for _, listed := range route.links {
		there, home, err := r.findLink(listed.name, listed.direction)
		if err != nil {
			return err
		}
		forth.links, back.links = append(forth.links, there), append(back.links, home)
	}
	slices.Reverse(back.links)
	edges := route.zone.edges
	if route.bypass {
		edges = route.zone.bypasses
	}
	if err := r.addEdge(edges, &forth); err != nil || !route.symmetric || forth.from == forth.to {
		return err
	}
	return r.addEdge(edges, &back)
}

// findEnd returns what a route joins at one end, and the host or router at which its links end there.
func (r *reader) findEnd(name, gatewayName string) (end, gateway point, err error) {
	end, err = r.names.find(name)
	switch {
	case err != nil, end.inner == nil && (gatewayName == "" || gatewayName == name):
		return end, end, err
	case end.inner == nil:
		return end, end, badArgument("%v is no zone, so it takes no gateway", end)
	case gatewayName == "":
		return end, end, badArgument("%v is a zone, so it needs a <zoneRoute> with gw_src and gw_dst", end)
	}
	gateway, err = r.names.find(gatewayName)
	if err != nil || gateway.inner != nil || !end.inner.holds(gateway) {
		return end, end, badArgument("zone %v holds no host or router named %.80q", end, gatewayName)
	}
	return end, gateway, nil
}

// check refuses a route that no transfer would ever take.
func (route *listedRoute) check(from, to point) error {
	outerFrom, outerTo := meet(from, to)
	switch {
	case len(route.links) == 0:
		return badArgument("it has no <link_ctn>")
	case outerFrom == outerTo && (from != to || from.inner != nil):
		return badArgument("both its ends are in zone %v", outerFrom)
	case outerFrom.zone != route.zone, !route.bypass && (outerFrom != from || outerTo != to):
		return badArgument("its ends are not both members of the zone that lists it")
	case route.bypass:
		return nil
	}
	switch route.zone.routing.(type) {
	case full, *shortest:
		return nil
	case *star, *vivaldi:
		if from == to {
			return nil
		}
	}
	return badArgument("only a Full, Floyd or Dijkstra zone lists routes")
}

func (r *reader) addEdge(edges map[[2]point]*edge, e *edge) error {
	ends := [2]point{e.from, e.to}
	if edges[ends] != nil {
		return badArgument(`there is already one from %v to %v; a route goes both ways unless it has symmetrical="NO"`, e.from, e.to)
	}
	r.edges++
	edges[ends], e.serial = e, r.edges
	return nil
}
