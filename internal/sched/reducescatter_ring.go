package sched

// Source: Patarasuk and Yuan, "Bandwidth optimal all-reduce algorithms for clusters of workstations", 2009.
// Restrictions: a commutative operator.
var reduceScatterRingRow = Algorithm{
	ID: 82, Kind: ReduceScatter, Name: "ring", NeedsCommutative: true, Splits: true,
	about:  "Each block goes once round the ring, in P pieces of two segments.",
	rounds: "P(p−1)", bytes: "(p−1)·n",
	build: reduceScatterRing, cost: ringReduceCost,
	onHosts: func(s shape, m machine) int { return m.rounds(ringReduceCost(s), 1) },
}

// ringPieces is how many pieces the ring makes of a slice. Cutting gains only
// the time to combine, and costs a latency, so a piece is longer than the
// segment of a pipeline.
func ringPieces(elements, segment int) int { return max(ceilDiv(elements, 2*segment), 1) }

func ringReduceCost(s shape) Cost {
	pieces := ringPieces(s.count, s.segment)
	rounds := pieces * (s.size - 1)
	return Cost{rounds, rounds * s.partBytes(pieces)}
}

func reduceScatterRing(b *builder) {
	if b.size == 1 {
		b.copy(b.dst, b.src)
		return
	}
	homes := [2]Span{b.dst, b.scratch(min(b.size-2, 1) * b.count)}
	ringReduce(b, func(_, step int) Span { return homes[(b.size-step)%2] })
}

// ringReduce reduces each slice of src on its way round the ring to its rank.
// home gives the place for the slice that arrives in a step.
func ringReduce(b *builder, home func(slice, step int) Span) {
	own := b.slices(b.src)
	longest := ceilDiv(b.src.Len, b.size)
	pieces := ringPieces(longest, b.segment)
	var spare [2]Span
	if b.src == b.dst {
		spare[0], spare[1] = b.scratch(ceilDiv(longest, pieces)), b.scratch(ceilDiv(longest, pieces))
	}
	next, previous := b.wrap(b.rank+1), b.wrap(b.rank-1)
	outgoing := own.one(previous)
	var to Span // the piece that is yet to be combined
	var arrived, mine partial
	weight := 0 // of what arrives
	for step := range b.size - 1 {
		slice := b.wrap(previous - step - 1)
		incoming, operand := home(slice, step), own.one(slice)
		weight += b.weigh(b.wrap(previous-step), b.wrap(previous-step)+1)
		for piece := range pieces {
			inbox := incoming.part(piece, pieces)
			if b.src == b.dst {
				inbox = spare[(step*pieces+piece)%2].sub(0, inbox.Len)
			}
			b.recv(inbox, previous)
			if pieces == 1 { // the piece to combine is the one to send
				b.reduce(to, arrived, mine)
			}
			b.send(outgoing.part(piece, pieces), next)
			if pieces > 1 {
				b.reduce(to, arrived, mine)
			}
			b.wait()
			to, arrived, mine = incoming.part(piece, pieces), partial{inbox, weight}, b.contribution(operand.part(piece, pieces), b.rank)
		}
		outgoing = incoming
	}
	b.reduce(to, arrived, mine)
}
