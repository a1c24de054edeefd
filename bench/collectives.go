package bench

import (
	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/sched"
	"github.com/troupe/troupe/internal/tool/workload"
)

// even makes a collective that only moves blocks, all of one length.
func (d *data[T]) even() (o operation) {
	ctx, c, options, src, dst := d.ctx, d.c, d.options, d.src, d.dst
	fillOwn := func(step int) { d.produce(src, d.seeded(d.rank), step) }
	fillEach := func(seed, step int) {
		for r := range d.size {
			d.produce(d.block(src, r), d.seeded(seed+r), step)
		}
	}
	checkEach := func(seed, stride, step int) {
		for r := range d.size {
			d.consume(d.block(dst, r), d.seeded(seed+r*stride), step)
		}
	}
	switch d.what.Op.Kind() {
	case sched.Barrier:
		o.call = func(int) error { return coll.Barrier(ctx, c, options...) }
		o.start = func(int) *comm.Request { return coll.Ibarrier(ctx, c, options...) }
	case sched.Bcast:
		o.fill = d.atRoot(func(step int) { d.produce(dst, d.seeded(d.rank), step) })
		o.call = func(step int) error { return coll.Bcast(ctx, c, dst, d.root(step), options...) }
		o.start = func(step int) *comm.Request { return coll.Ibcast(ctx, c, dst, d.root(step), options...) }
		o.check = func(step int) { d.consume(dst, d.seeded(d.root(step)), step) }
	case sched.Allgather:
		if d.what.Form.Has(workload.InPlace) {
			src = d.block(dst, d.rank)
		}
		o.fill = fillOwn
		o.call = func(int) error { return coll.Allgather(ctx, c, dst, src, options...) }
		o.start = func(int) *comm.Request { return coll.Iallgather(ctx, c, dst, src, options...) }
		o.check = func(step int) { checkEach(0, 1, step) }
	case sched.Alltoall:
		o.fill = func(step int) { fillEach(d.rank*d.size, step) }
		o.call = func(int) error { return coll.Alltoall(ctx, c, dst, src, options...) }
		o.start = func(int) *comm.Request { return coll.Ialltoall(ctx, c, dst, src, options...) }
		o.check = func(step int) { checkEach(d.rank, d.size, step) }
	case sched.Gather:
		o.fill = fillOwn
		o.call = func(step int) error { return coll.Gather(ctx, c, dst, src, d.root(step), options...) }
		o.start = func(step int) *comm.Request { return coll.Igather(ctx, c, dst, src, d.root(step), options...) }
		o.check = d.atRoot(func(step int) { checkEach(0, 1, step) })
	case sched.Scatter:
		o.fill = d.atRoot(func(step int) { fillEach(0, step) })
		o.call = func(step int) error { return coll.Scatter(ctx, c, dst, src, d.root(step), options...) }
		o.start = func(step int) *comm.Request { return coll.Iscatter(ctx, c, dst, src, d.root(step), options...) }
		o.check = func(step int) { d.consume(dst, d.seeded(d.rank), step) }
	}
	return o
}

func (t *trial) atRoot(part func(step int)) func(step int) {
	return func(step int) {
		if t.rank == t.root(step) {
			part(step)
		}
	}
}

// length is that of an uneven block: full on every other turn, and else half.
func (d *data[T]) length(turn int) int { return d.n / (2 - turn%2) }

