package sched

// Source: Sanders, Speck and Träff, "Two-tree algorithms for full bandwidth broadcast, reduction and scan", 2009.
// Restrictions: none.
var allreduceDoubleTreeRow = Algorithm{
	ID: 34, Kind: Allreduce, Name: "double-tree", Splits: true, bounded: true,
	about:  "Each half of the vector flows in H segments up and down its own binary tree. A rank is a leaf in one of the two.",
	rounds: "R = H + 2⌊log₂(p+1)⌋ − 1", bytes: "2R·n/H",
	build: allreduceDoubleTree,
	cost: func(s shape) Cost {
		segments := doubleTreeSegments(s)
		rounds := segments + 2*floorLog2(s.size+1) - 1
		return Cost{rounds, 4 * rounds * s.partBytes(2*segments)}
	},
}

func doubleTreeSegments(s shape) int { return ceilDiv(s.segments(), 2) }

// allreduceDoubleTree gives every transfer a round in one timetable that all
// ranks follow. Otherwise waiting in one tree could block the other for good.
func allreduceDoubleTree(b *builder) {
	segments, height := doubleTreeSegments(b.shape), floorLog2(b.size+1)
	var nodes [2]treeNode
	var depths [2]int
	for tree := range nodes {
		node := &nodes[tree]
		*node, depths[tree] = inOrderPlace(b.rank, b.size, 1+tree)
		node.src, node.dst, node.segments = b.src.part(tree, 2), b.dst.part(tree, 2), segments
		node.reserve(b)
	}
	for round := range segments + 2*height {
		for tree := range nodes {
			node := &nodes[tree]
			rising, falling := round-height+depths[tree], round-height-depths[tree]
			node.collect(b, rising+1)
			if node.parent != nobody && node.has(falling+1) {
				b.recv(node.dst.part(falling+1, segments), node.parent)
			}
			node.passUp(b, rising)
			for _, child := range node.children {
				if child != nobody && node.has(falling) {
					b.send(node.dst.part(falling, segments), child)
				}
			}
		}
		b.wait()
	}
}

// inOrderPlace finds a rank in the binary search tree over the numbers
// rank+shift, in which odd numbers are leaves. So shifts of 1 and 2 give trees
// with no inner node in common.
func inOrderPlace(rank, size, shift int) (place treeNode, depth int) {
	below := func(node int) [2]int {
		found := [2]int{nobody, nobody}
		half := (node + shift) & -(node + shift) / 2
		if half > 0 && node >= half {
			found[0] = node - half
		}
		for ; half > 0 && found[1] == nobody; half /= 2 {
			if node+half < size {
				found[1] = node + half
			}
		}
		return found
	}
	place.parent, place.end = nobody, size
	for at := 1<<floorLog2(size-1+shift) - shift; at != rank; depth++ {
		place.parent = at
		if rank < at {
			place.end, at = at, below(at)[0]
		} else {
			place.low, at = at+1, below(at)[1]
		}
	}
	place.children = below(rank)
	return place, depth
}
