package bench

import (
	"fmt"
	"math"

	"github.com/troupe/troupe/internal/tool/workload"
)

const (
	lineBytes = 64
	// phases is how many steps, or elements of a block, pass before a value comes again.
	// It is odd, so that a piece of a block that has been misplaced by a power of two shows.
	phases = 7
	// seeds is how many different patterns there are for blocks that are only moved. All fit in any type.
	seeds = 101
	// mostTerm is the most that a rank adds to a sum.
	mostTerm = phases + 2
)

// pattern is the values of a block, by phase.
type pattern[T any] = [phases]T

// data is a trial's buffers. A step writes one element in each cache line of
// its input and checks one in each line of its output, so no data is stale in a
// cache, as none would be in a real program.
type data[T comparable] struct {
	*trial
	element[T]
	n, line  int // elements in a block, and in a cache line
	src, dst []T
	counting [seeds + phases]T // 0, 1, 2 and so on
	// tolerance is the relative error that a result may have. Only a mean is rounded.
	tolerance float64
}

func newData[T comparable](t *trial, e element[T]) *data[T] {
	d := &data[T]{trial: t, element: e, n: t.what.Bytes / t.what.Type.Bytes(), line: lineBytes / t.what.Type.Bytes()}
	src, dst := t.what.Op.Blocks(t.size)
	if t.what.Form.Has(workload.InPlace) {
		both := make([]T, max(src, dst)*d.n)
		d.src, d.dst = both[:src*d.n], both[:dst*d.n]
	} else {
		d.src, d.dst = make([]T, src*d.n), make([]T, dst*d.n)
	}
	for i := range d.counting {
		d.counting[i] = e.of(float64(i))
	}
	if t.what.Operator == workload.Avg {
		d.tolerance = 16 / float64(t.what.Type.Exact())
	}
	return d
}

func (d *data[T]) block(buf []T, i int) []T { return buf[i*d.n : (i+1)*d.n : (i+1)*d.n] }

// seeded returns the pattern of a block that is only moved.
func (d *data[T]) seeded(seed int) *pattern[T] { return (*pattern[T])(d.counting[seed%seeds:]) }

func (d *data[T]) produce(block []T, p *pattern[T], phase int) {
	if d.thorough {
		for i := range block {
			block[i] = p[(phase+i)%phases]
		}
		return
	}
	for i, line, value := 0, d.line, p[phase%phases]; i < len(block); i += line {
		block[i] = value
	}
}

func (d *data[T]) consume(block []T, p *pattern[T], phase int) {
	if d.thorough {
		for i, got := range block {
			if want := p[(phase+i)%phases]; got != want && !d.accept(i, got, want) {
				return
			}
		}
		return
	}
	for i, line, known := 0, d.line, p[phase%phases]; i < len(block); i += line {
		if block[i] == known {
			continue
		}
		if !d.accept(i, block[i], p[phase%phases]) {
			return
		}
		known = block[i] // the rest will have been rounded alike
	}
}

// accept judges an element that isn't what was wanted, and notes it if it is wrong.
func (d *data[T]) accept(index int, got, want T) bool {
	if math.Abs(d.value(got)-d.value(want)) < d.tolerance*d.value(want) {
		return true
	}
	d.noteWrong("element %d of a block is %g, not %g", index, d.value(got), d.value(want))
	return false
}

// consumeAll is consume for a block whose length the call has set.
func (d *data[T]) consumeAll(block []T, length int, p *pattern[T], phase int) {
	if len(block) != length {
		d.noteWrong("a block has %d elements, not %d", len(block), length)
	}
	d.consume(block, p, phase)
}

func (t *trial) noteWrong(format string, args ...any) {
	if t.wrong == nil {
		t.wrong = fmt.Errorf("wrong result on rank %d: %s", t.rank, fmt.Sprintf(format, args...))
	}
}

// term is what a rank gives to a reduction. The terms keep each result exact in
// the case's type, in whatever order they are combined. For that, only some ranks
// count in a product, or in a sum of many, and the phase says which.
func term(what workload.Case, ranks, rank, phase int) float64 {
	switch what.Operator {
	case workload.Prod:
		factor := 1
		if rank == phase%ranks {
			factor *= phase + 1
		}
		if rank == (phase+1)%ranks {
			factor *= 2
		}
		return float64(factor)
	case workload.Sum, workload.Avg:
		most := what.Type.Exact() / mostTerm
		if (rank+phase)%((ranks+most-1)/most) != 0 {
			return 0
		}
	}
	return float64(1 + phase + (rank+phase)%3)
}

// combined is the reduction of the terms of the ranks from first up to end.
func combined(what workload.Case, ranks, first, end, phase int) float64 {
	result := term(what, ranks, first, phase)
	for rank := first + 1; rank < end; rank++ {
		switch next := term(what, ranks, rank, phase); what.Operator {
		case workload.Prod:
			result *= next
		case workload.Min:
			result = min(result, next)
		case workload.Max:
			result = max(result, next)
		default:
			result += next
		}
	}
	if what.Operator == workload.Avg {
		result /= float64(end - first)
	}
	return result
}

// reduced returns the pattern that the ranks from first up to end give together.
func (d *data[T]) reduced(first, end int) *pattern[T] {
	var p pattern[T]
	for phase := range p {
		p[phase] = d.of(combined(d.what, d.size, first, end, phase))
	}
	return &p
}
