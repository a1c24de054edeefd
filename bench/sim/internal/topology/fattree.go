package topology

// fatTree is the routing of a tree in which a node may have several parents. A route climbs by
// the destination modulo the number of up links (D-mod-K), until the destination is below it.
//
// At each level, the nodes above one run of hosts are equivalent. So a node is known by that run and its place among them.
type fatTree struct {
	levels   []treeLevel // hosts first
	loopback link
}

type treeLevel struct {
	hostsBelow int // one node
	equivalent int // nodes above the same hosts
	limiter    link
	// These are about the level above.
	children int // of each node there
	parents  int
	parallel int // cables to each parent
	cables   cable
}

func (t *Topology) newFatTree(c *cluster, parameters string) (routing, error) {
	lists, ok := parseParameters(parameters)
	if ok {
		height := lists[0][0]
		ok = len(lists) == 4 && len(lists[0]) == 1 && len(lists[1]) == height && len(lists[2]) == height && len(lists[3]) == height
	}
	if !ok {
		return nil, badArgument("%.40q is not a fat tree's levels, and the children, parents and parallel links of each, as in 2;4,4;1,2;1,2", parameters)
	}
	tree := &fatTree{loopback: c.loopback()}
	level := treeLevel{hostsBelow: 1, equivalent: 1, limiter: t.newLimiters(c, c.Hosts)}
	for i := range lists[1] {
		level.children, level.parents, level.parallel = lists[1][i], lists[2][i], lists[3][i]
		cables := product(max(c.Hosts/level.hostsBelow, 1), level.equivalent, level.parents, level.parallel)
		if err := c.checkSize(product(lists[1]...), cables); err != nil {
			return nil, err
		}
		level.cables = t.newCables(cables, c.Link, c.policy)
		tree.levels = append(tree.levels, level)
		level = treeLevel{hostsBelow: level.hostsBelow * level.children, equivalent: level.equivalent * level.parents}
		level.limiter = t.newLimiters(c, c.Hosts/level.hostsBelow*level.equivalent)
	}
	tree.levels = append(tree.levels, level)
	return tree, nil
}

// node numbers one of the nodes above a host.
func (l *treeLevel) node(host, place int) int { return host/l.hostsBelow*l.equivalent + place }

// cable numbers one of the cables from a node to a parent.
func (l *treeLevel) cable(node, parent, parallel int) int {
	return (node*l.parents+parent)*l.parallel + parallel
}

func (t *fatTree) route(r *Router, from, to, _, _ point) error {
	if from == to && t.loopback.exists() {
		r.add(&t.loopback, 0)
		return nil
	}
	src, dst := from.offset, to.offset
	height, place := 0, 0
	for ; height == 0 || src/t.levels[height].hostsBelow != dst/t.levels[height].hostsBelow; height++ {
		l := &t.levels[height]
		node, port := l.node(src, place), dst/l.equivalent%(l.parents*l.parallel)
		r.add(&l.limiter, node)
		r.add(&l.cables.up, l.cable(node, port%l.parents, port/l.parents))
		place += port % l.parents * l.equivalent
	}
	r.add(&t.levels[height].limiter, t.levels[height].node(dst, place))
	port := -1
	for height--; height >= 0; height-- {
		l := &t.levels[height]
		port = l.downPort(src, dst, port)
		node := l.node(dst, place%l.equivalent)
		r.add(&l.cables.down, l.cable(node, place/l.equivalent, port/l.children))
		r.add(&l.limiter, node)
		place %= l.equivalent
	}
	return nil
}

// downPort chooses among the parallel cables that lead down to this level. Ports are numbered child by child,
// and then cable by cable. As in SimGrid, it takes the first that suits after the port of the switch above,
// and otherwise goes by the source.
func (l *treeLevel) downPort(src, dst, above int) int {
	child := dst / l.hostsBelow % l.children
	if parallel := (above - child + l.children) / l.children; above >= 0 && parallel < l.parallel {
		return parallel*l.children + child
	}
	return src%l.parallel*l.children + child
}
