package sched

// accumulator is a partial reduction. It starts as the rank's own contribution,
// where that lies, and moves to its home with the first Combine.
type accumulator struct {
	value Span
	home  Span // found on first use, if the task has no dst
	spare Span
}

func (b *builder) accumulator() accumulator { return accumulator{value: b.src, home: b.dst} }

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

// absorb receives a peer's operand for a range, waits, and combines the two in
// rank order. The rest of the value is given up.
func (a *accumulator) absorb(b *builder, peer, offset, length int) {
	inbox := a.inbox(b, offset, length)
	b.recv(inbox, peer)
	b.wait()
	lower, higher := a.value.sub(offset, length), inbox
	if peer < b.rank {
		lower, higher = higher, lower
	}
	b.combine(a.home.sub(offset, length), lower, higher)
	a.value = a.home
}

// absorbAll is absorb for the whole value.
func (a *accumulator) absorbAll(b *builder, peer int) { a.absorb(b, peer, 0, a.value.Len) }
