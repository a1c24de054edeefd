package sched

// Source: Hensgen, Finkel and Manber, "Two algorithms for barrier synchronization", 1988.
// Restrictions: none.
var barrierDisseminationRow = Algorithm{
	ID: 1, Kind: Barrier, Name: "dissemination",
	about:  "Each rank signals the ranks 1, 2, 4… ahead of it.",
	rounds: "L", bytes: "0",
	build: barrierDissemination,
	cost:  func(s shape) Cost { return Cost{Rounds: ceilLog2(s.size)} },
}

func barrierDissemination(b *builder) {
	for distance := 1; distance < b.size; distance *= 2 {
		b.send(b.src, b.wrap(b.rank+distance))
		b.recv(b.dst, b.wrap(b.rank-distance))
		b.wait()
	}
}
