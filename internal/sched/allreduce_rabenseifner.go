package sched

// Source: Rabenseifner, "Optimization of collective reduction operations", 2004.
// Restrictions: none.
var allreduceRabenseifnerRow = Algorithm{
	ID: 31, Kind: Allreduce, Name: "rabenseifner", Splits: true,
	about:  "Recursive halving, then recursive doubling of the shares.",
	rounds: "2 log₂ q, and 2 if p > q", bytes: "2(q−1)·n/q, and 2n if p > q",
	build: allreduceRabenseifner,
	cost: func(s shape) Cost {
		cube := s.hypercube()
		half := cube.halvingCost(s).plus(cube.pairCost(s.blockBytes()))
		return half.plus(half)
	},
	onHosts: func(s shape, m machine) int { return 2 * (m.halvingTime(s) + m.pairTime(s, s.blockBytes())) },
}

func allreduceRabenseifner(b *builder) {
	cube, sum := b.hypercube(), b.accumulator()
	if cube.enter(b, &sum) {
		cube.halve(b, &sum)
		b.copy(b.dst, sum.value)
		corner := cube.corner(b.rank)
		for distance := cube.corners / 2; distance > 0; distance /= 2 {
			peer := cube.rank(corner ^ distance)
			b.send(share(b.dst, corner, 2*distance), peer)
			b.recv(share(b.dst, corner^distance, 2*distance), peer)
			b.wait()
		}
	}
	cube.leave(b)
}
