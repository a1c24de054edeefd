package sched

// Source: Bruck, Ho, Kipnis, Upfal and Weathersby, "Efficient algorithms for all-to-all communications in multiport message-passing systems", 1997.
// Restrictions: none.
var alltoallBruckRow = Algorithm{
	ID: 52, Kind: Alltoall, Name: "bruck",
	about:  "A block makes one hop for each one bit in the distance to its rank.",
	rounds: "L", bytes: "n for each one bit in 1…p−1, about L·p·n/2",
	build: alltoallBruck, cost: alltoallBruckCost,
	onHosts: func(s shape, m machine) int {
		return m.shiftTime(s, func(hop int) int { return hopping(s.size, hop) * s.blockBytes() })
	},
}

func alltoallBruckCost(s shape) Cost {
	var cost Cost
	for hop := 1; hop < s.size; hop *= 2 {
		cost = cost.plus(Cost{1, hopping(s.size, hop) * s.blockBytes()})
	}
	return cost
}

// hopping is how many of the distances below size have the bit hop.
func hopping(size, hop int) int { return (size&^(2*hop-1))/2 + max(size&(2*hop-1)-hop, 0) }

// alltoallBruck keeps the blocks in the order of their distances. Those that make a hop
// then lie in evenly spaced runs, so a round takes five steps whatever the size.
func alltoallBruck(b *builder) {
	byDistance := b.scratch(b.src.Len)
	outbox, inbox := b.scratch(b.size/2*b.count), b.scratch(b.size/2*b.count)
	below, above := b.rank*b.count, (b.size-b.rank)*b.count
	b.copy(byDistance.sub(0, above), b.src.sub(below, above))
	b.copy(byDistance.sub(above, below), b.src.sub(0, below))
	for hop := 1; hop < b.size; hop *= 2 {
		travelling, packed := byDistance.sub(hop*b.count, (b.size-hop)*b.count), hopping(b.size, hop)*b.count
		runs := Layout{Stride: 2 * hop * b.count, Len: hop * b.count}
		b.rearrange(Pack, outbox.sub(0, packed), travelling, runs)
		b.send(outbox.sub(0, packed), b.wrap(b.rank+hop))
		b.recv(inbox.sub(0, packed), b.wrap(b.rank-hop))
		b.wait()
		b.rearrange(Unpack, travelling, inbox.sub(0, packed), runs)
	}
	// The block at a distance has come from that far behind.
	backwards, upToOwn := Layout{Stride: -b.count, Len: b.count}, below+b.count
	b.rearrange(Pack, b.dst.sub(0, upToOwn), byDistance.sub(0, upToOwn), backwards)
	b.rearrange(Pack, b.dst.sub(upToOwn, above-b.count), byDistance.sub(upToOwn, above-b.count), backwards)
}
