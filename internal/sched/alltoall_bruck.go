package sched

import "math/bits"

// Source: Bruck, Ho, Kipnis, Upfal and Weathersby, "Efficient algorithms for all-to-all communications in multiport message-passing systems", 1997.
// Restrictions: none.
var alltoallBruckRow = Algorithm{
	ID: 52, Kind: Alltoall, Name: "bruck",
	about:  "A block makes one hop for each one bit in the distance to its rank.",
	rounds: "L", bytes: "n for each one bit in 1…p−1, about L·p·n/2",
	build: alltoallBruck, cost: alltoallBruckCost,
}

func alltoallBruckCost(s shape) Cost {
	var cost Cost
	for hop := 1; hop < s.size; hop *= 2 {
		hopping := (s.size&^(2*hop-1))/2 + max(s.size&(2*hop-1)-hop, 0)
		cost = cost.plus(Cost{1, hopping * s.blockBytes()})
	}
	return cost
}

// alltoallBruck rests a travelling block in the place where the last block with
// the same distance belongs, so that nothing is rotated before or after.
func alltoallBruck(b *builder) {
	if steps := len(b.steps) + 1 + (b.size+3)*bits.Len(uint(b.size-1)); steps > cap(b.steps) {
		b.steps = append(make([]Step, 0, steps), b.steps...) // growing by turns would allocate five times as much
	}
	outbox, inbox := b.scratch(b.size/2*b.count), b.scratch(b.size/2*b.count)
	b.copy(b.block(b.dst, b.rank), b.block(b.src, b.rank))
	for hop := 1; hop < b.size; hop *= 2 {
		packed := 0
		for distance := hop; distance < b.size; distance = (distance + 1) | hop {
			from := b.block(b.dst, b.wrap(b.rank-distance))
			if distance&(hop-1) == 0 { // its first hop
				from = b.block(b.src, b.wrap(b.rank+distance))
			}
			b.copy(b.block(outbox, packed), from)
			packed++
		}
		b.send(outbox.sub(0, packed*b.count), b.wrap(b.rank+hop))
		b.recv(inbox.sub(0, packed*b.count), b.wrap(b.rank-hop))
		b.wait()
		for i, distance := 0, hop; i < packed; i, distance = i+1, (distance+1)|hop {
			b.copy(b.block(b.dst, b.wrap(b.rank-distance)), b.block(inbox, i))
		}
	}
}
