package matrix

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
)

// refusedMessagesAreConsumed follows each wrong receive with a right one, which must get the next message.
func refusedMessagesAreConsumed(r *rank, _ *sampler) {
	from := r.previous()
	for _, length := range []int{16, 4 << 10, long + 7} {
		buf := make([]byte, length)
		for _, mistake := range []struct {
			class error
			word  string
			make  func() error
		}{
			{faults.ErrTruncated, fmt.Sprint(length), func() error { return comm.WaitAll(comm.Irecv(r.ctx, r.Comm, buf[:length-8], from, 0)) }},
			{faults.ErrTruncated, fmt.Sprint(length), func() error { _, err := comm.Recv[byte](r.ctx, r.Comm, nil, from, 0); return err }},
			{faults.ErrMismatch, "int8", func() error { _, err := comm.Recv(r.ctx, r.Comm, make([]int8, length), from, 0); return err }},
			{faults.ErrMismatch, "float64", func() error { _, _, err := comm.RecvAlloc[float64](r.ctx, r.Comm, from, 0); return err }},
			{faults.ErrMismatch, "value", func() error { _, _, err := comm.RecvValue[[]byte](r.ctx, r.Comm, from, 0); return err }},
		} {
			r.at("%v with %d bytes", mistake.class, length)
			sends := []*comm.Request{r.isend(r.next(), 0, 1, length), r.isend(r.next(), 0, 2, length)}
			r.refused(mistake.make(), mistake.class, mistake.word)
			sameSlice(r, "what follows a short buffer", buf[length-8:], make([]byte, 8))
			r.recv(from, 0, 2, length)
			r.ok(comm.WaitAll(sends...))
		}
	}
	r.at("a value of another type")
	send := comm.IsendValue(r.ctx, r.Comm, "seven", r.next(), 0)
	_, _, err := comm.RecvValue[int](r.ctx, r.Comm, from, 0)
	r.refused(err, faults.ErrMismatch)
	r.ok(comm.WaitAll(send))
	r.nothingWaits()
}

func badArgumentsSendNothing(r *rank, _ *sampler) {
	r.refused(comm.Send(r.ctx, r.Comm, []string{"text"}, r.next(), 0), faults.ErrArgument, "SendValue")
	r.refused(comm.Send(r.ctx, r.Comm, []byte{1}, r.Size(), 0), faults.ErrArgument, "rank")
	r.refused(comm.Send(r.ctx, r.Comm, []byte{1}, r.next(), comm.AnyTag), faults.ErrArgument, "tag")
	r.nothingWaits()
}

func cancelledCallsLeaveNoTrace(r *rank, _ *sampler) {
	for _, length := range []int{1, long} {
		r.at("%d bytes", length)
		ctx, cancel := context.WithCancel(r.ctx)
		buf := make([]byte, length)
		receipt := comm.Irecv(ctx, r.Comm, buf, r.previous(), 1)
		send := comm.Issend(ctx, r.Comm, message(r.Rank(), 2, length), r.next(), 2)
		_, err := comm.Probe(r.ctx, r.Comm, r.previous(), 2)
		r.ok(err)
		r.barrier()
		cancel()
		r.refused(comm.WaitAll(receipt), context.Canceled)
		r.refused(comm.WaitAll(send), context.Canceled)
		r.refused(comm.Send(ctx, r.Comm, buf, r.next(), 3), context.Canceled)
		r.nothingWaits()

		send = r.isend(r.next(), 1, 1, length)
		_, err = comm.Probe(r.ctx, r.Comm, r.previous(), 1)
		r.ok(err)
		_, err = comm.Recv(ctx, r.Comm, buf, r.previous(), 1)
		r.refused(err, context.Canceled)
		r.recv(r.previous(), 1, 1, length)
		r.ok(comm.WaitAll(send))
		sameSlice(r, "a cancelled receive's buffer", buf, make([]byte, length))
	}
}

// cancelSoon returns the outcome of a request that is cancelled after a few turns of the scheduler.
func cancelSoon(r *rank, turns uint64, start func(context.Context) *comm.Request) (status comm.Status, done bool) {
	ctx, cancel := context.WithCancel(r.ctx)
	request := start(ctx)
	for range turns {
		runtime.Gosched()
	}
	cancel()
	status, err := request.Wait()
	if r.ok(r.ctx.Err()); !errors.Is(err, context.Canceled) {
		r.ok(err)
	}
	return status, err == nil
}

// cancellationRacesTheMatch cancels both ends at random. The messages received
// must be exactly those whose sends succeeded.
func cancellationRacesTheMatch(r *rank, _ *sampler) {
	const attempts, lastTag = 60, 1000
	length := func(number int) int { return []int{8, 5000, long}[number%3] }
	var sent, got []int
	sending := make(chan struct{})
	go func(r *rank) {
		defer close(sending)
		for number := range attempts {
			data := message(r.Rank(), number, length(number))
			send := func(ctx context.Context) *comm.Request { return comm.Issend(ctx, r.Comm, data, r.next(), number) }
			if _, done := cancelSoon(r, noise(r.Rank(), number, 1)%40, send); done {
				sent = append(sent, number)
			}
			clear(data)
		}
		r.ok(comm.Send[byte](r.ctx, r.Comm, nil, r.next(), lastTag))
	}(r.fork())
	defer func() { <-sending }()

	buf := make([]byte, long)
	receive := func(ctx context.Context) *comm.Request {
		return comm.Irecv(ctx, r.Comm, buf, r.previous(), comm.AnyTag)
	}
	for attempt := 0; ; attempt++ {
		status, done := cancelSoon(r, noise(r.Rank(), attempt, 2)%40, receive)
		if !done {
			_, err := comm.Probe(r.ctx, r.Comm, r.previous(), comm.AnyTag) // waits, where trying again would spin
			r.ok(err)
		} else if status.Tag == lastTag {
			break
		} else {
			r.received(buf[:status.Count], r.previous(), status.Tag, length(status.Tag))
			got = append(got, status.Tag)
		}
	}
	<-sending
	r.barrier()
	theirs := make([]int, attempts)
	status, err := comm.Sendrecv(r.ctx, r.Comm, theirs, r.previous(), 0, sent, r.next(), 0)
	r.ok(err)
	sameSlice(r, "the messages received, beside those sent,", got, theirs[:status.Count])
}

// lastWordsArrive has rank 0 close its communicator right after its last messages.
func lastWordsArrive(r *rank, _ *sampler) {
	own := r.dup()
	defer own.Close(r.ctx)
	if r.Rank() == 0 {
		for to := 1; to < r.Size(); to++ {
			r.ok(comm.WaitAll(own.isend(to, 0, 1, long), own.isend(to, 0, 2, 8)))
		}
		return
	}
	own.recv(0, 0, 1, long)
	own.recv(0, 0, 2, 8)
	_, err := comm.Recv[byte](r.ctx, own.Comm, nil, 0, 0)
	r.refused(err, faults.ErrClosed)
}
