package sched

// Source: Thakur, Rabenseifner and Gropp, "Optimization of collective communication operations in MPICH", 2005.
// Restrictions: a commutative operator.
var reduceScatterRecursiveHalvingRow = Algorithm{
	ID: 80, Kind: ReduceScatter, Name: "recursive-halving", NeedsCommutative: true,
	about:  "Ranks swap half of what they hold at distances q/2, q/4…",
	rounds: "log₂ q, and 2 if p > q", bytes: "(p−1)·n; under 3p·n if p > q",
	build: reduceScatterRecursiveHalving, cost: allgatherRecursiveDoublingRow.cost,
	onHosts: cubeBlocksTime,
}

func reduceScatterRecursiveHalving(b *builder) {
	cube, sum := b.hypercube(), accumulator{value: b.src, weight: b.weigh(b.rank, b.rank+1)}
	if !cube.enter(b, &sum) {
		b.recv(b.dst, b.rank^1)
		return
	}
	corner := cube.corner(b.rank)
	for width := cube.corners / 2; width > 0; width /= 2 {
		peer := cube.rank(corner ^ width)
		kept := cube.blocks(b, Span{}, corner, width)
		b.send(cube.blocks(b, sum.value, corner^width, width), peer)
		weight := 0 // the peer has heard from the corners that lie a multiple of 2·width from it
		for other := (corner ^ width) % (2 * width); b.weighted && other < cube.corners; other += 2 * width {
			weight += cube.weigh(b, other, 1)
		}
		if width == 1 && !cube.paired(b.rank) { // the last operand can land in dst
			b.recv(b.dst, peer)
			b.wait()
			b.reduce(b.dst, partial{b.dst, weight}, partial{b.block(sum.value, b.rank), sum.weight})
			return
		}
		sum.absorb(b, peer, weight, kept.Offset, kept.Len)
	}
	if cube.paired(b.rank) {
		b.send(b.block(sum.value, b.rank^1), b.rank^1)
	}
	b.copy(b.dst, b.block(sum.value, b.rank))
}
