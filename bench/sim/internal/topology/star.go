package topology

import (
	"fmt"
	"math"
)

// star is the routing of a flat cluster: up the sender's link, over the backbone, and down the
// receiver's. A link that comes up twice counts once. A member with no link lies beyond the backbone.
type star struct {
	backbone link
}

// spoke is the links of a star's member. Each is a row, with one link for each of its hosts.
type spoke struct {
	cable
	limiter, loopback link
}

func (s *star) route(r *Router, from, to, src, dst point) error {
	if from.inner != nil || to.inner != nil {
		return missingRoute(from, to)
	}
	out, in := &from.spoke, &to.spoke
	if src == dst {
		if e := from.zone.edges[[2]point{from, to}]; e != nil {
			return r.follow(src, dst, e)
		}
		if out.loopback.exists() {
			r.add(&out.loopback, 0)
			return nil
		}
	}
	r.add(&out.limiter, from.offset)
	r.add(&out.up, from.offset)
	if out.up.exists() || in.down.exists() {
		r.add(&s.backbone, 0)
	}
	if !out.up.exists() || out.up.id != in.down.id || from.offset != to.offset {
		r.add(&in.down, to.offset)
	}
	if src != dst {
		r.add(&in.limiter, to.offset)
	}
	return nil
}

// vivaldi is a star in which the latency between two members comes from their coordinates.
type vivaldi struct {
	star
	gateways map[*member]point // of the members that are zones
}

func (v *vivaldi) route(r *Router, from, to, src, dst point) error {
	ends := [2]point{from, to}
	for i, end := range ends {
		if end.inner != nil {
			ends[i] = v.gateways[end.member]
		}
		switch {
		case ends[i].member == nil:
			return fmt.Errorf("zone %v holds no gateway named %.80q", end, vivaldiGateway(end.member))
		case ends[i].position == nil:
			return fmt.Errorf("%v has no coordinates", ends[i])
		}
	}
	a, b := ends[0].position, ends[1].position
	dx, dy := a[0]-b[0], a[1]-b[1]
	r.route.Latency += (math.Sqrt(float64(dx*dx)+float64(dy*dy)) + math.Abs(a[2]) + math.Abs(b[2])) / 1000
	if from.inner == nil && to.inner == nil {
		return v.star.route(r, from, to, src, dst)
	}
	return r.follow(src, dst, &edge{src: ends[0], dst: ends[1], links: []*link{&from.spoke.up, &to.spoke.down}})
}

func vivaldiGateway(zone *member) string { return "router_" + zone.name }
