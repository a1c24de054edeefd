package sched

// Source: Thakur, Rabenseifner and Gropp, "Optimization of collective communication operations in MPICH", 2005.
// Restrictions: none.
var allgatherRingRow = Algorithm{
	ID: 42, Kind: Allgather, Name: "ring",
	about:  "Each rank passes the block that it last received to the next.",
	rounds: "p − 1", bytes: "(p−1)·n",
	build: allgatherRing, cost: roundRobinCost,
	onHosts: func(s shape, m machine) int { return m.rounds(roundRobinCost(s), 1) },
}

func allgatherRing(b *builder) {
	blocks := b.slices(b.dst)
	b.copy(blocks.one(b.rank), b.src)
	ringAllgather(b, &blocks)
}

// ringAllgather completes a vector of which each rank holds its own slice.
func ringAllgather(b *builder, vector *sliced) {
	next, previous := b.wrap(b.rank+1), b.wrap(b.rank-1)
	for step := range b.size - 1 {
		b.send(vector.one(b.wrap(b.rank-step)), next)
		b.recv(vector.one(b.wrap(previous-step)), previous)
		b.wait()
	}
}
