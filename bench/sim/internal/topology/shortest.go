package topology

import (
	"cmp"
	"container/heap"
	"maps"
	"slices"
)

// shortest is the routing that chains listed routes into the path with the fewest links.
//
// Floyd and Dijkstra zones differ only in which of several such paths they take. A leaf, which is
// a member with a single neighbour, is on no path but its own, so searches leave the leaves out.
// The hosts on a switch then share one search.
type shortest struct {
	floyd bool
	nodes []node    // by member
	arcs  [][]*edge // by vertex: the edges that leave it for another
}

type node struct {
	vertex  int32 // its number among the members that are no leaves; -1 for a leaf
	out, in *edge // of a leaf
}

// prepare builds the graph, once the zone has all its edges.
func (s *shortest) prepare(z *zone) {
	edges := slices.SortedFunc(maps.Values(z.edges), func(a, b *edge) int { return cmp.Compare(a.serial, b.serial) })
	const several = -1
	neighbour, mentioned := map[int]int{}, []int(nil)
	for _, e := range edges {
		for _, ends := range [...][2]int{{e.from.index, e.to.index}, {e.to.index, e.from.index}} {
			known, seen := neighbour[ends[0]]
			switch {
			case !seen:
				neighbour[ends[0]], mentioned = ends[1], append(mentioned, ends[0])
			case known == ends[0]: // so far it had only a route to itself
				neighbour[ends[0]] = ends[1]
			case known != ends[1] && ends[0] != ends[1]:
				neighbour[ends[0]] = several
			}
		}
	}
	// Ties go by the vertices' numbers: Floyd's as they are declared, and Dijkstra's as routes mention them.
	if s.floyd {
		slices.Sort(mentioned)
	}
	s.nodes = slices.Repeat([]node{{vertex: -1}}, len(z.members))
	for _, index := range mentioned {
		if other := neighbour[index]; other == several || neighbour[other] != several {
			s.nodes[index].vertex = int32(len(s.arcs))
			s.arcs = append(s.arcs, nil)
		}
	}
	for _, e := range edges {
		switch from, to := &s.nodes[e.from.index], &s.nodes[e.to.index]; {
		case from == to:
		case from.vertex < 0:
			from.out = e
		case to.vertex < 0:
			to.in = e
		default:
			s.arcs[from.vertex] = append(s.arcs[from.vertex], e)
		}
	}
}

func (s *shortest) vertex(p point) int32 { return s.nodes[p.index].vertex }

func (s *shortest) route(r *Router, from, to, src, dst point) error {
	if src == dst {
		return full{}.route(r, from, to, src, dst)
	}
	out, in := s.nodes[from.index].out, s.nodes[to.index].in
	first, last := from, to
	path := make([]*edge, 0, 16) // backwards
	if out != nil {
		first = out.to
	}
	if in != nil {
		last, path = in.from, append(path, in)
	}
	if s.vertex(first) < 0 || s.vertex(last) < 0 {
		return missingRoute(from, to)
	}
	for tree := r.trees.from(s, s.vertex(first)); last != first; {
		e := tree[s.vertex(last)]
		if e == nil {
			return missingRoute(from, to)
		}
		last, path = e.from, append(path, e)
	}
	if out != nil {
		path = append(path, out)
	}
	slices.Reverse(path)
	return r.follow(src, dst, path...)
}

// search returns the last edge on the path from a root to each vertex.
func (s *shortest) search(root int32) []*edge {
	tree, links := make([]*edge, len(s.arcs)), make([]int, len(s.arcs))
	queue := frontier{{vertex: root}}
	for len(queue) > 0 {
		at := heap.Pop(&queue).(visit)
		if at.links > links[at.vertex] {
			continue
		}
		for _, e := range s.arcs[at.vertex] {
			next := visit{at.links + len(e.links), s.vertex(e.to)}
			switch known := tree[next.vertex]; {
			case next.vertex == root:
			case known == nil || next.links < links[next.vertex]:
				tree[next.vertex], links[next.vertex] = e, next.links
				heap.Push(&queue, next)
			case s.floyd && next.links == links[next.vertex] && s.floydPrefers(at.vertex, s.vertex(known.from), tree, links):
				tree[next.vertex] = e
			}
		}
	}
	return tree
}

// floydPrefers reports whether Floyd's algorithm would find the path through a before that through b. It
// lets in one vertex after another, so of the parts in which they differ, the one with the lower highest vertex wins.
func (s *shortest) floydPrefers(a, b int32, tree []*edge, links []int) bool {
	highestA, highestB := int32(-1), int32(-1)
	for a != b {
		if links[a] >= links[b] {
			highestA, a = max(highestA, a), s.vertex(tree[a].from)
		} else {
			highestB, b = max(highestB, b), s.vertex(tree[b].from)
		}
	}
	return highestA < highestB
}

type visit struct {
	links  int
	vertex int32
}

// frontier is a heap with the nearest vertex first.
type frontier []visit

func (f frontier) Len() int      { return len(f) }
func (f frontier) Swap(i, j int) { f[i], f[j] = f[j], f[i] }
func (f *frontier) Push(v any)   { *f = append(*f, v.(visit)) }

func (f frontier) Less(i, j int) bool {
	return f[i].links < f[j].links || f[i].links == f[j].links && f[i].vertex < f[j].vertex
}

func (f *frontier) Pop() any {
	last := len(*f) - 1
	v := (*f)[last]
	*f = (*f)[:last]
	return v
}

// mostCachedVertices keeps a router's searches within 256 MiB.
const mostCachedVertices = 1 << 25

// treeCache keeps the results of searches.
type treeCache struct {
	trees    map[treeRoot][]*edge
	vertices int
}

type treeRoot struct {
	graph  *shortest
	vertex int32
}

func (c *treeCache) from(graph *shortest, vertex int32) []*edge {
	root := treeRoot{graph, vertex}
	tree := c.trees[root]
	if tree == nil {
		if c.trees == nil || c.vertices > mostCachedVertices {
			*c = treeCache{trees: map[treeRoot][]*edge{}}
		}
		tree = graph.search(vertex)
		c.trees[root] = tree
		c.vertices += len(tree)
	}
	return tree
}
