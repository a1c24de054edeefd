package sched

import "slices"

// Box is one copy in a Move: Counts[0]×Counts[1]×Counts[2] runs of bytes, with the strides between them in each span.
type Box struct {
	To, From               Span
	Run                    int
	Counts                 [MaxHaloDims - 1]int
	ToStrides, FromStrides [MaxHaloDims - 1]int
}

// region is runs of bytes in a buffer.
type region struct {
	buffer          Buffer
	offset, run     int
	counts, strides [MaxHaloDims - 1]int
}

func (r region) bytes() int { return r.run * r.counts[0] * r.counts[1] * r.counts[2] }

// span reaches from the first byte of a region that isn't empty to its last.
func (r region) span() Span {
	length := r.run
	for i, count := range r.counts {
		length += (count - 1) * r.strides[i]
	}
	return Span{r.buffer, r.offset, length}
}

// packedAt returns a region of the same size without gaps, at the start of a span.
func (r region) packedAt(s Span) region {
	r.buffer, r.offset = s.Buffer, s.Offset
	r.strides = [...]int{r.run * r.counts[2] * r.counts[1], r.run * r.counts[2], r.run}
	return r
}

// edge returns the cells that the neighbour in a direction needs, and ghosts those that it fills.
func (s *Subdomain) edge(d direction) region   { return s.side(d, s.Width) }
func (s *Subdomain) ghosts(d direction) region { return s.side(d, 0) }

func (s *Subdomain) side(d direction, inset int) region {
	r, stride := region{buffer: Dst, counts: [...]int{1, 1, 1}}, s.CellBytes
	for dim, length := range slices.Backward(s.Shape) {
		start, cells := inset, s.Width
		switch d[dim] {
		case 0:
			start, cells = s.Width, s.Interior(dim)
		case 1:
			start = length - inset - s.Width
		}
		r.offset += start * stride
		if level := dim + MaxHaloDims - len(s.Shape); level == len(r.counts) {
			r.run = cells * stride
		} else {
			r.counts[level], r.strides[level] = cells, stride
		}
		stride *= length
	}
	return r
}

func boxOf(to, from region) Box {
	return Box{to.span(), from.span(), to.run, to.counts, to.strides, from.strides}
}

// move appends a step for each size of box. Opposite sides of a block have one size, and share their pages and cache lines.
func (b *builder) move(action Action, boxes []Box) {
	boxes = slices.DeleteFunc(boxes, func(box Box) bool { return box.Run == 0 || slices.Contains(box.Counts[:], 0) })
	slices.SortStableFunc(boxes, func(x, y Box) int { return slices.Compare(x.Counts[:], y.Counts[:]) })
	for i, box := range boxes {
		if i == 0 || box.Counts != boxes[i-1].Counts {
			b.add(action).First = len(b.boxes)
		}
		b.boxes = append(b.boxes, box)
		b.steps[len(b.steps)-1].End = len(b.boxes)
	}
}
