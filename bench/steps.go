package bench

import (
	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/sched"
	"github.com/troupe/troupe/internal/tool/workload"
)

// steps holds one step of each operation. The C twin in internal/tool/mpitwin must do the same.
var steps = [...]func(t *trial, step int) error{
	workload.PingPong: (*trial).pingPong, workload.Stream: (*trial).stream,
	sched.Barrier: (*trial).barrier, sched.Bcast: (*trial).bcast, sched.Reduce: (*trial).reduce,
	sched.Allreduce: (*trial).allreduce, sched.Allgather: (*trial).allgather, sched.Alltoall: (*trial).alltoall,
	sched.Gather: (*trial).gather, sched.Scatter: (*trial).scatter, sched.ReduceScatter: (*trial).reduceScatter,
	sched.Scan: (*trial).scan, sched.Exscan: (*trial).exscan,
}

// pingPong sends from rank 0 to rank 1 on even steps, and back on odd ones.
func (t *trial) pingPong(step int) error {
	switch from := step % 2; t.rank {
	case from:
		t.produce(t.src, value(from, step))
		return comm.Send(t.ctx, t.c, t.src, 1-from, 0)
	case 1 - from:
		if _, err := comm.Recv(t.ctx, t.c, t.dst, from, 0); err != nil {
			return err
		}
		t.consume(t.dst, value(from, step), 1)
	}
	return nil
}

// stream sends a window of messages from rank 0 to rank 1, which acknowledges them.
func (t *trial) stream(step int) error {
	const dataTag, ackTag = 0, 1
	var requests [workload.Window]*comm.Request
	switch t.rank {
	case 0:
		for w := range requests {
			t.produce(t.block(t.src, w), value(w, step))
			requests[w] = comm.Isend(t.ctx, t.c, t.block(t.src, w), 1, dataTag)
		}
		if err := comm.WaitAll(requests[:]...); err != nil {
			return err
		}
		_, err := comm.Recv(t.ctx, t.c, t.dst[:0], 1, ackTag)
		return err
	case 1:
		for w := range requests {
			requests[w] = comm.Irecv(t.ctx, t.c, t.block(t.dst, w), 0, dataTag)
		}
		if err := comm.WaitAll(requests[:]...); err != nil {
			return err
		}
		for w := range requests {
			t.consume(t.block(t.dst, w), value(w, step), 1)
		}
		return comm.Send(t.ctx, t.c, t.src[:0], 0, ackTag)
	}
	return nil
}

func (t *trial) barrier(int) error { return coll.Barrier(t.ctx, t.c, t.options...) }

// The root moves at each step, here and below, so that no rank runs far ahead.
func (t *trial) bcast(step int) error {
	root := step % t.size
	if t.rank == root {
		t.produce(t.dst, value(root, step))
	}
	err := coll.Bcast(t.ctx, t.c, t.dst, root, t.options...)
	t.consume(t.dst, value(root, step), 1)
	return err
}

func (t *trial) reduce(step int) error {
	root := step % t.size
	t.produce(t.src, value(t.rank, step))
	err := coll.Reduce(t.ctx, t.c, t.dst, t.src, coll.Sum, root, t.options...)
	if t.rank == root {
		t.consume(t.dst, total(t.size, step), t.size)
	}
	return err
}

func (t *trial) allreduce(step int) error {
	t.produce(t.src, value(t.rank, step))
	err := coll.Allreduce(t.ctx, t.c, t.dst, t.src, coll.Sum, t.options...)
	t.consume(t.dst, total(t.size, step), t.size)
	return err
}

func (t *trial) allgather(step int) error {
	t.produce(t.src, value(t.rank, step))
	err := coll.Allgather(t.ctx, t.c, t.dst, t.src, t.options...)
	t.consumeEach(0, 1, step)
	return err
}

func (t *trial) alltoall(step int) error {
	t.produceEach(t.rank*t.size, step)
	err := coll.Alltoall(t.ctx, t.c, t.dst, t.src, t.options...)
	t.consumeEach(t.rank, t.size, step)
	return err
}

func (t *trial) gather(step int) error {
	root := step % t.size
	t.produce(t.src, value(t.rank, step))
	err := coll.Gather(t.ctx, t.c, t.dst, t.src, root, t.options...)
	if t.rank == root {
		t.consumeEach(0, 1, step)
	}
	return err
}

func (t *trial) scatter(step int) error {
	root := step % t.size
	if t.rank == root {
		t.produceEach(0, step)
	}
	err := coll.Scatter(t.ctx, t.c, t.dst, t.src, root, t.options...)
	t.consume(t.dst, value(t.rank, step), 1)
	return err
}

func (t *trial) reduceScatter(step int) error {
	for r := range t.size {
		t.produce(t.block(t.src, r), value(t.rank, step+r))
	}
	err := coll.ReduceScatter(t.ctx, t.c, t.dst, t.src, coll.Sum, t.options...)
	t.consume(t.dst, total(t.size, step+t.rank), t.size)
	return err
}

func (t *trial) scan(step int) error {
	t.produce(t.src, value(t.rank, step))
	err := coll.Scan(t.ctx, t.c, t.dst, t.src, coll.Sum, t.options...)
	t.consume(t.dst, total(t.rank+1, step), t.rank+1)
	return err
}

func (t *trial) exscan(step int) error {
	t.produce(t.src, value(t.rank, step))
	err := coll.Exscan(t.ctx, t.c, t.dst, t.src, coll.Sum, t.options...)
	if t.rank > 0 {
		t.consume(t.dst, total(t.rank, step), t.rank)
	}
	return err
}
