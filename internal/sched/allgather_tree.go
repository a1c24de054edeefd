package sched

// Source: a binomial gather and broadcast.
// Restrictions: none.
var allgatherTreeRow = Algorithm{
	ID: 43, Kind: Allgather, Name: "tree",
	about:  "A binomial gather and broadcast, in 2(p−1) messages.",
	rounds: "2L", bytes: "(p − 1 + L·p)·n",
	build: allgatherTree,
	cost:  func(s shape) Cost { return doublingCost(s).plus(logarithmicCost(s.ofAllBlocks())) },
}

func allgatherTree(b *builder) {
	blocks := b.slices(b.dst)
	gatherSlices(b, &blocks)
	bcastBinomial(b)
}
