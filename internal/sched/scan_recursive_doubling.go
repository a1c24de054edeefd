package sched

// Source: Hillis and Steele, "Data parallel algorithms", 1986.
// Restrictions: none.
var scanRecursiveDoublingRow = Algorithm{
	ID: 90, Kind: Scan, Name: "recursive-doubling",
	about:  "Each rank sends its running result to the ranks 1, 2, 4… above it.",
	rounds: "L", bytes: "L·n",
	build: scanRecursiveDoubling, cost: logarithmicCost,
	onHosts: shiftedVectorsTime,
}

func scanRecursiveDoubling(b *builder) {
	sum := b.accumulator()
	for distance := 1; distance < b.size; distance *= 2 {
		if b.rank+distance < b.size {
			b.send(sum.value, b.rank+distance)
		}
		if b.rank >= distance {
			sum.absorbAll(b, b.rank-distance, min(distance, b.rank-distance+1))
		}
		b.wait()
	}
	b.copy(b.dst, sum.value)
}
