package drill

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/sched"
)

// collective is one rank's side of a call, with what it must find in dst afterwards.
type collective struct {
	name           string
	kind           sched.Kind
	root           int
	options        []coll.Option
	dst, src, want []uint64
}

func (d Drill) planCollective() collective {
	rank, size := d.Comm.Rank(), d.Comm.Size()
	data, n := d.pattern(), d.length()
	k := collective{kind: sched.Kind(d.Plan.IntN(int(sched.Kinds))), root: d.Plan.IntN(size), src: data.of(rank, n)}
	k.name = fmt.Sprintf("%v of %d elements with root %d", k.kind, n, k.root)
	// The direct algorithm may be impossible on this netmod. Where it isn't, it is the default.
	if algorithm := Pick(d, sched.Of(k.kind)...); d.Plan.IntN(2) == 0 && !algorithm.Direct() {
		k.name, k.options = k.name+" by "+algorithm.Name, []coll.Option{coll.Algorithm(algorithm.Name)}
	}
	switch k.kind {
	case sched.Bcast:
		k.want = data.of(k.root, n)
	case sched.Reduce, sched.Allreduce:
		k.want = data.sum(size, n)
	case sched.Gather, sched.Allgather:
		k.want = data.joined(size, 0, n)
	case sched.Alltoall:
		k.src, k.want = data.of(rank, size*n), data.joined(size, rank, n)
	case sched.Scatter:
		k.src, k.want = data.joined(size, 0, n), k.src
	case sched.ReduceScatter:
		k.src, k.want = data.of(rank, size*n), data.sum(size, (rank+1)*n)[rank*n:]
	case sched.Scan:
		k.want = data.sum(rank+1, n)
	case sched.Exscan:
		k.want = data.sum(rank, n)
	}
	if (k.kind == sched.Reduce || k.kind == sched.Gather) && rank != k.root {
		k.want = nil
	}
	k.dst = make([]uint64, len(k.want))
	if inPlace := d.Plan.IntN(2) == 0; k.kind == sched.Bcast || inPlace && (k.kind == sched.Allreduce || k.kind == sched.Scan) {
		k.dst, k.src = k.src, nil
	}
	return k
}

func (k collective) buffers() (dst, src []uint64) {
	if k.src == nil {
		return k.dst, k.dst
	}
	return k.dst, k.src
}

func (k collective) run(ctx context.Context, c *comm.Comm) error {
	dst, src := k.buffers()
	switch k.kind {
	case sched.Bcast:
		return coll.Bcast(ctx, c, dst, k.root, k.options...)
	case sched.Reduce:
		return coll.Reduce(ctx, c, dst, src, coll.Sum, k.root, k.options...)
	case sched.Allreduce:
		return coll.Allreduce(ctx, c, dst, src, coll.Sum, k.options...)
	case sched.Gather:
		return coll.Gather(ctx, c, dst, src, k.root, k.options...)
	case sched.Allgather:
		return coll.Allgather(ctx, c, dst, src, k.options...)
	case sched.Alltoall:
		return coll.Alltoall(ctx, c, dst, src, k.options...)
	case sched.Scatter:
		return coll.Scatter(ctx, c, dst, src, k.root, k.options...)
	case sched.ReduceScatter:
		return coll.ReduceScatter(ctx, c, dst, src, coll.Sum, k.options...)
	case sched.Scan:
		return coll.Scan(ctx, c, dst, src, coll.Sum, k.options...)
	case sched.Exscan:
		return coll.Exscan(ctx, c, dst, src, coll.Sum, k.options...)
	}
	return coll.Barrier(ctx, c, k.options...)
}

func (k collective) start(ctx context.Context, c *comm.Comm) *comm.Request {
	dst, src := k.buffers()
	switch k.kind {
	case sched.Bcast:
		return coll.Ibcast(ctx, c, dst, k.root, k.options...)
	case sched.Reduce:
		return coll.Ireduce(ctx, c, dst, src, coll.Sum, k.root, k.options...)
	case sched.Allreduce:
		return coll.Iallreduce(ctx, c, dst, src, coll.Sum, k.options...)
	case sched.Gather:
		return coll.Igather(ctx, c, dst, src, k.root, k.options...)
	case sched.Allgather:
		return coll.Iallgather(ctx, c, dst, src, k.options...)
	case sched.Alltoall:
		return coll.Ialltoall(ctx, c, dst, src, k.options...)
	case sched.Scatter:
		return coll.Iscatter(ctx, c, dst, src, k.root, k.options...)
	case sched.ReduceScatter:
		return coll.IreduceScatter(ctx, c, dst, src, coll.Sum, k.options...)
	case sched.Scan:
		return coll.Iscan(ctx, c, dst, src, coll.Sum, k.options...)
	case sched.Exscan:
		return coll.Iexscan(ctx, c, dst, src, coll.Sum, k.options...)
	}
	return coll.Ibarrier(ctx, c, k.options...)
}

