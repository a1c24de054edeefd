package sched

// hypercube fits any number of ranks to an algorithm for a power of two. The
// first few corners each stand for two consecutive ranks, of which one takes
// part and the other sits out, so corners are in rank order.
type hypercube struct {
	corners int
	pairs   int
	root    int // never sits out
}

func (s shape) hypercube() hypercube {
	corners := 1 << floorLog2(s.size)
	return hypercube{corners, s.size - corners, s.root}
}

// first is the lowest rank that a corner stands for.
func (h hypercube) first(corner int) int { return corner + min(corner, h.pairs) }

func (h hypercube) corner(rank int) int { return rank - min((rank+1)/2, h.pairs) }

// rank is the rank that takes a corner's part.
func (h hypercube) rank(corner int) int {
	if corner == h.corner(h.root) {
		return h.root
	}
	return h.first(corner)
}

func (h hypercube) paired(rank int) bool  { return rank < 2*h.pairs }
func (h hypercube) sitsOut(rank int) bool { return h.rank(h.corner(rank)) != rank }

// weigh returns the weight of the aligned run of width corners that has this one.
func (h hypercube) weigh(b *builder, corner, width int) int {
	corner &^= width - 1
	return b.weigh(h.first(corner), h.first(corner+width))
}

// enter reduces each pair's contributions, and reports whether this rank takes part.
func (h hypercube) enter(b *builder, sum *accumulator) bool {
	if h.sitsOut(b.rank) {
		b.send(b.src, b.rank^1)
		b.wait()
		return false
	}
	if h.paired(b.rank) {
		sum.absorbAll(b, b.rank^1, b.weigh(b.rank^1, (b.rank^1)+1))
	}
	return true
}

// leave gives dst to the ranks that sat out.
func (h hypercube) leave(b *builder) {
	if h.sitsOut(b.rank) {
		b.recv(b.dst, b.rank^1)
	} else if h.paired(b.rank) {
		b.send(b.dst, b.rank^1)
	}
}

// pairCost is that of enter or leave.
func (h hypercube) pairCost(bytes int) Cost {
	if h.pairs == 0 {
		return Cost{}
	}
	return Cost{1, bytes}
}

// blocksCost is that of corner 0 receiving blocks for 1, 2, 4… of the first corners.
func (h hypercube) blocksCost(blockBytes int) Cost {
	var cost Cost
	for width := 1; width < h.corners; width *= 2 {
		cost = cost.plus(Cost{1, h.first(width) * blockBytes})
	}
	return cost
}

// halvingCost is that of halve, or of undoing it.
func (h hypercube) halvingCost(s shape) Cost {
	return Cost{floorLog2(h.corners), (h.corners - 1) * s.partBytes(h.corners)}
}

// share is the part of a vector that a corner holds once it has halved it with
// its neighbours at every distance below limit.
func share(vector Span, corner, limit int) Span {
	for distance := 1; distance < limit; distance *= 2 {
		vector = vector.part(min(corner&distance, 1), 2)
	}
	return vector
}

// halve leaves each corner with its share of the reduction. The nearest
// neighbours go first, which keeps rank order.
func (h hypercube) halve(b *builder, sum *accumulator) {
	corner := h.corner(b.rank)
	for distance := 1; distance < h.corners; distance *= 2 {
		peer := h.rank(corner ^ distance)
		kept := share(Span{Len: b.count}, corner, 2*distance)
		b.send(share(sum.value, corner^distance, 2*distance), peer)
		sum.absorb(b, peer, h.weigh(b, corner^distance, distance), kept.Offset, kept.Len)
	}
}
