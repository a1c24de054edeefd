package sched

// Source: Thakur, Rabenseifner and Gropp, "Optimization of collective communication operations in MPICH", 2005.
// Restrictions: none.
var allreduceRecursiveDoublingRow = Algorithm{
	ID: 30, Kind: Allreduce, Name: "recursive-doubling",
	about:  "Ranks swap whole vectors at distances 1, 2, 4…",
	rounds: "R = log₂ q, and 2 if p > q", bytes: "R·n",
	build: allreduceRecursiveDoubling,
	cost: func(s shape) Cost {
		rounds := floorLog2(s.size) + 2*min(s.hypercube().pairs, 1)
		return Cost{rounds, rounds * s.blockBytes()}
	},
	onHosts: func(s shape, m machine) int {
		return m.cubeTime(s, func(int) int { return s.blockBytes() }) + 2*m.pairTime(s, s.blockBytes())
	},
}

func allreduceRecursiveDoubling(b *builder) {
	cube, sum := b.hypercube(), b.accumulator()
	if cube.enter(b, &sum) {
		for distance := 1; distance < cube.corners; distance *= 2 {
			opposite := cube.corner(b.rank) ^ distance
			peer := cube.rank(opposite)
			b.send(sum.value, peer)
			sum.absorbAll(b, peer, cube.weigh(b, opposite, distance))
		}
		b.copy(b.dst, sum.value)
	}
	cube.leave(b)
}
