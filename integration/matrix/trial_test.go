package matrix

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/sched"
)

// trial is one call of a collective, the same on every rank.
type trial struct {
	algorithm                   *sched.Algorithm
	number                      int // salts the data, and is the key
	count, root                 int
	inPlace, nonblocking, keyed bool
	element                     string
}

func (x trial) String() string {
	return fmt.Sprintf("%v by %s of %d × %s, root %d, in place %v, nonblocking %v, keyed %v",
		x.algorithm.Kind, x.algorithm.Name, x.count, x.element, x.root, x.inPlace, x.nonblocking, x.keyed)
}

func (x trial) options() []coll.Option {
	if x.keyed {
		return []coll.Option{coll.Algorithm(x.algorithm.Name), coll.Key(x.number)}
	}
	return []coll.Option{coll.Algorithm(x.algorithm.Name)}
}

// algorithms returns the table, and the automatic choice for each collective.
func algorithms() []*sched.Algorithm {
	all := sched.Table()
	for kind := range sched.Kinds {
		all = append(all, &sched.Algorithm{Kind: kind, Name: "auto"})
	}
	return all
}

// variants lists every way to call an algorithm.
func variants(algorithm *sched.Algorithm, size int) (all []trial) {
	kind, roots, places := algorithm.Kind, 1, []bool{false}
	if kind.Rooted() {
		roots = size
	}
	if kind.Reduces() || kind == sched.Allgather || kind == sched.Gather {
		places = append(places, true)
	}
	for root := range roots {
		for _, inPlace := range places {
			for form := range 4 {
				all = append(all, trial{algorithm: algorithm, root: root, inPlace: inPlace, nonblocking: form&1 != 0, keyed: form&2 != 0})
			}
		}
	}
	return all
}

// forbidden reports whether the algorithm must refuse an operator that isn't commutative.
func (x trial) forbidden(r *rank, commutative bool) bool {
	if commutative || !x.algorithm.Kind.Reduces() {
		return false
	}
	return x.algorithm.NeedsCommutative || x.algorithm.ByHosts() && !r.Placement().Blocked
}

// serial returns what a rank's dst must hold, given each rank's input and what dst held before.
func serial[T comparable](e element[T], x trial, me int, inputs [][]T, before []T) []T {
	block := func(v []T) []T { return v[me*x.count:][:x.count] }
	switch kind := x.algorithm.Kind; {
	case kind == sched.Bcast:
		return inputs[x.root]
	case kind == sched.Scatter:
		return block(inputs[x.root])
	case kind == sched.Allreduce, kind == sched.Reduce && me == x.root:
		return e.fold(inputs)
	case kind == sched.Allgather, kind == sched.Gather && me == x.root:
		return slices.Concat(inputs...)
	case kind == sched.ReduceScatter:
		return block(e.fold(inputs))
	case kind == sched.Scan:
		return e.fold(inputs[:me+1])
	case kind == sched.Exscan && me > 0:
		return e.fold(inputs[:me])
	case kind == sched.Alltoall:
		var blocks []T
		for _, input := range inputs {
			blocks = append(blocks, block(input)...)
		}
		return blocks
	}
	return before
}

