package topology

// dragonfly is the routing of groups of chassis of blades, each blade a router with some hosts.
// The blades of a chassis are all joined, and so are those in the same place in a group's chassis.
// The link to group g leaves from blade g of chassis 0.
type dragonfly struct {
	groups, chassis, blades   mesh
	hostsOnBlade              int
	hostCables                cable
	hostLimiter, bladeLimiter link
	loopback                  link
}

// mesh is sets of routers in which each is joined to every other.
type mesh struct {
	size   int
	cables cable
}

// cross adds the link between two routers of a set.
func (m *mesh) cross(r *Router, set, from, to int) {
	r.add(m.cables.direction(from < to), (set*m.size+min(from, to))*m.size+max(from, to))
}

type blade struct{ group, chassis, place int }

func (t *Topology) newDragonfly(c *cluster, parameters string) (routing, error) {
	lists, ok := parseParameters(parameters)
	if !ok || len(lists) != 4 || len(lists[0]) != 2 || len(lists[1]) != 2 || len(lists[2]) != 2 || len(lists[3]) != 1 {
		return nil, badArgument("%.40q is not a dragonfly's groups, chassis and blades, each with their links, and hosts on a blade, as in 3,4;4,3;5,1;2", parameters)
	}
	groups, chassis, blades := lists[0][0], lists[1][0], lists[2][0]
	if groups > blades {
		return nil, badArgument("a dragonfly of %d groups needs as many blades in a chassis, not %d", groups, blades)
	}
	routers := product(groups, chassis, blades)
	if err := c.checkSize(product(routers, lists[3][0]), product(routers, max(chassis, blades))); err != nil {
		return nil, err
	}
	newMesh := func(members int, sizeAndLinks []int) mesh {
		bundle := Link{c.Link.Bandwidth * float64(sizeAndLinks[1]), c.Link.LatencySeconds}
		return mesh{sizeAndLinks[0], t.newCables(members*sizeAndLinks[0], bundle, c.policy)}
	}
	return &dragonfly{
		groups: newMesh(groups, lists[0]), chassis: newMesh(routers, lists[1]), blades: newMesh(routers, lists[2]),
		hostsOnBlade: lists[3][0], hostCables: t.newCables(c.Hosts, c.Link, c.policy),
		hostLimiter: t.newLimiters(c, c.Hosts), bladeLimiter: t.newLimiters(c, routers), loopback: c.loopback(),
	}, nil
}

func (d *dragonfly) bladeOf(host int) blade {
	router := host / d.hostsOnBlade
	return blade{router / d.blades.size / d.chassis.size, router / d.blades.size % d.chassis.size, router % d.blades.size}
}

func (d *dragonfly) route(r *Router, from, to, _, _ point) error {
	if from == to && d.loopback.exists() {
		r.add(&d.loopback, 0)
		return nil
	}
	at, target := d.bladeOf(from.offset), d.bladeOf(to.offset)
	r.add(&d.hostLimiter, from.offset)
	r.add(&d.hostCables.up, from.offset)
	if at.group != target.group {
		at = d.toChassis(r, d.toPlace(r, at, target.group), 0)
		d.limit(r, at)
		d.groups.cross(r, 0, at.group, target.group)
		at = blade{target.group, 0, at.group}
	}
	if at.place != target.place {
		at = d.toPlace(r, at, target.place)
		at.chassis = 0 // SimGrid goes on from there, wherever the hop was
	}
	d.limit(r, d.toChassis(r, at, target.chassis))
	r.add(&d.hostCables.down, to.offset)
	r.add(&d.hostLimiter, to.offset)
	return nil
}

func (d *dragonfly) limit(r *Router, b blade) {
	r.add(&d.bladeLimiter, (b.group*d.chassis.size+b.chassis)*d.blades.size+b.place)
}

// toPlace moves within a chassis.
func (d *dragonfly) toPlace(r *Router, at blade, place int) blade {
	if at.place != place {
		d.limit(r, at)
		d.blades.cross(r, at.group*d.chassis.size+at.chassis, at.place, place)
	}
	return blade{at.group, at.chassis, place}
}

// toChassis moves within a group.
func (d *dragonfly) toChassis(r *Router, at blade, chassis int) blade {
	if at.chassis != chassis {
		d.limit(r, at)
		d.chassis.cross(r, at.group*d.blades.size+at.place, at.chassis, chassis)
	}
	return blade{at.group, chassis, at.place}
}
