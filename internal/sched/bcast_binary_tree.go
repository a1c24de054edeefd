package sched

// Source: the pipelined binary tree, as in Open MPI.
// Restrictions: none.
var bcastBinaryTreeRow = Algorithm{
	ID: 13, Kind: Bcast, Name: "binary-tree", Splits: true,
	about:  "Segments flow down a binary tree.",
	rounds: "R = S + log₂ q − 1", bytes: "2R·n/S, less n/S if p = q; n if p = 2",
	build: bcastBinaryTree,
	cost: func(s shape) Cost {
		segments := s.segments()
		rounds := segments + floorLog2(s.size) - 1
		sends := 2 * rounds
		if s.size == 2 {
			sends = rounds
		} else if s.hypercube().pairs == 0 {
			sends-- // the deepest rank is an only child
		}
		return Cost{rounds, sends * s.partBytes(segments)}
	},
}

func bcastBinaryTree(b *builder) {
	me := b.fromRoot()
	bcastPipeline(b, (me-1)/2, 2*me+1, 2*me+2)
}