// begin makes a trial's call. What it returns waits for the call, and checks the buffers and the memory around them.
func begin[T comparable](r *rank, e element[T], x trial) (finish func()) {
	const margin = 3
	kind, me := x.algorithm.Kind, r.Rank()
	x.element = e.name
	srcLen, dstLen := x.count, x.count
	if kind == sched.Alltoall || kind == sched.Scatter || kind == sched.ReduceScatter {
		srcLen *= r.Size()
	}
	if kind == sched.Alltoall || kind == sched.Gather || kind == sched.Allgather {
		dstLen *= r.Size()
	}
	inputs := make([][]T, r.Size())
	for rank := range inputs {
		inputs[rank] = e.vector(rank, x.number, srcLen)
	}
	srcAt, dstAt := margin, margin+srcLen+margin
	switch {
	case kind == sched.Bcast && me == x.root, x.inPlace && srcLen == dstLen:
		dstAt = srcAt
	case x.inPlace && srcLen > dstLen:
		dstAt = srcAt + me*x.count
	case x.inPlace:
		srcAt = dstAt + me*x.count
	}
	memory := e.vector(-1, x.number, srcLen+dstLen+3*margin)
	src, dst := memory[srcAt:][:srcLen], memory[dstAt:][:dstLen]
	copy(src, inputs[me])
	want := slices.Clone(memory)
	copy(want[dstAt:], serial(e, x, me, inputs, dst))
	if me != x.root && x.number%2 == 0 { // what is ignored may be missing
		switch kind {
		case sched.Reduce, sched.Gather:
			dst = nil
		case sched.Scatter:
			src = nil
		}
	}

	var request *comm.Request
	var err error
	if x.nonblocking {
		request = start(r, x, dst, src, e.op)
	} else {
		err = call(r, x, dst, src, e.op)
	}
	return func() {
		if r.doing = x; x.nonblocking {
			_, err = request.Wait()
		}
		if x.forbidden(r, e.commutative) {
			r.refused(err, faults.ErrArgument, x.algorithm.Name, "commutative")
			return
		}
		r.ok(err)
		sameSlice(r, "dst", memory[dstAt:][:dstLen], want[dstAt:][:dstLen])
		sameSlice(r, "the memory around dst", memory, want)
		clear(memory) // a rank that still reads it gets a wrong result
	}
}

func call[T any](r *rank, x trial, dst, src []T, op coll.Op[T]) error {
	ctx, c, opts := r.ctx, r.Comm, x.options()
	switch x.algorithm.Kind {
	case sched.Barrier:
		return coll.Barrier(ctx, c, opts...)
	case sched.Bcast:
		return coll.Bcast(ctx, c, dst, x.root, opts...)
	case sched.Reduce:
		return coll.Reduce(ctx, c, dst, src, op, x.root, opts...)
	case sched.Allreduce:
		return coll.Allreduce(ctx, c, dst, src, op, opts...)
	case sched.Allgather:
		return coll.Allgather(ctx, c, dst, src, opts...)
	case sched.Alltoall:
		return coll.Alltoall(ctx, c, dst, src, opts...)
	case sched.Gather:
		return coll.Gather(ctx, c, dst, src, x.root, opts...)
	case sched.Scatter:
		return coll.Scatter(ctx, c, dst, src, x.root, opts...)
	case sched.ReduceScatter:
		return coll.ReduceScatter(ctx, c, dst, src, op, opts...)
	case sched.Scan:
		return coll.Scan(ctx, c, dst, src, op, opts...)
	case sched.Exscan:
		return coll.Exscan(ctx, c, dst, src, op, opts...)
	}
	panic("the matrix has no call for " + x.algorithm.Kind.String())
}

func start[T any](r *rank, x trial, dst, src []T, op coll.Op[T]) *comm.Request {
	ctx, c, opts := r.ctx, r.Comm, x.options()
	switch x.algorithm.Kind {
	case sched.Barrier:
		return coll.Ibarrier(ctx, c, opts...)
	case sched.Bcast:
		return coll.Ibcast(ctx, c, dst, x.root, opts...)
	case sched.Reduce:
		return coll.Ireduce(ctx, c, dst, src, op, x.root, opts...)
	case sched.Allreduce:
		return coll.Iallreduce(ctx, c, dst, src, op, opts...)
	case sched.Allgather:
		return coll.Iallgather(ctx, c, dst, src, opts...)
	case sched.Alltoall:
		return coll.Ialltoall(ctx, c, dst, src, opts...)
	case sched.Gather:
		return coll.Igather(ctx, c, dst, src, x.root, opts...)
	case sched.Scatter:
		return coll.Iscatter(ctx, c, dst, src, x.root, opts...)
	case sched.ReduceScatter:
		return coll.IreduceScatter(ctx, c, dst, src, op, opts...)
	case sched.Scan:
		return coll.Iscan(ctx, c, dst, src, op, opts...)
	case sched.Exscan:
		return coll.Iexscan(ctx, c, dst, src, op, opts...)
	}
	panic("the matrix has no nonblocking call for " + x.algorithm.Kind.String())
}
