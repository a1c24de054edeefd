package matrix

import (
	"sync"
	"sync/atomic"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/sched"
)

// window is how many messages a stream keeps in flight.
const window = 32

// traffic is a rank's checked messages and allreduces, which run until they are stopped.
type traffic struct {
	r                 *rank
	stopping          atomic.Bool
	running           sync.WaitGroup
	received, reduced chan struct{}
}

// startTraffic is collective.
func startTraffic(r *rank) *traffic {
	load := &traffic{r: r, received: make(chan struct{}), reduced: make(chan struct{})}
	stream, sums := r.dup(), r.dup()
	load.running.Go(func() {
		defer stream.Close(r.ctx)
		var sending sync.WaitGroup
		defer sending.Wait()
		sender := stream.fork()
		sending.Go(func() { sendStream(sender, mixedLength, func(int) bool { return load.stopping.Load() }) })
		receiveStream(stream, mixedLength, func(int) { signal(load.received) })
	})
	load.running.Go(func() {
		defer sums.Close(r.ctx)
		load.reduce(sums)
	})
	return load
}

func signal(listener chan struct{}) {
	select {
	case listener <- struct{}{}:
	default:
	}
}

// await returns once a message and an allreduce have got through.
func (load *traffic) await() {
	for _, progress := range []chan struct{}{load.received, load.reduced} {
		select {
		case <-progress:
		case <-load.r.ctx.Done():
			load.r.fail("the traffic has stopped")
		}
	}
}

// stop is collective, since a rank that still awaits traffic needs the others to keep it up.
func (load *traffic) stop() {
	defer load.running.Wait()
	load.r.barrier()
	load.stopping.Store(true)
}

// reduce takes the algorithms in turn. Each must give the same bits every time, whatever has become of the links.
func (load *traffic) reduce(r *rank) {
	rows, first := sched.Of(sched.Allreduce), map[*sched.Algorithm][]uint64{}
	for round, stop := 0, []bool{false}; !stop[0]; round++ {
		algorithm := rows[round%len(rows)]
		bits := sumBits(r, trial{algorithm: algorithm, count: 1201, nonblocking: round%3 == 0, element: floats.name})
		if first[algorithm] == nil {
			first[algorithm] = bits
		}
		sameSlice(r, "the bits, beside the first round's,", bits, first[algorithm])
		signal(load.reduced)
		stop[0] = load.stopping.Load()
		r.ok(coll.Allreduce(r.ctx, r.Comm, stop, stop, coll.And))
	}
}

// sendStream sends numbered messages to the next rank until done, and then an empty one with tag 0.
func sendStream(r *rank, length func(sender, number int) int, done func(sent int) bool) {
	var sends [window]*comm.Request
	for number := 1; !done(number - 1); number++ {
		r.ok(comm.WaitAll(sends[number%window]))
		data := expected(r.Rank(), number, length(r.Rank(), number))
		if number%window == 0 { // keeps the sender from running a whole credit ahead
			sends[0] = comm.Issend(r.ctx, r.Comm, data, r.next(), number)
		} else {
			sends[number%window] = comm.Isend(r.ctx, r.Comm, data, r.next(), number)
		}
	}
	r.ok(comm.Send[byte](r.ctx, r.Comm, nil, r.next(), 0))
	r.ok(comm.WaitAll(sends[:]...))
}

// receiveStream checks that the previous rank's messages come whole, in order and once each. It returns their number.
func receiveStream(r *rank, length func(sender, number int) int, each func(number int)) int {
	buf := make([]byte, 2*long)
	for number := 1; ; number++ {
		status, err := comm.Recv(r.ctx, r.Comm, buf, r.previous(), comm.AnyTag)
		if r.ok(err); status.Tag == 0 {
			return number - 1
		}
		same(r, "the next message", status.Tag, number)
		r.received(buf[:status.Count], status.Source, number, length(status.Source, number))
		each(number)
	}
}
