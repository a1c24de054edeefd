package sched

// Source: the linear pipeline. It is the left fold in rank order.
// Restrictions: none.
var exscanLinearRow = Algorithm{
	ID: 101, Kind: Exscan, Name: "linear", Splits: true,
	about:  "Segments of the running result pass from each rank to the next.",
	rounds: "S + p − 2", bytes: "(S + p − 2)·n/S",
	build: exscanLinear, cost: chainCost,
	onHosts: chainTime,
}

func exscanLinear(b *builder) {
	passesOn := 0 < b.rank && b.rank < b.size-1
	var outbox Span
	if passesOn {
		outbox = b.scratch(ceilDiv(b.count, b.segments()))
	}
	scanChain(b, func(dst, src, below Span) Span {
		sum := outbox.sub(0, dst.Len)
		if passesOn {
			b.combine(sum, below, src)
		}
		b.copy(dst, below)
		return sum
	})
}
