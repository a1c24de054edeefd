package sched

// Source: Patarasuk and Yuan, "Bandwidth optimal all-reduce algorithms for clusters of workstations", 2009.
// Restrictions: a commutative operator.
var allreduceRingRow = Algorithm{
	ID: 32, Kind: Allreduce, Name: "ring", NeedsCommutative: true, Splits: true,
	about:  "A ring reduce-scatter of p slices, each in P pieces of two segments, then a ring allgather.",
	rounds: "(P+1)(p−1)", bytes: "2(p−1)·n/p",
	build:   allreduceRing,
	cost:    allreduceRingCost,
	onHosts: func(s shape, m machine) int { return m.rounds(allreduceRingCost(s), 1) },
}

func allreduceRingCost(s shape) Cost {
	slice := s
	slice.count = ceilDiv(s.count, s.size)
	return ringReduceCost(slice).plus(roundRobinCost(slice))
}

func allreduceRing(b *builder) {
	if b.size == 1 {
		b.copy(b.dst, b.src)
		return
	}
	result := b.slices(b.dst)
	ringReduce(b, func(slice, _ int) Span { return result.one(slice) })
	ringAllgather(b, &result)
}
