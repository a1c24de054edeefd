package sched

// Source: the binomial scatter, as in MPICH.
// Restrictions: none.
var scatterBinomialRow = Algorithm{
	ID: 71, Kind: Scatter, Name: "binomial",
	about:  "Each rank gets its subtree's blocks down a binomial tree.",
	rounds: "L", bytes: "(p−1)·n",
	build: scatterBinomial, cost: doublingCost,
	onHosts: subtreesTime,
}

func scatterBinomial(b *builder) {
	blocks := subtreeBlocks(b, b.src, b.dst)
	scatterSlices(b, &blocks)
	b.copy(b.dst, blocks.one(b.rank))
}

func scatterSlices(b *builder, vector *sliced) {
	me := b.fromRoot()
	parent, width := treeParent(me, b.size, 2)
	if parent != nobody {
		b.recvSlices(vector, b.rank, min(width, b.size-me), b.member(parent))
		b.wait()
	}
	for stride := width / 2; stride > 0; stride /= 2 {
		if me+stride < b.size {
			child := b.member(me + stride)
			b.sendSlices(vector, child, min(stride, b.size-me-stride), child)
			b.wait()
		}
	}
}
