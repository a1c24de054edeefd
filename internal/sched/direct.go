package sched

// In a direct algorithm each rank posts its data once, and the others read it where it
// lies. All of them reduce by the left fold in rank order, ((x0 op x1) op x2)…, so
// the bits don't depend on how the work is cut, or on whether memory is shared.
//
// Where none is, a post costs a message for each reader. Many ranks with short blocks
// then go through a root, or take a flat algorithm that has the same result.
var directRows = [Kinds]Algorithm{
	directRow(9, Barrier, unlessApart(Barrier, barrierDirect)),
	directRow(19, Bcast, unlessApart(Bcast, bcastDirect)),
	directRow(29, Reduce, reduceDirect),
	directRow(39, Allreduce, allreduceDirect),
	directRow(49, Allgather, unlessApart(Allgather, allgatherDirect)),
	directRow(59, Alltoall, alltoallDirect),
	directRow(69, Gather, unlessApart(Gather, gatherDirect)),
	directRow(79, Scatter, unlessApart(Scatter, scatterDirect)),
	directRow(89, ReduceScatter, reduceScatterDirect),
	directRow(99, Scan, scanDirect),
	directRow(109, Exscan, exscanDirect),
}

func directRow(id uint8, kind Kind, build func(*builder)) Algorithm {
	return Algorithm{
		ID: id, Kind: kind, Name: "direct", Splits: kind == Bcast || kind.Reduces(), family: direct,
		about: "Ranks that share memory read each other's buffers.",
		build: build,
	}
}

const (
	// fewRanks is the most that exchange short messages each with each.
	fewRanks = 4
	// worthSendingBytes is the least that makes a message between every two ranks pay.
	worthSendingBytes = 2 << 10
	// wholeFoldBytes is the most that a rank reads to fold whole vectors itself,
	// rather than fold a slice and take a second round to trade the results.
	wholeFoldBytes = 8 << 10
)

// apart reports whether the ranks are too many to send each other what they would have posted.
func (b *builder) apart() bool { return b.sharing == SharesNothing && b.size > fewRanks }

func unlessApart(kind Kind, build func(*builder)) func(*builder) {
	return func(b *builder) {
		if b.apart() {
			b.runCheapest(kind, b.task)
		} else {
			build(b)
		}
	}
}

func bcastDirect(b *builder) {
	b.inStripes(1, func(b *builder, show Action, t stripe) {
		if b.rank == b.root {
			b.post(show, t.of(b.dst), Layout{}, Everyone)
		} else {
			b.readFrom(b.root, t.of(b.dst), 0)
		}
	})
}

func scatterDirect(b *builder) {
	b.inStripes(b.size, func(b *builder, show Action, t stripe) {
		if b.rank != b.root {
			b.readFrom(b.root, t.of(b.dst), b.rank*t.length)
			return
		}
		from, layout := b.across(b.src, t)
		b.post(show, from, layout, Everyone)
		b.copy(t.of(b.dst), layout.Part(from, b.rank))
	})
}

func gatherDirect(b *builder) {
	b.inStripes(1, func(b *builder, show Action, t stripe) {
		if b.rank == b.root {
			b.collect(t, t.of(b.src), 0, b.root)
		} else {
			b.post(show, t.of(b.src), Layout{}, b.root)
		}
	})
}

// barrierDirect gathers empty blocks.
func barrierDirect(b *builder) {
	if b.takeTurns {
		gatherDirect(b)
		bcastDirect(b)
	} else {
		allgatherDirect(b)
	}
}

func allgatherDirect(b *builder) {
	b.inStripes(1, func(b *builder, show Action, t stripe) {
		b.post(show, t.of(b.src), Layout{}, Everyone)
		b.collect(t, t.of(b.src), 0, Everyone)
	})
}

func alltoallDirect(b *builder) {
	switch {
	case b.apart() && b.size > window/2 && bruckPays(b.shape, DefaultLatencyBytes):
		alltoallBruck(b)
	case b.apart():
		alltoallInBatches(b, window/2)
	default:
		b.inStripes(b.size, func(b *builder, show Action, t stripe) {
			from, layout := b.across(b.src, t)
			b.post(show, from, layout, Everyone)
			b.collect(t, layout.Part(from, b.rank), b.rank*t.length, Everyone)
		})
	}
}

// collect fills a stripe of each member's block of dst: this rank's with own, and the others' from their posts.
func (b *builder) collect(t stripe, own Span, offset, readers int) {
	to, layout := b.across(b.dst, t)
	b.copy(layout.Part(to, b.rank), own)
	b.readAll(to, layout, offset, readers)
}

