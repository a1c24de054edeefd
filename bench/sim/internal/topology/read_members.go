package topology

import "cmp"

// declare adds a member to a zone, to the directory if it has a name, and to the hosts if it has any.
func (r *reader) declare(e *element, z *zone, m *member) {
	z.add(m)
	if m.hosts > MostHosts-r.hosts {
		e.fail("takes the platform past %d hosts", MostHosts)
	} else if m.hosts > 0 {
		r.addHosts(m)
	}
	if m.name == "" {
		return
	}
	if r.names.named[m.name] != nil {
		e.fail("is the second host, router or zone named %.80q", m.name)
	}
	r.names.named[m.name] = m
	if m.inner == nil {
		r.later = append(r.later, func() error {
			if _, found := r.names.findNumbered(m.name); found {
				e.fail("is named %.80q, like a host of a cluster or a cabinet", m.name)
			}
			return e.err
		})
	}
}

func (r *reader) readHost(e *element, z *zone) *member {
	e.require("id")
	m := &member{name: e.name("id"), hosts: 1, cores: e.cores(), speed: e.speed(), position: e.position()}
	r.declare(e, z, m)
	return m
}

func (r *reader) readRouter(e *element, z *zone) {
	e.require("id")
	r.declare(e, z, &member{name: e.name("id"), position: e.position()})
}

func (r *reader) readPeer(e *element, z *zone) {
	if _, ok := z.routing.(*vivaldi); !ok {
		e.fail(`belongs in a zone with routing="Vivaldi"`)
	}
	if e.latency("lat") > 0 {
		e.check("lat", badArgument("this attribute isn't modelled; give the latency as the height, the third of the coordinates"))
	}
	m := r.readHost(e, z)
	m.spoke.up = r.newLinks(1, Link{Bandwidth: e.bandwidth("bw_out")}, shared)
	m.spoke.down = r.newLinks(1, Link{Bandwidth: e.bandwidth("bw_in")}, shared)
}

// readGroup reads the hosts of a cluster or a cabinet, and the link of each.
func (r *reader) readGroup(e *element) (*member, Link) {
	e.require("radical", "bw", "lat")
	n := &numbering{affixes: affixes{e.name("prefix"), e.name("suffix")}}
	m := &member{cores: e.cores(), speed: e.speed(), numbering: n}
	var err error
	n.spans, err = parseRadical(e.text("radical"), m, e.line)
	e.check("radical", err)
	r.names.numbered[n.affixes] = append(r.names.numbered[n.affixes], n.spans...)
	return m, Link{e.bandwidth("bw"), e.latency("lat")}
}

func (r *reader) readCluster(e *element, outer *zone) {
	hosts, link := r.readGroup(e)
	c := &cluster{
		Flat: Flat{
			Hosts: hosts.hosts, Cores: hosts.cores, Speed: hosts.speed, Link: link,
			Backbone: Link{e.optionalBandwidth("bb_bw"), e.latency("bb_lat")},
			Loopback: Link{e.optionalBandwidth("loopback_bw"), e.latency("loopback_lat")},
		},
		policy:         e.policy("sharing_policy", "SPLITDUPLEX", "FULLDUPLEX", "SHARED"), // SimGrid would take FATPIPE for SHARED
		backbonePolicy: e.policy("bb_sharing_policy", "SHARED", "FATPIPE"),
		limiter:        e.optionalBandwidth("limiter_link"),
	}
	if c.Loopback.Bandwidth == 0 && c.Loopback.LatencySeconds > 0 {
		e.fail("has a loopback_lat, but no loopback_bw")
	}
	id, routerID := e.name("id"), e.name("router_id")
	shape := e.choice("topology", "FLAT", "TORUS", "FAT_TREE", "DRAGONFLY")
	z := newZone(none{})
	r.declare(e, outer, &member{name: id, inner: z})
	r.declare(e, z, hosts)
	switch {
	case e.err != nil:
	case shape == "FLAT":
		z.routing, z.cluster = r.newStar(c, hosts), c
		r.declare(e, z, &member{name: cmp.Or(routerID, hosts.numbering.prefix+id+"_router"+hosts.numbering.suffix)})
	case c.Backbone != Link{}:
		e.fail("has a bb_bw or a bb_lat, but a %s has no backbone", shape)
	default:
		e.require("topo_parameters")
		build := map[string]func(*cluster, string) (routing, error){"TORUS": r.newTorus, "FAT_TREE": r.newFatTree, "DRAGONFLY": r.newDragonfly}
		var err error
		z.routing, err = build[shape](c, e.text("topo_parameters"))
		e.check("topo_parameters", err)
	}
}

// starOf returns the routing of a zone in which an element needs a star.
func starOf(e *element, z *zone) *star {
	s, ok := z.routing.(*star)
	if !ok {
		e.fail(`belongs in a zone with routing="Cluster"`)
		return new(star)
	}
	return s
}

func (r *reader) readCabinet(e *element, z *zone) {
	starOf(e, z)
	e.name("id")
	hosts, link := r.readGroup(e)
	hosts.spoke.cable = r.newCables(hosts.hosts, link, splitDuplex)
	r.declare(e, z, hosts)
}

func (r *reader) readBackbone(e *element, z *zone) {
	s := starOf(e, z)
	if s.backbone.exists() {
		e.fail("is the second of its zone")
	}
	s.backbone = r.readLink(e, e.policy("sharing_policy", "SHARED", "FATPIPE")).up
}

func (r *reader) readHostLink(e *element, z *zone) {
	starOf(e, z)
	e.require("id", "up", "down")
	host, up, down := e.name("id"), e.name("up"), e.name("down")
	r.later = append(r.later, func() error {
		m := r.names.named[host]
		switch {
		case m == nil || m.zone != z || m.hosts == 0:
			e.fail("is for %.80q, which is no <host> of its zone", host)
		case m.spoke.up.exists():
			e.fail("is the second for host %.80q", host)
		default:
			upLink, _, upErr := r.findLink(up, "NONE")
			downLink, _, downErr := r.findLink(down, "NONE")
			e.check("up", upErr)
			e.check("down", downErr)
			if e.err == nil {
				m.spoke.cable = cable{*upLink, *downLink}
			}
		}
		return e.err
	})
}

func (r *reader) readLink(e *element, p policy) *cable {
	e.require("id")
	name := e.name("id")
	c := r.newCables(1, Link{e.bandwidth("bandwidth"), e.latency("latency")}, p)
	named := func(name string, c *cable) {
		if r.cables[name] != nil {
			e.fail("is the second link named %.80q", name)
		}
		r.cables[name] = c
	}
	named(name, &c)
	if p == splitDuplex {
		named(name+"_UP", &cable{c.up, c.up})
		named(name+"_DOWN", &cable{c.down, c.down})
	}
	return &c
}

// findLink returns a link for a route, and the one for the way back.
func (r *reader) findLink(name, direction string) (forth, back *link, err error) {
	c := r.cables[name]
	switch {
	case c == nil:
		return nil, nil, badArgument("no link is named %.80q", name)
	case direction == "NONE" && c.up.id != c.down.id:
		return nil, nil, badArgument("link %.80q is SPLITDUPLEX, so it needs a direction, UP or DOWN", name)
	}
	return c.direction(direction != "DOWN"), c.direction(direction == "DOWN"), nil
}
