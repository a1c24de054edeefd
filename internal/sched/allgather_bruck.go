package sched

// Source: Bruck, Ho, Kipnis, Upfal and Weathersby, "Efficient algorithms for all-to-all communications in multiport message-passing systems", 1997.
// Restrictions: none.
var allgatherBruckRow = Algorithm{
	ID: 41, Kind: Allgather, Name: "bruck",
	about:  "Each rank sends all that it has to the ranks 1, 2, 4… behind it.",
	rounds: "L", bytes: "(p−1)·n",
	build: allgatherBruck, cost: doublingCost,
	onHosts: shiftedBlocksTime,
}

func allgatherBruck(b *builder) {
	blocks := b.slices(b.dst)
	b.copy(blocks.one(b.rank), b.src)
	bruckAllgather(b, &blocks)
}

// bruckAllgather completes a vector of which each rank holds its own slice.
func bruckAllgather(b *builder, vector *sliced) {
	for held := 1; held < b.size; held *= 2 {
		count := min(held, b.size-held)
		b.sendSlices(vector, b.rank, count, b.wrap(b.rank-held))
		b.recvSlices(vector, b.rank+held, count, b.wrap(b.rank+held))
		b.wait()
	}
}
