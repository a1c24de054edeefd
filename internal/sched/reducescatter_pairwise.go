package sched

// Source: Thakur, Rabenseifner and Gropp, "Optimization of collective communication operations in MPICH", 2005.
// Restrictions: none.
var reduceScatterPairwiseRow = Algorithm{
	ID: 83, Kind: ReduceScatter, Name: "pairwise",
	about:  "In round k each rank sends a block straight to the rank k ahead of it.",
	rounds: "p − 1", bytes: "(p−1)·n",
	build: reduceScatterPairwise, cost: roundRobinCost,
}

// reduceScatterPairwise hears from lower ranks going down, and then from higher
// ranks going down. Summing the two runs apart keeps rank order.
func reduceScatterPairwise(b *builder) {
	inbox := b.scratch(min(b.size-1, 1) * b.count)
	lower := b.contribution(b.block(b.src, b.rank), b.rank)
	var higher partial
	for distance := 1; distance < b.size; distance++ {
		to, from := b.wrap(b.rank+distance), b.wrap(b.rank-distance)
		b.send(b.block(b.src, to), to)
		if from == b.size-1 {
			higher = b.contribution(b.scratch(b.count), from)
			b.recv(higher.Span, from)
			b.wait()
			continue
		}
		b.recv(inbox, from)
		b.wait()
		if from < b.rank {
			lower = b.reduce(b.dst, b.contribution(inbox, from), lower)
		} else {
			higher = b.reduce(higher.Span, b.contribution(inbox, from), higher)
		}
	}
	if b.rank < b.size-1 {
		b.reduce(b.dst, lower, higher)
	} else {
		b.copy(b.dst, lower.Span)
	}
}
