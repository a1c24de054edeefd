package matrix

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
)

// In these scenarios each rank sends to the next, so a lone rank sends to itself.

// long goes by rendezvous over every transport.
const long = 128<<10 + 1

// lengths lie around each limit of the protocol: cache lines, eager limits, chunks and rings.
func (r *rank) lengths() []int {
	limits, all := []int{32, 64, 4 << 10}, []int{0, 1, 3, 777, long}
	credit, err := r.Vars().Get("credit")
	if r.ok(err); ifFull(true, credit != tinyCredit && !testing.Short()) {
		limits, all = append(limits, 8<<10, 32<<10, 128<<10), append(all, 1<<20+3)
	}
	for _, limit := range limits {
		all = append(all, limit-1, limit, limit+1)
	}
	return all
}

func waiting(request *comm.Request) bool {
	select {
	case <-request.Done():
		return false
	default:
		return true
	}
}

func (r *rank) recv(from, tag, number, length int) comm.Status {
	r.t.Helper()
	buf := make([]byte, length)
	status, err := comm.Recv(r.ctx, r.Comm, buf, from, tag)
	r.ok(err)
	r.received(buf[:status.Count], status.Source, number, length)
	return status
}

func (r *rank) isend(to, tag, number, length int) *comm.Request {
	return comm.Isend(r.ctx, r.Comm, message(r.Rank(), number, length), to, tag)
}

// nothingWaits checks, with every rank, that no message is left.
func (r *rank) nothingWaits() {
	r.t.Helper()
	r.barrier()
	envelope, found, err := comm.Iprobe(r.Comm, comm.AnySource, comm.AnyTag)
	if r.ok(err); found {
		r.fail("%+v is still waiting", envelope)
	}
	r.barrier()
}

type sendFunc func(context.Context, *comm.Comm, []byte, int, int) error

func waited(start func(context.Context, *comm.Comm, []byte, int, int) *comm.Request) sendFunc {
	return func(ctx context.Context, c *comm.Comm, data []byte, to, tag int) error {
		return comm.WaitAll(start(ctx, c, data, to, tag))
	}
}

// everySend meets a receive that was posted before it, and has room to spare.
func everySend(r *rank, _ *sampler) {
	for tag, send := range []sendFunc{comm.Send[byte], comm.Ssend[byte], waited(comm.Isend[byte]), waited(comm.Issend[byte])} {
		for _, length := range r.lengths() {
			r.at("send %d of %d bytes", tag, length)
			buf, data := make([]byte, length+9), message(r.Rank(), tag, length)
			receipt := comm.Irecv(r.ctx, r.Comm, buf, r.previous(), tag)
			r.ok(send(r.ctx, r.Comm, data, r.next(), tag))
			r.received(data, r.Rank(), tag, length)
			clear(data) // it is the caller's again
			<-receipt.Done()
			status, err := receipt.Wait()
			r.ok(err)
			same(r, "the status", status, comm.Status{Source: r.previous(), Tag: tag, Count: length})
			r.received(buf[:length], r.previous(), tag, length)
			sameSlice(r, "the spare room", buf[length:], make([]byte, 9))
		}
	}
}

// everyReceive finds a message that has come before it, as a probe shows.
func everyReceive(r *rank, _ *sampler) {
	from := r.previous()
	for _, length := range r.lengths() {
		r.at("%d bytes", length)
		sends := []*comm.Request{r.isend(r.next(), 1, 1, length), r.isend(r.next(), 2, 2, length), r.isend(r.next(), 3, 3, length)}
		envelope, err := comm.Probe(r.ctx, r.Comm, from, 3)
		r.ok(err)
		same(r, "the probed envelope", envelope, comm.Envelope{Source: from, Tag: 3, Bytes: length})
		envelope, _, err = comm.Iprobe(r.Comm, comm.AnySource, comm.AnyTag)
		r.ok(err)
		same(r, "the oldest envelope", envelope, comm.Envelope{Source: from, Tag: 1, Bytes: length})

		got, status, err := comm.RecvAlloc[byte](r.ctx, r.Comm, from, 2)
		r.ok(err)
		same(r, "the status", status, comm.Status{Source: from, Tag: 2, Count: length})
		r.received(got, from, 2, length)
		r.ok(comm.WaitAll(comm.Discard(r.ctx, r.Comm, from, 1)))
		same(r, "the tag", r.recv(from, comm.AnyTag, 3, length).Tag, 3)
		r.ok(comm.WaitAll(sends...))

		_, err = comm.Sendrecv(r.ctx, r.Comm, got, from, 4, message(r.Rank(), 4, length), r.next(), 4)
		r.ok(err)
		r.received(got, from, 4, length)
	}
	r.nothingWaits()
}

