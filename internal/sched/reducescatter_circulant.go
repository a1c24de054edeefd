package sched

// Source: Träff, "Optimal, non-pipelined reduce-scatter and allreduce algorithms", 2024.
// Restrictions: a commutative operator.
var reduceScatterCirculantRow = Algorithm{
	ID: 81, Kind: ReduceScatter, Name: "circulant", NeedsCommutative: true,
	about:  "Each rank sends half of what it holds to the ranks ⌈p/2⌉, ⌈p/4⌉… ahead of it.",
	rounds: "L", bytes: "(p−1)·n",
	build: reduceScatterCirculant, cost: doublingCost,
	onHosts: shiftedBlocksTime,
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
func circulantReduce(b *builder, work sliced, result Span) {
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
		for offset := 0; offset < moved; {
			first := b.wrap(b.rank + offset)
			r := run{first, min(moved-offset, b.size-first)}
			var theirs, ours int
			if b.weighted { // slices differ in weight, since some have been idle
				r.count = 1
				theirs, ours = circulantWeight(b, b.wrap(b.rank-skip), offset+skip, level-1), circulantWeight(b, b.rank, offset, level-1)
			}
			to := work.span(r)
			if skip == 1 {
				to = result
			}
			b.reduce(to, partial{inbox.span(r), theirs}, partial{sum.span(r), ours})
			offset += r.count
		}
		sum = work
	}
}

// circulantWeight is the weight, after a level, of what a member holds for the slice at an offset from its own.
func circulantWeight(b *builder, member, offset, level int) int {
	if level == 0 {
		return b.weigh(member, member+1)
	}
	weight, skip := circulantWeight(b, member, offset, level-1), circulantSkip(b.size, level)
	if offset+skip < circulantSkip(b.size, level-1) {
		weight += circulantWeight(b, b.wrap(member-skip), offset+skip, level-1)
	}
	return weight
}
