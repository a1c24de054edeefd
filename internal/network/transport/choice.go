package transport

import (
	"slices"

	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/plugins"
)

var (
	bestRoute = &Route{kind: best}
	tcpRoute  = &Route{Name: "tcp", kind: streamed}
)

// link is a route to one member, and the id under which that member has loaded the route's netmod.
type link struct {
	route    *Route
	listener uint64
}

func (e *Endpoint) linkFor(member *membership.Member) link {
	switch chosen := e.overrides[member]; {
	case chosen.route != nil:
		return chosen
	case member.ID.Job == e.Self.ID.Job, member.Process.Netmod == e.node.self.Netmod && e.route.kind != inProcess:
		return link{e.route, e.route.Listener()}
	}
	return link{route: tcpRoute} // it has ended, or a meeting has yet to choose
}

func (e *Endpoint) routeFor(member *membership.Member) *Route { return e.linkFor(member).route }

func (e *Endpoint) kindFor(member *membership.Member) pathKind {
	switch kind := e.routeFor(member).kind; {
	case member != e.Self && e.node.config.Carrier != nil:
		return byCarrier
	case member == e.Self, kind == best && member.Process == e.node.self:
		return inProcess
	case kind != best:
		return kind
	case member.Process.Host == e.node.config.Host && member.Process.Socket != "" && !e.avoidsRings:
		return sharedRing
	}
	return streamed
}

// transportFor returns what a stream to the member goes over, also where a ring has fallen back to one.
func (e *Endpoint) transportFor(member *membership.Member) *loadedNetmod {
	if t := e.routeFor(member).transport; t != nil {
		return t
	}
	return e.node.builtin
}

// Netmod names what carries this rank's frames to the member.
func (e *Endpoint) Netmod(member *membership.Member) string {
	switch kind, p := e.kindFor(member), e.peers[member]; {
	case kind == inProcess:
		return "inproc"
	case kind == byCarrier:
		return "sim"
	case kind == sharedRing && (p == nil || p.ring == nil || !p.ring.refused):
		return "shm"
	}
	return e.transportFor(member).name
}

// Encrypts reports whether this rank's frames to the member go through TLS. Those in memory never do.
func (e *Endpoint) Encrypts(member *membership.Member) bool {
	kind, p := e.kindFor(member), e.peers[member]
	fellBack := kind == sharedRing && p != nil && p.ring != nil && p.ring.refused
	return (kind == streamed || fellBack) && e.node.config.TLS.Encrypts(e.node.isOnLoopback(member.Process))
}

// SharesMemory reports whether the route to a member allows them to exchange data in memory.
func (e *Endpoint) SharesMemory(member *membership.Member) bool {
	kind := e.kindFor(member)
	return kind == inProcess || kind == sharedRing
}

func (e *Endpoint) routesInUse() []*Route {
	routes := []*Route{e.route}
	for _, chosen := range e.overrides {
		if !slices.Contains(routes, chosen.route) {
			routes = append(routes, chosen.route)
		}
	}
	return routes
}

// Plugins describes the netmods in use that are not built in.
func (e *Endpoint) Plugins() (infos []plugins.Info) {
	for _, route := range e.routesInUse() {
		switch t := route.transport; {
		case t == nil:
		case t.plugin != nil:
			infos = append(infos, t.plugin.Info())
		default:
			infos = append(infos, plugins.Info{
				Kind: "netmod", Name: t.name, Version: t.netmod.Version, Settings: t.netmod.Settings, Values: t.config.Settings,
			})
		}
	}
	return infos
}

// AvoidMemory moves the links that have chosen shared memory by themselves to TCP, or back.
func (e *Endpoint) AvoidMemory(avoid bool) {
	if avoid == e.avoidsRings {
		return
	}
	before := map[*Peer]pathKind{}
	for member, p := range e.peers {
		before[p] = e.kindFor(member)
	}
	e.avoidsRings = avoid
	for p, kind := range before {
		if !p.severed && e.kindFor(p.Member) != kind {
			p.reroute()
		}
	}
}
