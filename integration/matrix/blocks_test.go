package matrix

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/sched"
)

// fromEach lists what each rank makes.
func fromEach[T any](r *rank, of func(rank int) T) []T {
	all := make([]T, r.Size())
	for rank := range all {
		all[rank] = of(rank)
	}
	return all
}

// blockForms are the collectives that move one item of any length between two ranks.
type blockForms[T any] struct {
	gather    func(T, int, ...coll.Option) ([]T, error)
	allgather func(T, ...coll.Option) ([]T, error)
	scatter   func([]T, int, ...coll.Option) (T, error)
	alltoall  func([]T, ...coll.Option) ([]T, error)
	equal     func(a, b T) bool
}

// try runs a trial in which item(from, to) travels, if it is of one of the forms' kinds.
func (f blockForms[T]) try(r *rank, x trial, item func(from, to int) T) {
	me := r.Rank()
	outgoing := fromEach(r, func(to int) T { return item(me, to) })
	var got, want []T
	var err error
	switch x.algorithm.Kind {
	case sched.Gather:
		if got, err = f.gather(outgoing[0], x.root, x.options()...); me == x.root {
			want = fromEach(r, func(from int) T { return item(from, 0) })
		}
	case sched.Allgather:
		got, err = f.allgather(outgoing[0], x.options()...)
		want = fromEach(r, func(from int) T { return item(from, 0) })
	case sched.Scatter:
		got, want = make([]T, 1), []T{item(x.root, me)}
		got[0], err = f.scatter(outgoing, x.root, x.options()...)
	case sched.Alltoall:
		got, err = f.alltoall(outgoing, x.options()...)
		want = fromEach(r, func(from int) T { return item(from, me) })
	}
	r.ok(err)
	if !slices.EqualFunc(got, want, f.equal) {
		r.fail("got %.300s, want %.300s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

// unevenBlocks runs the v-forms, with most blocks nil or empty and a few too long to go eagerly.
func unevenBlocks(r *rank, s *sampler) {
	unevenBlocksOf(r, s, matrices, 0, 0, 0, 0, 0, 0, 0, 1, 3)
	unevenBlocksOf(r, s, octets, 0, 1, 7, 9, 100, 4099, 9001)
	unevenBlocksOf(r, s, integers, 0)
}

func unevenBlocksOf[T comparable](r *rank, s *sampler, e element[T], lengths ...int) {
	ctx, c := r.ctx, r.Comm
	forms := blockForms[[]T]{
		func(v []T, root int, o ...coll.Option) ([][]T, error) { return coll.Gatherv(ctx, c, v, root, o...) },
		func(v []T, o ...coll.Option) ([][]T, error) { return coll.Allgatherv(ctx, c, v, o...) },
		func(v [][]T, root int, o ...coll.Option) ([]T, error) { return coll.Scatterv(ctx, c, v, root, o...) },
		func(v [][]T, o ...coll.Option) ([][]T, error) { return coll.Alltoallv(ctx, c, v, o...) },
		slices.Equal[[]T],
	}
	for _, algorithm := range algorithms() {
		for _, x := range s.pick(algorithm, r.Size(), 1) {
			x.element = "uneven blocks of " + e.name
			r.doing = x
			forms.try(r, x, func(from, to int) []T {
				draw := noise(from, to, x.number)
				if length := lengths[draw%uint64(len(lengths))]; length > 0 || draw>>63 == 0 {
					return e.vector(from, x.number*r.Size()+to, length)
				}
				return nil
			})
		}
	}
}

// record can travel only as a value.
type record struct {
	Text   string
	Counts map[string]int
	Next   *record
}

func newRecord(from, to, salt int) record {
	text := strings.Repeat(fmt.Sprint(from, "→", to), []int{0, 1, 30, 2000}[noise(from, to, salt)%4])
	return record{text, map[string]int{"from": from, "to": to}, &record{Text: fmt.Sprint(salt)}}
}

func sameRecord(a, b record) bool { return reflect.DeepEqual(a, b) }

func valueCollectives(r *rank, s *sampler) {
	ctx, c := r.ctx, r.Comm
	forms := blockForms[record]{
		func(v record, root int, o ...coll.Option) ([]record, error) {
			return coll.GatherValue(ctx, c, v, root, o...)
		},
		func(v record, o ...coll.Option) ([]record, error) { return coll.AllgatherValue(ctx, c, v, o...) },
		func(v []record, root int, o ...coll.Option) (record, error) {
			return coll.ScatterValue(ctx, c, v, root, o...)
		},
		func(v []record, o ...coll.Option) ([]record, error) { return coll.AlltoallValue(ctx, c, v, o...) },
		sameRecord,
	}
	join := func(a, b string) string { return a + b }
	texts := element[string]{"text", func(x uint64) string { return fmt.Sprint(x>>(x%64), ";") }, coll.NewOp(join), join, false}
	for _, algorithm := range algorithms() {
		for _, x := range s.pick(algorithm, r.Size(), 1) {
			x.element = "value"
			r.doing = x
			switch algorithm.Kind {
			case sched.Bcast:
				got, err := coll.BcastValue(ctx, c, newRecord(r.Rank(), 0, x.number), x.root, x.options()...)
				r.ok(err)
				same(r, "being the root's value", sameRecord(got, newRecord(x.root, 0, x.number)), true)
			case sched.Reduce, sched.Allreduce:
				reduceValue(r, texts, x)
				x.number = -x.number // a key is used once
				reduceValue(r, integers, x)
			default:
				forms.try(r, x, func(from, to int) record { return newRecord(from, to, x.number) })
			}
		}
	}
}

func reduceValue[T comparable](r *rank, e element[T], x trial) {
	inputs := fromEach(r, func(rank int) []T { return e.vector(rank, x.number, 1) })
	var got T
	var err error
	if own := inputs[r.Rank()][0]; x.algorithm.Kind == sched.Reduce {
		got, err = coll.ReduceValue(r.ctx, r.Comm, own, e.op, x.root, x.options()...)
	} else {
		got, err = coll.AllreduceValue(r.ctx, r.Comm, own, e.op, x.options()...)
	}
	if x.forbidden(r, e.commutative) {
		r.refused(err, faults.ErrArgument, x.algorithm.Name, "commutative")
		return
	}
	r.ok(err)
	same(r, "the reduced "+e.name, got, serial(e, x, r.Rank(), inputs, make([]T, 1))[0])
}
