package sched

// Source: a binomial reduce and broadcast, as in Open MPI's "nonoverlapping".
// Restrictions: none.
var allreduceTreeRow = Algorithm{
	ID: 35, Kind: Allreduce, Name: "tree",
	about:  "A binomial reduce and broadcast, in 2(p−1) messages.",
	rounds: "2L", bytes: "2L·n",
	build: allreduceTree,
	cost:  func(s shape) Cost { return logarithmicCost(s).plus(logarithmicCost(s)) },
}

func allreduceTree(b *builder) {
	b.run(reduceBinomial, b.task)
	bcastBinomial(b)
}
