package topology

// torus is the routing of a grid whose rows are rings. A route goes the shorter way round each, the first dimension first.
type torus struct {
	sizes             []int
	cables            cable // by host and dimension, to the next host
	limiter, loopback link
}

func (t *Topology) newTorus(c *cluster, parameters string) (routing, error) {
	lists, ok := parseParameters(parameters)
	if !ok || len(lists) != 1 {
		return nil, badArgument("%.40q is not the sizes of a torus, as in 4,4,2", parameters)
	}
	sizes := lists[0]
	cables := product(c.Hosts, len(sizes))
	if err := c.checkSize(product(sizes...), cables); err != nil {
		return nil, err
	}
	return &torus{sizes, t.newCables(cables, c.Link, c.policy), t.newLimiters(c, c.Hosts), c.loopback()}, nil
}

func (t *torus) route(r *Router, from, to, _, _ point) error {
	if from == to && t.loopback.exists() {
		r.add(&t.loopback, 0)
		return nil
	}
	at, stride := from.offset, 1
	for dimension, size := range t.sizes {
		place, target := at/stride%size, to.offset/stride%size
		// Halfway round, SimGrid goes forwards, except from the middle of the ring to its start.
		forwards := target > place && target <= place+size/2 || place > size/2 && (place+size/2)%size >= target
		for place != target && !r.tooLong() {
			r.add(&t.limiter, at)
			next := (place + size - 1) % size
			if forwards {
				next = (place + 1) % size
				r.add(&t.cables.up, at*len(t.sizes)+dimension)
			}
			at, place = at+(next-place)*stride, next
			if !forwards {
				r.add(&t.cables.down, at*len(t.sizes)+dimension)
			}
		}
		stride *= size
	}
	r.add(&t.limiter, to.offset)
	return nil
}
