package sched

// Source: Rabenseifner, "Optimization of collective reduction operations", 2004.
// Restrictions: none.
var reduceScatterGatherRow = Algorithm{
	ID: 22, Kind: Reduce, Name: "reduce-scatter-gather", Splits: true,
	about:  "Recursive halving, then a binomial gather of the shares.",
	rounds: "2 log₂ q, and 1 if p > q", bytes: "2(q−1)·n/q, and n if p > q",
	build: reduceScatterGather,
	cost: func(s shape) Cost {
		cube := s.hypercube()
		half := cube.halvingCost(s)
		return half.plus(half).plus(cube.pairCost(s.blockBytes()))
	},
	onHosts: func(s shape, m machine) int {
		cube, time := s.hypercube(), m.pairTime(s, s.blockBytes())+m.halvingTime(s)
		for distance := 1; distance < cube.corners; distance *= 2 { // ever fewer corners take part in the gather
			time += m.round(s.partBytes(2*distance), m.cubeCrossing(cube, distance, 2*distance))
		}
		return time
	},
}

func reduceScatterGather(b *builder) {
	cube, sum := b.hypercube(), b.accumulator()
	if !cube.enter(b, &sum) {
		return
	}
	cube.halve(b, &sum)
	corner := cube.corner(b.rank)
	for distance := cube.corners / 2; distance > 0; distance /= 2 {
		peer := cube.rank(corner ^ distance)
		if (corner^cube.corner(b.root))&distance != 0 {
			b.send(share(sum.value, corner, 2*distance), peer)
			return
		}
		b.recv(share(sum.value, corner^distance, 2*distance), peer)
		b.wait()
	}
	b.copy(b.dst, sum.value)
}