func everyElement(r *rank, _ *sampler) {
	for _, count := range []int{0, 1, 5, 7001} {
		passOn(r, integers, count)
		passOn(r, matrices, count)
		passOn(r, floats, count)
	}
	r.at("nil and zero-size")
	status, err := comm.Sendrecv[int32](r.ctx, r.Comm, nil, r.previous(), 1<<31-1, nil, r.next(), 1<<31-1)
	r.ok(err)
	same(r, "the status", status, comm.Status{Source: r.previous(), Tag: 1<<31 - 1})
	status, err = comm.Sendrecv(r.ctx, r.Comm, make([]struct{}, 3), r.previous(), 0, make([]struct{}, 3), r.next(), 0)
	r.ok(err)
	same(r, "the source", status.Source, r.previous())
}

func passOn[T comparable](r *rank, e element[T], count int) {
	r.at("%d × %s", count, e.name)
	send := comm.Isend(r.ctx, r.Comm, e.vector(r.Rank(), 0, count), r.next(), 0)
	got, status, err := comm.RecvAlloc[T](r.ctx, r.Comm, r.previous(), 0)
	r.ok(err)
	same(r, "the count", status.Count, count)
	sameSlice(r, "the message", got, e.vector(r.previous(), 0, count))
	r.ok(comm.WaitAll(send))
}

func values(r *rank, _ *sampler) {
	for number, length := range []int{0, 5, long} {
		r.at("a value with %d bytes", length)
		value := func(from int) record {
			return record{Text: string(expected(from, number, length)), Next: &record{Counts: map[string]int{"from": from}}}
		}
		first := comm.IsendValue(r.ctx, r.Comm, value(r.Rank()), r.next(), 1)
		var sending sync.WaitGroup
		var sent error
		sending.Go(func() { sent = comm.SendValue(r.ctx, r.Comm, value(r.Rank()), r.next(), 2) })
		for tag := 1; tag <= 2; tag++ {
			got, status, err := comm.RecvValue[record](r.ctx, r.Comm, r.previous(), comm.AnyTag)
			r.ok(err)
			same(r, "the status", status, comm.Status{Source: r.previous(), Tag: tag, Count: 1})
			same(r, "being the value sent", sameRecord(got, value(r.previous())), true)
		}
		sending.Wait()
		r.ok(sent)
		r.ok(comm.WaitAll(first))
	}
}

// mixedLength is mostly short, and now and then goes by rendezvous.
func mixedLength(sender, number int) int {
	switch x := noise(sender, number, 0); {
	case x%200 == 0:
		return long + int(x>>52)
	case x%20 == 0:
		return int(x >> 49)
	default:
		return int(x >> 56)
	}
}

// orderAcrossSizes has every rank send to every rank, itself too, and receive with wildcards.
func orderAcrossSizes(r *rank, _ *sampler) {
	messages := ifFull(600, 200) / r.Size()
	var sends []*comm.Request
	for number := range messages {
		for to := range r.Size() {
			sends = append(sends, r.isend(to, number, number, mixedLength(r.Rank(), number)))
		}
	}
	due, buf := make([]int, r.Size()), make([]byte, 2*long)
	for range messages * r.Size() {
		status, err := comm.Recv(r.ctx, r.Comm, buf, comm.AnySource, comm.AnyTag)
		r.ok(err)
		same(r, "the next tag", status.Tag, due[status.Source])
		r.received(buf[:status.Count], status.Source, status.Tag, mixedLength(status.Source, status.Tag))
		due[status.Source]++
	}
	r.ok(comm.WaitAll(sends...))
	r.nothingWaits()
}