// uneven makes a collective that only moves blocks, whose lengths change with the rank and the step.
func (d *data[T]) uneven() (o operation) {
	ctx, c, options := d.ctx, d.c, d.options
	var own []T
	srcs, dsts := make([][]T, d.size), make([][]T, d.size)
	if d.what.Op.Kind() != sched.Scatter {
		for r := range dsts {
			dsts[r] = d.block(d.dst, r)
		}
	}
	fillOwn := func(step int) {
		own = d.src[:d.length(d.rank+step)]
		d.produce(own, d.seeded(d.rank), step)
	}
	fillEach := func(seed, turn, step int) {
		for r := range srcs {
			srcs[r] = d.block(d.src, r)[:d.length(turn+r+step)]
			d.produce(srcs[r], d.seeded(seed+r), step)
		}
	}
	checkEach := func(seed, stride, step int) {
		for r, block := range dsts {
			d.consumeAll(block, d.length(seed+r+step), d.seeded(seed+r*stride), step)
		}
	}
	switch d.what.Op.Kind() {
	case sched.Allgather:
		o.fill = fillOwn
		o.call = func(int) error { return coll.AllgathervInto(ctx, c, dsts, own, options...) }
		o.start = func(int) *comm.Request { return coll.Iallgatherv(ctx, c, dsts, own, options...) }
		o.check = func(step int) { checkEach(0, 1, step) }
	case sched.Alltoall:
		o.fill = func(step int) { fillEach(d.rank*d.size, d.rank, step) }
		o.call = func(int) error { return coll.AlltoallvInto(ctx, c, dsts, srcs, options...) }
		o.start = func(int) *comm.Request { return coll.Ialltoallv(ctx, c, dsts, srcs, options...) }
		o.check = func(step int) { checkEach(d.rank, d.size, step) }
	case sched.Gather:
		o.fill = fillOwn
		o.call = func(step int) error { return coll.GathervInto(ctx, c, dsts, own, d.root(step), options...) }
		o.start = func(step int) *comm.Request { return coll.Igatherv(ctx, c, dsts, own, d.root(step), options...) }
		o.check = d.atRoot(func(step int) { checkEach(0, 1, step) })
	case sched.Scatter:
		own = d.dst
		o.fill = d.atRoot(func(step int) { fillEach(0, 0, step) })
		o.call = func(step int) error { return coll.ScattervInto(ctx, c, &own, srcs, d.root(step), options...) }
		o.start = func(step int) *comm.Request { return coll.Iscatterv(ctx, c, &own, srcs, d.root(step), options...) }
		o.check = func(step int) { d.consumeAll(own, d.length(d.rank+step), d.seeded(d.rank), step) }
	}
	return o
}

// reduction makes a collective that has an operator.
func (d *data[T]) reduction() (o operation) {
	ctx, c, options, src, dst, op := d.ctx, d.c, d.options, d.src, d.dst, d.operators[d.what.Operator]
	own, want := d.reduced(d.rank, d.rank+1), d.reduced(0, d.size)
	o.fill = func(step int) { d.produce(src, own, step) }
	o.check = func(step int) { d.consume(dst, want, step) }
	switch d.what.Op.Kind() {
	case sched.Reduce:
		o.call = func(step int) error { return coll.Reduce(ctx, c, dst, src, op, d.root(step), options...) }
		o.start = func(step int) *comm.Request { return coll.Ireduce(ctx, c, dst, src, op, d.root(step), options...) }
		o.check = d.atRoot(o.check)
	case sched.Allreduce:
		o.call = func(int) error { return coll.Allreduce(ctx, c, dst, src, op, options...) }
		o.start = func(int) *comm.Request { return coll.Iallreduce(ctx, c, dst, src, op, options...) }
	case sched.Scan:
		want = d.reduced(0, d.rank+1)
		o.call = func(int) error { return coll.Scan(ctx, c, dst, src, op, options...) }
		o.start = func(int) *comm.Request { return coll.Iscan(ctx, c, dst, src, op, options...) }
	case sched.Exscan:
		if d.rank == 0 {
			o.check = nil
		} else {
			want = d.reduced(0, d.rank)
		}
		o.call = func(int) error { return coll.Exscan(ctx, c, dst, src, op, options...) }
		o.start = func(int) *comm.Request { return coll.Iexscan(ctx, c, dst, src, op, options...) }
	case sched.ReduceScatter:
		return d.reduceScatter(own, want)
	}
	return o
}

// reduceScatter gives each rank's block a phase of its own.
func (d *data[T]) reduceScatter(own, want *pattern[T]) operation {
	ctx, c, options, op := d.ctx, d.c, d.options, d.operators[d.what.Operator]
	if !d.what.Form.Has(workload.Uneven) {
		return operation{
			fill: func(step int) {
				for r := range d.size {
					d.produce(d.block(d.src, r), own, step+r)
				}
			},
			call:  func(int) error { return coll.ReduceScatter(ctx, c, d.dst, d.src, op, options...) },
			start: func(int) *comm.Request { return coll.IreduceScatter(ctx, c, d.dst, d.src, op, options...) },
			check: func(step int) { d.consume(d.dst, want, step+d.rank) },
		}
	}
	srcs := make([][]T, d.size)
	return operation{
		fill: func(step int) {
			end := 0
			for r := range srcs { // end to end, as MPI needs them
				srcs[r] = d.src[end:][:d.length(r+step)]
				d.produce(srcs[r], own, step+r)
				end += len(srcs[r])
			}
		},
		call:  func(int) error { return coll.ReduceScatterv(ctx, c, d.dst[:len(srcs[d.rank])], srcs, op, options...) },
		check: func(step int) { d.consume(d.dst[:len(srcs[d.rank])], want, step+d.rank) },
	}
}
