package sched

// Source: the pipelined in-order binary tree, as in Open MPI.
// Restrictions: none.
var reduceBinaryTreeRow = Algorithm{
	ID: 21, Kind: Reduce, Name: "binary-tree", Splits: true, bounded: true,
	about:  "Segments flow up an in-order binary tree, of depth D ≤ L.",
	rounds: "S + D − 1", bytes: "2(S + D − 1)·n/S",
	build: reduceBinaryTree,
	cost: func(s shape) Cost {
		segments := s.segments()
		rounds := segments + floorLog2(max(s.root, s.size-1-s.root))
		receipts := min(2, s.size-1) * rounds
		if s.size > 2 && (s.root == 0 || s.root == s.size-1) {
			receipts-- // the root has one child
		}
		return Cost{rounds, receipts * s.partBytes(segments)}
	},
	onHosts: func(s shape, m machine) int {
		crossing := min(3, m.largest) // children on other hosts, of one host's ranks
		if s.hypercube().pairs == 0 && m.aligned(s, m.largest) {
			crossing = min(m.Hosts()-1, 2)
		}
		segments := s.segments()
		bytes := s.partBytes(segments)
		return (segments-1+ceilLog2(m.Hosts()))*m.round(bytes, crossing) + ceilLog2(m.largest)*m.round(bytes, 0)
	},
}

func reduceBinaryTree(b *builder) {
	middle := func(low, end int) int {
		if low == end {
			return nobody
		}
		return (low + end) / 2
	}
	parent, low, end := nobody, 0, b.size
	for at := b.root; at != b.rank; at = middle(low, end) {
		if parent = at; b.rank < at {
			end = at
		} else {
			low = at + 1
		}
	}
	node := treeNode{
		parent: parent, children: [2]int{middle(low, b.rank), middle(b.rank+1, end)},
		low: low, end: end, src: b.src, dst: b.dst, segments: b.segments(),
	}
	node.reserve(b)
	for segment := 0; segment <= node.segments; segment++ {
		node.collect(b, segment)
		node.passUp(b, segment-1)
		b.wait()
	}
}
