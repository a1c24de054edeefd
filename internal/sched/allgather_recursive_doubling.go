package sched

// Source: Thakur, Rabenseifner and Gropp, "Optimization of collective communication operations in MPICH", 2005.
// Restrictions: none.
var allgatherRecursiveDoublingRow = Algorithm{
	ID: 40, Kind: Allgather, Name: "recursive-doubling",
	about:  "Ranks swap all that they have at distances 1, 2, 4…",
	rounds: "log₂ q, and 2 if p > q", bytes: "(p−1)·n; under 3p·n if p > q",
	build: allgatherRecursiveDoubling,
	cost: func(s shape) Cost {
		cube, block := s.hypercube(), s.blockBytes()
		return cube.pairCost(block).plus(cube.blocksCost(block)).plus(cube.pairCost(s.size * block))
	},
	onHosts: cubeBlocksTime,
}

func allgatherRecursiveDoubling(b *builder) {
	cube := b.hypercube()
	if cube.sitsOut(b.rank) {
		b.send(b.src, b.rank^1)
		b.wait()
		cube.leave(b)
		return
	}
	if cube.paired(b.rank) {
		b.recv(b.block(b.dst, b.rank^1), b.rank^1)
	}
	b.copy(b.block(b.dst, b.rank), b.src)
	b.wait()
	corner := cube.corner(b.rank)
	for width := 1; width < cube.corners; width *= 2 {
		peer := cube.rank(corner ^ width)
		b.send(cube.blocks(b, b.dst, corner, width), peer)
		b.recv(cube.blocks(b, b.dst, corner^width, width), peer)
		b.wait()
	}
	cube.leave(b)
}

// blocks is the part of a vector that belongs to the aligned group of width corners around one.
func (h hypercube) blocks(b *builder, vector Span, corner, width int) Span {
	corner &^= width - 1
	first, end := h.first(corner), h.first(corner+width)
	return vector.sub(first*b.count, (end-first)*b.count)
}
