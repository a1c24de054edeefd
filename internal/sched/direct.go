package sched

// The engine runs a direct row through shared memory. What is built here is its
// twin over messages. Both reduce by the left fold in rank order,
// ((x0 op x1) op x2)…, so one can stand in for the other with the same bits.
var directRows = [Kinds]Algorithm{
	directRow(9, Barrier, cheapestTwin(Barrier)),
	directRow(19, Bcast, cheapestTwin(Bcast)),
	directRow(29, Reduce, reduceTwin),
	directRow(39, Allreduce, allreduceTwin),
	directRow(49, Allgather, cheapestTwin(Allgather)),
	directRow(59, Alltoall, alltoallTwin),
	directRow(69, Gather, cheapestTwin(Gather)),
	directRow(79, Scatter, cheapestTwin(Scatter)),
	directRow(89, ReduceScatter, reduceScatterTwin),
	directRow(99, Scan, scanLinear),
	directRow(109, Exscan, exscanLinear),
}

func directRow(id uint8, kind Kind, twin func(*builder)) Algorithm {
	return Algorithm{
		ID: id, Kind: kind, Name: "direct", Splits: kind == Bcast || kind.Reduces(), family: direct,
		about: "Ranks that share memory read each other's buffers.",
		build: twin,
	}
}

const (
	// fewRanks is the most that exchange short blocks each with each.
	fewRanks = 4
	// worthSendingBytes is the least that makes a message between every two ranks pay.
	worthSendingBytes = 2 << 10
)

func cheapestTwin(kind Kind) func(*builder) {
	return func(b *builder) { b.runCheapest(kind, b.task) }
}

func alltoallTwin(b *builder) {
	if b.size > window/2 && bruckPays(b.shape, DefaultLatencyBytes) {
		alltoallBruck(b)
	} else {
		alltoallInBatches(b, window/2)
	}
}

func reduceTwin(b *builder) {
	if b.size <= 2 || !slicesPay(b.shape) {
		foldAtRoot(b)
		return
	}
	mine := b.dst.part(b.rank, b.size)
	if b.rank != b.root {
		mine = b.scratch(b.src.part(b.rank, b.size).Len)
	}
	foldEverywhere(b, mine, b.size)
	b.run(gatherLinear, b.with(b.dst, mine, b.count))
}

func allreduceTwin(b *builder) {
	switch {
	case b.size <= fewRanks && (b.size-1)*b.blockBytes() <= DefaultLatencyBytes:
		foldEverywhere(b, b.dst, 1)
	case slicesPay(b.shape):
		result := b.slices(b.dst)
		foldEverywhere(b, result.one(b.rank), b.size)
		bruckAllgather(b, &result)
	default:
		b.run(foldAtRoot, b.task)
		b.runCheapest(Bcast, b.task)
	}
}

func reduceScatterTwin(b *builder) {
	if b.size <= fewRanks || b.blockBytes() >= worthSendingBytes {
		foldEverywhere(b, b.dst, b.size)
	} else {
		reduceThenScatter(b, foldAtRoot)
	}
}

func slicesPay(s shape) bool { return s.count >= s.size && s.partBytes(s.size) >= worthSendingBytes }

// foldAtRoot has the root receive as many vectors at a time as fill a segment.
func foldAtRoot(b *builder) {
	if b.rank != b.root {
		b.send(b.src, b.root)
		return
	}
	batch := min(max(b.segment/max(b.count, 1), 1), window, b.size)
	inboxes, home := b.scratch(batch*b.count), b.dst
	if b.src == b.dst && b.rank > 0 { // src must last until its turn
		home = b.scratch(b.count)
	}
	operand := func(member int) Span {
		switch member {
		case b.rank:
			return b.src
		case 0:
			return home
		}
		return b.block(inboxes, member%batch)
	}
	sum := operand(0)
	for first := 0; first < b.size; first += batch {
		end := min(first+batch, b.size)
		for member := first; member < end; member++ {
			if member != b.rank {
				b.recv(operand(member), member)
			}
		}
		b.wait()
		for member := max(first, 1); member < end; member++ {
			if member >= b.rank {
				home = b.dst
			}
			b.combine(home, sum, operand(member))
			sum = home
		}
	}
	b.copy(b.dst, sum)
}

// foldEverywhere has each rank fold its slice of everyone's src into result, a
// segment at a time. parts is the number of ranks, or 1 if each folds the whole.
func foldEverywhere(b *builder, result Span, parts int) {
	longest := ceilDiv(b.src.Len, parts)
	segments := max(ceilDiv(longest, b.segment), 1)
	room := ceilDiv(longest, segments)
	inboxes := b.scratch((b.size - 1) * room)
	for segment := range segments {
		to := result.part(segment, segments)
		piece := func(member int) Span { return b.src.part(member%parts, parts).part(segment, segments) }
		operand := func(member int) Span {
			if member == b.rank {
				return piece(member)
			}
			return inboxes.sub((b.wrap(member-b.rank)-1)*room, to.Len)
		}
		for distance := 1; distance < b.size; distance++ {
			ahead, behind := b.wrap(b.rank+distance), b.wrap(b.rank-distance)
			b.waitIfFull()
			b.recv(operand(behind), behind)
			b.send(piece(ahead), ahead)
		}
		b.wait()
		sum := operand(0)
		for member := 1; member < b.size; member++ {
			home := to
			if member < b.rank { // in place, to holds an operand that is yet to come
				home = sum
			}
			b.combine(home, sum, operand(member))
			sum = home
		}
		b.copy(to, sum)
	}
}
