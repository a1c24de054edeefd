package sched

// Source: a binomial reduce and scatter, as in Open MPI's "nonoverlapping".
// Restrictions: none.
var reduceScatterTreeRow = Algorithm{
	ID: 84, Kind: ReduceScatter, Name: "tree",
	about:  "A binomial reduce and scatter, in 2(p−1) messages.",
	rounds: "2L", bytes: "(L·p + p − 1)·n",
	build:   reduceScatterTree,
	cost:    func(s shape) Cost { return logarithmicCost(s.ofAllBlocks()).plus(doublingCost(s)) },
	onHosts: func(s shape, m machine) int { return binomialTime(s.ofAllBlocks(), m) + subtreesTime(s, m) },
}

func reduceScatterTree(b *builder) { reduceThenScatter(b, reduceBinomial) }

func reduceThenScatter(b *builder, reduce func(*builder)) {
	var all Span
	if b.rank == b.root {
		all = b.scratch(b.src.Len)
	}
	b.run(reduce, b.with(all, b.src, b.src.Len))
	b.run(scatterBinomial, b.with(b.dst, all, b.count))
}
