package sched

// Source: the basic linear exchange, as in Open MPI.
// Restrictions: none.
var alltoallLinearRow = Algorithm{
	ID: 50, Kind: Alltoall, Name: "linear",
	about:  "Every transfer starts at once.",
	rounds: "1", bytes: "(p−1)·n",
	build:   alltoallLinear,
	cost:    func(s shape) Cost { return Cost{1, (s.size - 1) * s.blockBytes()} },
	onHosts: func(s shape, m machine) int { return m.latency + m.largest*(s.size-m.largest)*s.blockBytes() },
}

func alltoallLinear(b *builder) { alltoallInBatches(b, b.size) }

// alltoallInBatches exchanges with batch peers at a time. Each rank begins with
// its own neighbours, so that none is everyone's first.
func alltoallInBatches(b *builder, batch int) {
	for first := 1; first < b.size; first += batch {
		b.wait()
		end := min(first+batch, b.size)
		for distance := first; distance < end; distance++ {
			from := b.wrap(b.rank - distance)
			b.recv(b.block(b.dst, from), from)
		}
		for distance := first; distance < end; distance++ {
			to := b.wrap(b.rank + distance)
			b.send(b.block(b.src, to), to)
		}
	}
	b.copy(b.block(b.dst, b.rank), b.block(b.src, b.rank))
}
