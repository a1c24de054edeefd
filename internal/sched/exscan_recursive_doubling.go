package sched

// Source: Hillis and Steele, "Data parallel algorithms", 1986.
// Restrictions: none.
var exscanRecursiveDoublingRow = Algorithm{
	ID: 100, Kind: Exscan, Name: "recursive-doubling",
	about:  "As for scan, with a second result that leaves the rank's own vector out.",
	rounds: "L", bytes: "L·n",
	build: exscanRecursiveDoubling, cost: logarithmicCost,
	onHosts: shiftedVectorsTime,
}

func exscanRecursiveDoubling(b *builder) {
	inclusive := b.src
	var spare Span
	for distance := 1; distance < b.size; distance *= 2 {
		if b.rank+distance < b.size {
			b.send(inclusive, b.rank+distance)
		}
		if b.rank < distance {
			b.wait()
			continue
		}
		inbox := b.dst
		if distance > 1 || b.src == b.dst {
			if spare.Len < b.count {
				spare = b.scratch(b.count)
			}
			inbox = spare
		}
		b.recv(inbox, b.rank-distance)
		b.wait()
		if b.rank+2*distance < b.size { // it will be sent again
			before := inclusive
			if distance == 1 {
				inclusive = b.scratch(b.count)
			}
			b.combine(inclusive, inbox, before)
		}
		if distance == 1 {
			b.copy(b.dst, inbox)
		} else {
			b.combine(b.dst, inbox, b.dst)
		}
	}
}
