package bench

import (
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/tool/workload"
)

const dataTag, ackTag = 0, 1

// messages makes an operation between pairs. Pair i has the ranks 2i and 2i+1.
func (d *data[T]) messages() operation {
	first := d.rank%2 == 0
	switch d.what.Op {
	case workload.PingPong:
		return operation{name: "send", call: d.pingPong}
	case workload.Stream:
		return operation{name: "isend", call: func(step int) error { return d.stream(step, first, !first) }}
	}
	return operation{name: "isend", call: func(step int) error { return d.stream(step, true, true) }}
}

// pingPong sends from the first of a pair on even steps, and back on odd ones.
func (d *data[T]) pingPong(step int) error {
	peer := d.rank ^ 1
	if step%2 == d.rank%2 {
		d.produce(d.src, d.seeded(d.rank), step)
		return comm.Send(d.ctx, d.c, d.src, peer, dataTag)
	}
	if _, err := comm.Recv(d.ctx, d.c, d.dst, peer, dataTag); err != nil {
		return err
	}
	d.consume(d.dst, d.seeded(peer), step)
	return nil
}

// stream moves a window of messages. A rank that only sends waits for an
// acknowledgement. One that also receives is held back by its peer's window.
func (d *data[T]) stream(step int, sends, receives bool) error {
	var room [2 * workload.Window]*comm.Request
	requests, peer := room[:0], d.rank^1
	for w := 0; receives && w < workload.Window; w++ {
		requests = append(requests, comm.Irecv(d.ctx, d.c, d.block(d.dst, w), peer, dataTag))
	}
	for w := 0; sends && w < workload.Window; w++ {
		d.produce(d.block(d.src, w), d.seeded(d.rank+w), step)
		requests = append(requests, comm.Isend(d.ctx, d.c, d.block(d.src, w), peer, dataTag))
	}
	if err := comm.WaitAll(requests...); err != nil {
		return err
	}
	if !receives {
		_, err := comm.Recv(d.ctx, d.c, d.dst[:0], peer, ackTag)
		return err
	}
	for w := range workload.Window {
		d.consume(d.block(d.dst, w), d.seeded(peer+w), step)
	}
	if sends {
		return nil
	}
	return comm.Send(d.ctx, d.c, d.src[:0], peer, ackTag)
}
