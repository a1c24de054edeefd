package sched

// Source: Träff, "Optimal, non-pipelined reduce-scatter and allreduce algorithms", 2024.
// Restrictions: a commutative operator.
var allreduceCirculantRow = Algorithm{
	ID: 33, Kind: Allreduce, Name: "circulant", NeedsCommutative: true, Splits: true,
	about:  "A circulant reduce-scatter, then the same pattern backwards. No rank sits out.",
	rounds: "2L", bytes: "2(p−1)·n/p",
	build: allreduceCirculant,
	cost:  func(s shape) Cost { return Cost{2 * ceilLog2(s.size), 2 * (s.size - 1) * s.partBytes(s.size)} },
}

func allreduceCirculant(b *builder) {
	result := b.slices(b.dst)
	circulantReduce(b, result, result.one(b.rank))
	for level := ceilLog2(b.size); level > 0; level-- {
		skip, held := circulantSkip(b.size, level), circulantSkip(b.size, level-1)
		b.sendSlices(&result, b.rank, held-skip, b.wrap(b.rank-skip))
		b.recvSlices(&result, b.rank+skip, held-skip, b.wrap(b.rank+skip))
		b.wait()
	}
}