// receivesMatchInOrder posts each mix of wildcards, any of which could take any of the messages.
func receivesMatchInOrder(r *rank, _ *sampler) {
	const tag = 7
	var receipts, sends []*comm.Request
	var bufs [][]byte
	for _, from := range []int{comm.AnySource, r.previous(), comm.AnySource} {
		for _, tag := range []int{tag, comm.AnyTag, tag} {
			bufs = append(bufs, make([]byte, long))
			receipts = append(receipts, comm.Irecv(r.ctx, r.Comm, bufs[len(bufs)-1], from, tag))
		}
	}
	length := func(number int) int { return []int{long, 9, 0, 5000}[number%4] }
	for number := range receipts {
		sends = append(sends, r.isend(r.next(), tag, number, length(number)))
	}
	for slices.ContainsFunc(receipts, func(q *comm.Request) bool { return q != nil }) {
		number, status, err := comm.WaitAny(receipts...)
		r.ok(err)
		r.received(bufs[number][:status.Count], r.previous(), number, length(number))
		receipts[number] = nil
	}
	r.ok(comm.WaitAll(sends...))
}

func wildcardsSeeOnlyTheirOwn(r *rank, _ *sampler) {
	other := r.dup()
	defer other.Close(r.ctx)
	buf := make([]byte, 8)
	wildcard := comm.Irecv(r.ctx, r.Comm, buf, comm.AnySource, comm.AnyTag)
	send := other.isend(r.next(), 0, 1, 8)
	other.recv(comm.AnySource, comm.AnyTag, 1, 8)
	r.ok(comm.WaitAll(send, coll.Ibcast(r.ctx, r.Comm, make([]byte, 8), 0)))
	same(r, "the wildcard's waiting", waiting(wildcard), true)
	r.barrier()
	r.ok(comm.WaitAll(r.isend(r.next(), 0, 2, 8), wildcard))
	r.received(buf, r.previous(), 2, 8)
}

// onlySynchronousSendsWait sends before any receive is posted.
func onlySynchronousSendsWait(r *rank, _ *sampler) {
	r.ok(comm.Send(r.ctx, r.Comm, message(r.Rank(), 1, 4<<10), r.next(), 1))
	synchronous := comm.Issend(r.ctx, r.Comm, message(r.Rank(), 2, 1), r.next(), 2)
	_, err := comm.Probe(r.ctx, r.Comm, r.previous(), 2)
	r.ok(err)
	r.barrier()
	same(r, "the synchronous send's waiting", waiting(synchronous), true)
	r.barrier()
	r.recv(r.previous(), 2, 2, 1)
	r.recv(r.previous(), 1, 1, 4<<10)
	r.ok(comm.WaitAll(synchronous))
}

// starvedOfCredit sends more than any world's credit, and the last message is received first.
func starvedOfCredit(r *rank, _ *sampler) {
	const messages, length = 270, 4001
	var sends []*comm.Request
	for number := range messages {
		sends = append(sends, r.isend(r.next(), 0, number, length))
	}
	last := r.isend(r.next(), 1, messages, 3)
	r.recv(r.previous(), 1, messages, 3)
	r.barrier()
	same(r, "having a send that waits for credit", slices.ContainsFunc(sends, waiting), true)
	r.barrier()
	for number := range messages {
		r.recv(r.previous(), 0, number, length)
	}
	r.ok(comm.WaitAll(append(sends, last)...))
	same(r, "having stalled for credit", r.read("credit_stalls") > 0, true)
}

func manyGoroutines(r *rank, _ *sampler) {
	var running sync.WaitGroup
	for tag := range 8 {
		r := r.fork()
		running.Go(func() {
			for number := tag * 20; number < (tag+1)*20; number++ {
				send := r.isend(r.next(), tag, number, mixedLength(r.Rank(), number))
				r.recv(r.previous(), tag, number, mixedLength(r.previous(), number))
				r.ok(comm.WaitAll(send))
			}
		})
	}
	running.Wait()
}
