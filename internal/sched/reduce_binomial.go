package sched

// Source: Thakur, Rabenseifner and Gropp, "Optimization of collective communication operations in MPICH", 2005.
// Restrictions: none.
var reduceBinomialRow = Algorithm{
	ID: 20, Kind: Reduce, Name: "binomial",
	about:  "Neighbouring groups of ranks merge each round.",
	rounds: "L", bytes: "L·n",
	build: reduceBinomial, cost: logarithmicCost,
	onHosts: binomialTime,
}

// reduceBinomial doesn't rotate the tree to the root, which would break rank
// order. Instead the root speaks for every group that it is in.
func reduceBinomial(b *builder) {
	speaker := func(member, width int) int {
		if member^b.root < width {
			return b.root
		}
		return member &^ (width - 1)
	}
	sum := b.accumulator()
	for width := 1; width < b.size; width *= 2 {
		peer := speaker(b.rank^width, width)
		if speaker(b.rank, 2*width) != b.rank {
			b.send(sum.value, peer)
			return
		}
		if peer < b.size {
			first := peer &^ (width - 1)
			sum.absorbAll(b, peer, b.weigh(first, min(first+width, b.size)))
		}
	}
	b.copy(b.dst, sum.value)
}
