package sched

// Source: the linear pipeline. It is the left fold in rank order.
// Restrictions: none.
var scanLinearRow = Algorithm{
	ID: 91, Kind: Scan, Name: "linear", Splits: true,
	about:  "Segments of the running result pass from each rank to the next.",
	rounds: "S + p − 2", bytes: "(S + p − 2)·n/S",
	build: scanLinear, cost: chainCost,
	onHosts: chainTime,
}

func scanLinear(b *builder) {
	scanChain(b, func(dst, src, below Span) Span {
		b.combine(dst, below, src)
		return dst
	})
	if b.rank == 0 {
		b.copy(b.dst, b.src)
	}
}

// scanChain receives each segment of the lower ranks' result while it works on
// the one before. extend fills that segment of dst, and returns what to pass on.
func scanChain(b *builder, extend func(dst, src, below Span) Span) {
	segments := b.segments()
	longest := ceilDiv(b.count, segments)
	var spare Span
	if b.src == b.dst && b.rank > 0 {
		spare = b.scratch(min(segments, 2) * longest)
	}
	inbox := func(segment int) Span {
		dst := b.dst.part(segment, segments)
		if b.src == b.dst {
			return spare.sub(segment%2*longest, dst.Len)
		}
		return dst
	}
	for segment := -1; segment < segments; segment++ {
		if b.rank > 0 && segment+1 < segments {
			b.recv(inbox(segment+1), b.rank-1)
		}
		if segment >= 0 {
			sum := b.src.part(segment, segments)
			if b.rank > 0 {
				sum = extend(b.dst.part(segment, segments), sum, inbox(segment))
			}
			if b.rank+1 < b.size {
				b.send(sum, b.rank+1)
			}
		}
		b.wait()
	}
}
