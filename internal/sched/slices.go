package sched

// sliced is a vector cut into one slice for each member of a team, and the
// memory that holds it. Memory begins with the slice numbered origin, and may
// end before the vector does.
type sliced struct {
	memory Span
	total  int // elements in the vector
	parts  int
	origin int
	// If starts is set, slice i begins at starts[i]*unit. Otherwise slices are nearly equal.
	starts []int
	unit   int
}

func (b *builder) slices(vector Span) sliced {
	return sliced{memory: vector, total: vector.Len, parts: b.size}
}

// rotated is the same vector in other memory, which begins at slice origin.
func (s sliced) rotated(memory Span, origin int) sliced {
	s.memory, s.origin = memory, origin
	return s
}

func (s *sliced) start(i int) int {
	if s.starts != nil {
		return s.starts[i] * s.unit
	}
	return i * s.total / s.parts
}

// run is a number of consecutive slices.
type run struct{ first, count int }

func (s *sliced) span(r run) Span {
	start := s.start(r.first)
	offset := start - s.start(s.origin)
	if r.first < s.origin {
		offset += s.total
	}
	return s.memory.sub(offset, s.start(r.first+r.count)-start)
}

func (s *sliced) one(i int) Span { return s.span(run{i, 1}) }

// runs cuts count slices, from first round the ring, where they pass the last.
// Sending the two runs apart saves rotating the vector in memory. The second
// may have no slices.
func (b *builder) runs(first, count int) [2]run {
	first = b.wrap(first)
	before := min(count, b.size-first)
	return [2]run{{first, before}, {0, count - before}}
}

func (b *builder) sendSlices(s *sliced, first, count, peer int) {
	for _, r := range b.runs(first, count) {
		if r.count > 0 {
			b.send(s.span(r), peer)
		}
	}
}

func (b *builder) recvSlices(s *sliced, first, count, peer int) {
	for _, r := range b.runs(first, count) {
		if r.count > 0 {
			b.recv(s.span(r), peer)
		}
	}
}

// elements is the length of count slices, from first round the ring.
func (b *builder) elements(s *sliced, first, count int) int {
	runs := b.runs(first, count)
	return s.span(runs[0]).Len + s.span(runs[1]).Len
}