// check judges a call that has returned err.
func (k collective) check(err error) error {
	if clear(k.src); err != nil {
		return fmt.Errorf("%s: %w", k.name, err)
	}
	return compare(k.name, k.dst, k.want)
}

// collectives overlaps a few nonblocking calls and a blocking one. At times a
// rank gives one of them up, which must spoil no other.
func (d Drill) collectives(ctx context.Context) error {
	c, calls := d.Comm, make([]collective, 1+d.Plan.IntN(3))
	requests := make([]*comm.Request, len(calls))
	spoiled, quitter := d.Plan.IntN(4*len(calls)), d.Plan.IntN(c.Size())
	brief, cancel := soon(ctx)
	defer cancel()
	for i := range calls {
		if calls[i] = d.planCollective(); i == spoiled && c.Rank() == quitter {
			requests[i] = calls[i].start(brief, c)
		} else {
			requests[i] = calls[i].start(ctx, c)
		}
	}
	err := d.sum(d.pattern(), d.length(), func(sum []uint64) error { return coll.Allreduce(ctx, c, sum, sum, coll.Sum) })
	for i, call := range calls {
		if _, failure := requests[i].Wait(); i != spoiled || !givenUp(failure) {
			err = errors.Join(err, call.check(failure))
		}
	}
	return err
}

// blocking runs calls back to back, since only blocking ones read the members'
// buffers directly. Ranks give some of them up, which must spoil no other.
func (d Drill) blocking(ctx context.Context) error {
	c, calls := d.Comm, make([]collective, 1+d.Plan.IntN(8))
	for i := range calls {
		calls[i] = d.planCollective()
	}
	for _, call := range calls {
		own, cancel := soon(ctx)
		quitter := d.Plan.IntN(4 * c.Size())
		if quitter != c.Rank() {
			own = ctx
		}
		err := call.run(own, c)
		if cancel(); quitter < c.Size() && givenUp(err) {
			clear(call.src) // a late read of the buffer shows in another rank's result
		} else if err = call.check(err); err != nil {
			return err
		}
	}
	return nil
}

func (d Drill) sum(data pattern, length int, allreduce func([]uint64) error) error {
	sum := data.of(d.Comm.Rank(), length)
	if err := allreduce(sum); err != nil {
		return err
	}
	return compare("a sum", sum, data.sum(d.Comm.Size(), length))
}

// givenUp reports whether err comes from a member's leaving a collective early.
// In a communicator of a split, that member may have gone on to close it.
func givenUp(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, faults.ErrAborted) || errors.Is(err, faults.ErrClosed)
}

// keyed runs allreduces at once, in another order on each rank, and gives some up.
func (d Drill) keyed(ctx context.Context) error {
	c, calls := d.Comm, make([]func() error, 1+d.Plan.IntN(12))
	for i := range calls {
		data, length, quitter := d.pattern(), d.length(), d.Plan.IntN(8*c.Size())
		calls[i] = func() error {
			own, cancel := soon(ctx)
			defer cancel()
			if quitter != c.Rank() {
				own = ctx
			}
			err := d.sum(data, length, func(sum []uint64) error { return coll.Allreduce(own, c, sum, sum, coll.Sum, coll.Key(data)) })
			if quitter < c.Size() && givenUp(err) {
				return nil
			}
			return err
		}
	}
	var running sync.WaitGroup
	failures := make([]error, len(calls))
	for _, i := range rand.Perm(len(calls)) {
		running.Go(func() { failures[i] = calls[i]() })
	}
	running.Wait()
	return errors.Join(failures...)
}

// ragged exchanges blocks of any length, many of them empty, and then values.
func (d Drill) ragged(ctx context.Context) error {
	c, data := d.Comm, d.pattern()
	src, want := make([][]uint64, c.Size()), make([][]uint64, c.Size())
	for pair := range c.Size() * c.Size() {
		from, to, length := pair/c.Size(), pair%c.Size(), d.length()*d.Plan.IntN(2)
		if from == c.Rank() {
			src[to] = data.of(pair, length)
		}
		if to == c.Rank() {
			want[from] = data.of(pair, length)
		}
	}
	got, err := coll.Alltoallv(ctx, c, src)
	if err != nil {
		return err
	}
	if !slices.EqualFunc(got, want, slices.Equal) {
		return wrong("the blocks of an alltoallv differ from those sent")
	}
	members, err := coll.AllgatherValue(ctx, c, c.ID(c.Rank()))
	if err == nil && !slices.Equal(members, c.Group().Members()) {
		return wrong("the members say that they are %v, not %v", members, c.Group().Members())
	}
	return err
}
