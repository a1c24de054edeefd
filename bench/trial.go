package bench

import (
	"context"
	"fmt"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/tool/workload"
)

const (
	lineFloats = 64 / workload.ElementBytes
	// period keeps sums over any number of ranks small enough to be exact in a float32.
	period = 251
	// ripple makes the elements of a block differ, so that a misplaced piece shows.
	ripple = 13
)

// trial is one rank's part in a case. A step writes one element in each cache
// line of its input and checks one in each line of its output, so no data is
// stale in a cache, as none would be in a real program.
type trial struct {
	ctx        context.Context
	c          *comm.Comm
	op         workload.Op
	step       func(t *trial, step int) error
	options    []coll.Option
	rank, size int
	n          int // elements in a block
	src, dst   []float32
	thorough   bool  // every element is written and checked
	wrong      error // the first wrong result
}

func newTrial(ctx context.Context, c *comm.Comm, what workload.Case) *trial {
	t := &trial{ctx: ctx, c: c, op: what.Op, step: steps[what.Op], rank: c.Rank(), size: c.Size(), n: what.Bytes / workload.ElementBytes}
	if what.Algorithm != workload.Auto {
		t.options = []coll.Option{coll.Algorithm(what.Algorithm)}
	}
	if what.Op.Collective() || t.rank < 2 {
		src, dst := what.Op.Blocks(t.size)
		t.src, t.dst = make([]float32, src*t.n), make([]float32, dst*t.n)
	}
	return t
}

func value(seed, step int) float32 { return float32(seed%period + step%7) }

// total is the sum of value over the seeds below count.
func total(count, step int) float32 {
	rest := count % period
	return float32(count/period*(period*(period-1)/2) + rest*(rest-1)/2 + count*(step%7))
}

func (t *trial) block(buf []float32, i int) []float32 { return buf[i*t.n : (i+1)*t.n] }

func (t *trial) produce(block []float32, v float32) {
	if t.thorough {
		for i := range block {
			block[i] = v + float32(i%ripple)
		}
		return
	}
	for i := 0; i < len(block); i += lineFloats {
		block[i] = v
	}
}

// consume checks a block that is the sum of so many terms.
func (t *trial) consume(block []float32, want float32, terms int) {
	if t.thorough {
		for i, got := range block {
			if want := want + float32(terms*(i%ripple)); got != want {
				t.noteWrong(i, got, want)
				return
			}
		}
		return
	}
	for i := 0; i < len(block); i += lineFloats {
		if block[i] != want {
			t.noteWrong(i, block[i], want)
			return
		}
	}
}

func (t *trial) noteWrong(index int, got, want float32) {
	if t.wrong == nil {
		t.wrong = fmt.Errorf("wrong result on rank %d: element %d of a block is %g, not %g", t.rank, index, got, want)
	}
}

func (t *trial) produceEach(seed, step int) {
	for r := range t.size {
		t.produce(t.block(t.src, r), value(seed+r, step))
	}
}

func (t *trial) consumeEach(seed, stride, step int) {
	for r := range t.size {
		t.consume(t.block(t.dst, r), value(seed+r*stride, step), 1)
	}
}
