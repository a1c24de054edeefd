package sched

// Source: Träff, "Optimal, non-pipelined reduce-scatter and allreduce algorithms", 2024.
// Restrictions: a commutative operator.
var reduceScatterCirculantRow = Algorithm{
	ID: 81, Kind: ReduceScatter, Name: "circulant", NeedsCommutative: true,
	about:  "Each rank sends half of what it holds to the ranks ⌈p/2⌉, ⌈p/4⌉… ahead of it.",
	rounds: "L", bytes: "(p−1)·n",
	build: reduceScatterCirculant, cost: doublingCost,
}

func reduceScatterCirculant(b *builder) {
	work := b.dst
	if b.size > 2 {
		work = b.scratch(circulantSkip(b.size, 1) * b.count)
	}
	circulantReduce(b, b.slices(b.src).rotated(work, b.rank), b.dst)
}

// circulantSkip is size halved level times, rounding up.
func circulantSkip(size, level int) int { return (size-1)>>level + 1 }

// circulantReduce leaves the reduction of this rank's slice of src in result.
// After each level, work holds partial results for the skip slices from its own on.
func circulantReduce(b *builder, work slices, result Span) {
	sum, inbox := b.slices(b.src), work
	if b.size == 1 {
		b.copy(result, b.src)
	}
	for level := 1; level <= ceilLog2(b.size); level++ {
		skip := circulantSkip(b.size, level)
		moved := circulantSkip(b.size, level-1) - skip
		if sum.memory == work.memory && inbox.memory == work.memory {
			inbox = work.rotated(b.scratch(b.elements(&work, b.rank, moved)), b.rank)
		}
		b.sendSlices(&sum, b.rank+skip, moved, b.wrap(b.rank+skip))
		b.recvSlices(&inbox, b.rank, moved, b.wrap(b.rank-skip))
		if moved < skip { // one slice gets no operand at this level
			idle := b.wrap(b.rank + moved)
			b.copy(work.one(idle), sum.one(idle))
		}
		b.wait()
		for _, r := range b.runs(b.rank, moved) {
			to := work.span(r)
			if skip == 1 && r.count > 0 {
				to = result
			}
			b.combine(to, inbox.span(r), sum.span(r))
		}
		sum = work
	}
}