func scanDirect(b *builder) {
	if b.apart() {
		scanLinear(b)
		return
	}
	b.inStripes(1, func(b *builder, show Action, t stripe) { b.scanStripe(show, t, b.rank+1) })
}

func exscanDirect(b *builder) {
	if b.apart() {
		exscanLinear(b)
		return
	}
	b.inStripes(1, func(b *builder, show Action, t stripe) { b.scanStripe(show, t, b.rank) })
}

func (b *builder) scanStripe(show Action, t stripe, members int) {
	operand := t.of(b.src)
	if show == Lend && b.src == b.dst && b.rank < b.size-1 {
		operand = b.scratch(t.length)
		b.copy(operand, t.of(b.src))
	}
	b.post(show, operand, Layout{}, Higher)
	b.fold(t.of(b.dst), t.of(b.src), members, 0, Higher)
}

// reduceScatterDirect has only slices for uneven blocks, never values. A rank knows the length of those that it folds.
func reduceScatterDirect(b *builder) {
	if b.apart() && !b.uneven && b.blockBytes() < worthSendingBytes {
		reduceThenScatter(b, reduceAtRoot)
		return
	}
	b.inStripes(b.size, func(b *builder, show Action, t stripe) {
		from, layout := b.across(b.src, t)
		b.post(show, from, layout, Everyone)
		b.foldPosts(t.of(b.dst), layout.Part(from, b.rank), b.size, b.rank*t.length, Everyone)
	})
}

// slicesPay reports whether each rank should fold a slice of the vectors, rather than some rank all of them.
func (b *builder) slicesPay() bool {
	switch {
	case b.size <= 2 || b.uneven:
		return false
	case b.sharing == SharesNothing:
		return b.count >= b.size && b.partBytes(b.size) >= worthSendingBytes
	}
	return b.size*b.blockBytes() > wholeFoldBytes
}

func reduceDirect(b *builder) {
	if b.slicesPay() {
		b.inStripes(1, func(b *builder, show Action, t stripe) { b.reduceInSlices(show, t, b.root) })
	} else {
		reduceAtRoot(b)
	}
}

func reduceAtRoot(b *builder) {
	blocks := 1
	if b.sharing == SharesNothing {
		blocks = b.size // the root holds a stripe from each
	}
	b.inStripes(blocks, func(b *builder, show Action, t stripe) {
		if b.rank == b.root {
			b.fold(t.of(b.dst), t.of(b.src), b.size, 0, b.root)
		} else {
			b.post(show, t.of(b.src), Layout{}, b.root)
		}
	})
}

func allreduceDirect(b *builder) {
	switch {
	// A buffer on loan may be its lender's dst, so the others can't read all of it while the lender folds.
	case b.slicesPay(), b.lends(1) && !b.uneven && b.size > 1:
		b.inStripes(1, func(b *builder, show Action, t stripe) { b.reduceInSlices(show, t, Everyone) })
	case b.apart():
		b.run(reduceAtRoot, b.task)
		b.runCheapest(Bcast, b.task)
	case b.takeTurns, b.uneven && b.size > fewRanks: // one rank combines for all, which for a value means decoding
		b.run(reduceAtRoot, b.task)
		b.run(bcastDirect, b.task)
	default:
		b.inStripes(1, func(b *builder, show Action, t stripe) {
			b.post(show, t.of(b.src), Layout{}, Everyone)
			b.fold(t.of(b.dst), t.of(b.src), b.size, 0, Everyone)
		})
	}
}

// reduceInSlices has each rank fold one slice of a stripe, and post that to the readers in a second round.
func (b *builder) reduceInSlices(show Action, t stripe, readers int) {
	width := ceilDiv(t.length, b.size)
	if width >= lineBytes {
		width = ceilDiv(width, lineBytes) * lineBytes
	}
	slices := Layout{Stride: width, Len: width}
	own, wantsResult := slices.Part(t.of(b.src), b.rank), readers == Everyone || readers == b.rank
	var result Span
	if wantsResult {
		result = slices.Part(t.of(b.dst), b.rank)
	} else {
		result = b.scratch(own.Len)
	}
	b.post(show, t.of(b.src), slices, Everyone)
	b.fold(result, own, b.size, min(b.rank*width, t.length), Everyone)
	b.nextRound()
	b.post(show, result, Layout{}, readers)
	if wantsResult { // a member posts its result only once it has read its slice of this rank's src
		b.readAll(t.of(b.dst), slices, 0, readers)
	}
}
