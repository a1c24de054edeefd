package sched

// Source: the binomial gather, as in MPICH.
// Restrictions: none.
var gatherBinomialRow = Algorithm{
	ID: 61, Kind: Gather, Name: "binomial",
	about:  "Each rank sends its subtree's blocks up a binomial tree.",
	rounds: "L", bytes: "(p−1)·n",
	build: gatherBinomial, cost: doublingCost,
	onHosts: subtreesTime,
}

func gatherBinomial(b *builder) {
	blocks := subtreeBlocks(b, b.dst, b.src)
	gatherSlices(b, &blocks)
}

// subtreeBlocks finds room for the blocks of this rank's binomial subtree:
// all at the root, own at a leaf, and scratch in between.
func subtreeBlocks(b *builder, all, own Span) sliced {
	blocks := sliced{memory: all, total: b.size * b.count, parts: b.size}
	me := b.fromRoot()
	if me == 0 {
		return blocks
	}
	if members := min(me&-me, b.size-me); members > 1 {
		own = b.scratch(members * b.count)
	}
	return blocks.rotated(own, b.rank)
}

func gatherSlices(b *builder, vector *sliced) {
	me := b.fromRoot()
	parent, width := treeParent(me, b.size, 2)
	b.copy(vector.one(b.rank), b.src)
	for stride := 1; stride < width && me+stride < b.size; stride *= 2 {
		child := b.member(me + stride)
		b.recvSlices(vector, child, min(stride, b.size-me-stride), child)
		b.wait()
	}
	if parent != nobody {
		b.sendSlices(vector, b.rank, min(width, b.size-me), b.member(parent))
		b.wait()
	}
}
