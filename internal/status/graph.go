package status

import (
	"slices"
	"time"
)

// lasting is the age from which a wait counts. The ranks are not seen at one instant, so shorter
// waits may never have overlapped. By then a collective has also asked whom it waits for in the end.
const lasting = 100 * time.Millisecond

// graph is who waits for whom. Its first nodes are the ranks. Each further one is a set of ranks that
// many wait for, such as a communicator's members, so that the edges are not the square of the ranks.
type graph struct {
	report  *Report
	out     [][]edge
	in      [][]int
	members map[uint64]int // the node of each communicator that a wildcard waits on
	absent  map[*absence]int
}

type edge struct {
	to     int
	needed bool // no other rank can end the wait instead
}

func newGraph(r *Report) *graph {
	g := &graph{
		report: r, out: make([][]edge, len(r.Ranks)), in: make([][]int, len(r.Ranks)),
		members: map[uint64]int{}, absent: map[*absence]int{},
	}
	for rank := range r.Ranks {
		for i := range r.Ranks[rank].Calls {
			if call := &r.Ranks[rank].Calls[i]; r.Ranks[rank].isStuckIn(call) {
				g.addCall(rank, call)
			}
		}
	}
	for rank := range r.Ranks {
		for _, c := range r.Ranks[rank].Comms {
			if node, awaited := g.members[c.CommID.ID]; awaited {
				g.add(node, rank, false)
			}
		}
	}
	return g
}

// isStuckIn is false for a wildcard while the rank's own goroutine is busy, since that is most likely an idle listener's.
func (r *Rank) isStuckIn(c *Call) bool {
	return c.Blocks && c.Age >= lasting && !c.Matched && (!c.AnySource || !r.Goroutine.busy())
}

// inMotion reports whether the rank was caught in a call that has only just begun, and has none that lasts.
func (r *Rank) inMotion() bool {
	calling := r.Goroutine.In != "" || r.State == Waiting && r.Goroutine.State == ""
	return calling && !slices.ContainsFunc(r.Calls, func(c Call) bool { return c.Age >= lasting || c.Comm == CommID{} })
}

func (g *graph) addCall(rank int, c *Call) {
	if a := g.report.heldUpBy(c); a != nil {
		if g.absent[a] == 0 {
			g.absent[a] = g.newNode()
			for _, late := range a.awaited {
				g.add(g.absent[a], late, true)
			}
		}
		g.add(rank, g.absent[a], !c.OneOf)
		return
	}
	if c.AnySource {
		if g.members[c.Comm.ID] == 0 {
			g.members[c.Comm.ID] = g.newNode()
		}
		g.add(rank, g.members[c.Comm.ID], false)
	}
	for _, peer := range c.Awaits {
		if !g.report.Ranks[peer].takesPartIn(c, rank) {
			g.add(rank, peer, !c.OneOf)
		}
	}
}

// takesPartIn reports whether r is at the other end of a caller's call, which then only takes its time.
func (r *Rank) takesPartIn(theirs *Call, caller int) bool {
	return slices.ContainsFunc(r.Calls, func(own Call) bool {
		switch {
		case own.Comm.ID != theirs.Comm.ID || theirs.Kind == Receive:
			return false
		case theirs.Kind == Send:
			return own.Matched && has(own.Awaits, caller)
		}
		return own.Op == theirs.Op && own.Sequence == theirs.Sequence && own.Tag == theirs.Tag
	})
}

func (g *graph) newNode() int {
	g.out, g.in = append(g.out, nil), append(g.in, nil)
	return len(g.out) - 1
}

func (g *graph) add(from, to int, needed bool) {
	g.out[from], g.in[to] = append(g.out[from], edge{to, needed}), append(g.in[to], from)
}

func (g *graph) isRank(node int) bool { return node < len(g.report.Ranks) }

// free lists the ranks that wait for nobody, or that have work meanwhile.
func (g *graph) free() (ranks []int) {
	for rank := range g.report.Ranks {
		if len(g.out[rank]) == 0 || g.report.Ranks[rank].Goroutine.busy() {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// reaching marks the targets, and the nodes that wait for them, directly or not.
func (g *graph) reaching(targets []int) []bool {
	marked, queue := make([]bool, len(g.out)), slices.Clone(targets)
	for _, node := range targets {
		marked[node] = true
	}
	for next := 0; next < len(queue); next++ {
		for _, node := range g.in[queue[next]] {
			if !marked[node] {
				marked[node], queue = true, append(queue, node)
			}
		}
	}
	return marked
}

// behind lists the other ranks that wait for some ascending ranks, directly or not.
func (g *graph) behind(targets []int) (ranks []int) {
	for node, marked := range g.reaching(targets) {
		if marked && g.isRank(node) && !has(targets, node) {
			ranks = append(ranks, node)
		}
	}
	return ranks
}

// cycles returns cycles of ranks that share none, and at least one if there is any.
// A wait that several ranks could end counts only if none of them leads to a rank that is free.
func (g *graph) cycles() (cycles [][]int) {
	const done = -1
	hopeful := g.reaching(g.free())
	depth, tried := make([]int, len(g.out)), make([]int, len(g.out)) // depth is a node's place in the path, from 1
	for start := range g.report.Ranks {
		if depth[start] != 0 {
			continue
		}
		depth[start] = 1
		for path := []int{start}; len(path) > 0; {
			node := path[len(path)-1]
			if tried[node] == len(g.out[node]) {
				depth[node], path = done, path[:len(path)-1]
				continue
			}
			e := g.out[node][tried[node]]
			tried[node]++
			switch {
			case depth[e.to] == done, !e.needed && hopeful[node]:
			case depth[e.to] == 0:
				path = append(path, e.to)
				depth[e.to] = len(path)
			default:
				closed := path[depth[e.to]-1:]
				ranks := slices.DeleteFunc(slices.Clone(closed), func(node int) bool { return !g.isRank(node) })
				if len(ranks) == 1 && len(closed) > 1 {
					continue // a wildcard's own rank is among those that could send
				}
				cycles, path = append(cycles, ranks), path[:len(path)-len(closed)]
				for _, node := range closed {
					depth[node] = done
				}
			}
		}
	}
	return cycles
}
