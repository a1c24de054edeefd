package sched

// accumulator is a partial reduction. It starts as the rank's own contribution,
// where that lies, and moves to its home with the first Combine.
type accumulator struct {
	value  Span
	home   Span // found on first use, if the task has no dst
	spare  Span
	weight int // of the value
}

func (b *builder) accumulator() accumulator {
	return accumulator{value: b.src, home: b.dst, weight: b.weigh(b.rank, b.rank+1)}
}

// inbox returns where to receive a peer's operand for a range of the value.
// That is the home itself while it is vacant.
func (a *accumulator) inbox(b *builder, offset, length int) Span {
	if a.home.Len < a.value.Len {
		a.home = b.scratch(a.value.Len)
	}
	if a.value != a.home {
		return a.home.sub(offset, length)
	}
	if a.spare.Len < length {
		a.spare = b.scratch(length)
	}
	return a.spare.sub(0, length)
}

// absorb receives a peer's operand of some weight for a range, waits, and combines
// the two in rank order. The rest of the value is given up.
func (a *accumulator) absorb(b *builder, peer, weight, offset, length int) {
	inbox := a.inbox(b, offset, length)
	b.recv(inbox, peer)
	b.wait()
	lower, higher := partial{a.value.sub(offset, length), a.weight}, partial{inbox, weight}
	if peer < b.rank {
		lower, higher = higher, lower
	}
	b.reduce(a.home.sub(offset, length), lower, higher)
	a.value, a.weight = a.home, a.weight+weight
}

// absorbAll is absorb for the whole value.
func (a *accumulator) absorbAll(b *builder, peer, weight int) {
	a.absorb(b, peer, weight, 0, a.value.Len)
}
