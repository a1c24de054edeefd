package sched

// Source: Barnett, Gupta, Payne, Shuler, van de Geijn and Watts, "Interprocessor collective communication library", 1994.
// Restrictions: none.
var bcastScatterAllgatherRow = Algorithm{
	ID: 14, Kind: Bcast, Name: "scatter-allgather", Splits: true,
	about:  "A binomial scatter of p slices, then a ring allgather.",
	rounds: "L + p − 1", bytes: "2(p−1)·n/p",
	build: bcastScatterAllgather,
	cost: func(s shape) Cost {
		return Cost{ceilLog2(s.size) + s.size - 1, 2 * (s.size - 1) * s.partBytes(s.size)}
	},
	onHosts: func(s shape, m machine) int {
		s.count = ceilDiv(s.count, s.size)
		return subtreesTime(s, m) + m.rounds(roundRobinCost(s), 1)
	},
}

func bcastScatterAllgather(b *builder) {
	vector := b.slices(b.dst)
	scatterSlices(b, &vector)
	next, previous := b.wrap(b.rank+1), b.wrap(b.rank-1)
	for step := range b.size - 1 {
		// The ring is open before the root, whose buffer is only read.
		if next != b.root {
			b.send(vector.one(b.wrap(b.rank-step)), next)
		}
		if b.rank != b.root {
			b.recv(vector.one(b.wrap(previous-step)), previous)
		}
		b.wait()
	}
}
