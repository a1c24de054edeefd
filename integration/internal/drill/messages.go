package drill

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/troupe/troupe/comm"
)

type message struct{ number, from, to, tag, length int }

// Exchange sends messages between random ranks, and checks their order and content.
func (d Drill) Exchange(ctx context.Context) error {
	return d.ExchangeAround(ctx, func() error { return nil })
}

// ExchangeAround is an Exchange that calls disturb, on every rank, while messages are in flight.
func (d Drill) ExchangeAround(ctx context.Context, disturb func() error) error {
	c, data := d.Comm, d.pattern()
	var sends []*comm.Request
	var sent [][]uint64
	var expected []message
	for number := range 1 + d.Plan.IntN(12*c.Size()) {
		m := message{number, d.Plan.IntN(c.Size()), d.Plan.IntN(c.Size()), d.Plan.IntN(3), d.length()}
		send := Pick(d, comm.Isend[uint64], comm.Isend[uint64], comm.Issend[uint64])
		if m.from == c.Rank() {
			buffer := data.of(number, m.length)
			sends, sent = append(sends, send(ctx, c, buffer, m.to, m.tag)), append(sent, buffer)
		}
		if m.to == c.Rank() {
			expected = append(expected, m)
		}
	}
	err := Pick(d, d.receivePosted, d.receiveWildcards)(ctx, data, expected, disturb)
	if err != nil {
		c.Revoke() // nobody may be left to receive what this rank sends
	}
	for i, send := range sends {
		_, failure := send.Wait()
		clear(sent[i]) // a late read of the buffer shows at the receiver
		err = errors.Join(err, failure)
	}
	return err
}

func (m message) check(data pattern, status comm.Status, buffer []uint64) error {
	if want := (comm.Status{Source: m.from, Tag: m.tag, Count: m.length}); status != want {
		return wrong("message %d has status %+v, not %+v", m.number, status, want)
	}
	return compare(fmt.Sprintf("message %+v", m), buffer[:status.Count], data.of(m.number, m.length))
}

func (d Drill) receivePosted(ctx context.Context, data pattern, expected []message, disturb func() error) error {
	receives, buffers := make([]*comm.Request, len(expected)), make([][]uint64, len(expected))
	for i, m := range expected {
		buffers[i] = make([]uint64, m.length+i%2)
		receives[i] = comm.Irecv(ctx, d.Comm, buffers[i], m.from, m.tag)
	}
	err := disturb()
	for i, m := range expected {
		if err != nil {
			d.Comm.Revoke()
		}
		status, failure := receives[i].Wait()
		if failure == nil {
			failure = m.check(data, status, buffers[i])
		}
		err = errors.Join(err, failure)
	}
	return err
}

func (d Drill) receiveWildcards(ctx context.Context, data pattern, expected []message, disturb func() error) error {
	if err := disturb(); err != nil {
		return err
	}
	for len(expected) > 0 {
		buffer, status, err := comm.RecvAlloc[uint64](ctx, d.Comm, comm.AnySource, comm.AnyTag)
		if err != nil {
			return err
		}
		oldest := slices.IndexFunc(expected, func(m message) bool { return m.from == status.Source })
		if oldest < 0 {
			return wrong("nobody sent the message %+v", status)
		}
		if err := expected[oldest].check(data, status, buffer); err != nil {
			return err
		}
		expected = slices.Delete(expected, oldest, oldest+1)
	}
	return nil
}

// soon returns a context that ends at a moment of this rank's own choosing.
func soon(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, rand.N(time.Microsecond<<rand.N(11)))
}

// impatient passes messages around a ring while sends and receives time out.
// Exactly those whose send succeeded must arrive, in order.
func (d Drill) impatient(ctx context.Context) error {
	const dataTag, listTag = 0, 1
	c, data := d.Comm, d.pattern()
	next, previous := (c.Rank()+1)%c.Size(), (c.Rank()+c.Size()-1)%c.Size()
	lengths, sendWith := make([]int, 8), Pick(d, comm.Send[uint64], comm.Ssend[uint64])
	for i := range lengths {
		lengths[i] = d.length()
	}
	sending := make(chan error, 1)
	go func() {
		var delivered []uint64
		var err error
		for number, length := range lengths {
			brief, cancel := soon(ctx)
			buffer := data.of(number, length)
			failure := sendWith(brief, c, buffer, next, dataTag)
			cancel()
			if clear(buffer); failure == nil {
				delivered = append(delivered, uint64(number))
			} else if !errors.Is(failure, context.DeadlineExceeded) {
				err = failure
			}
		}
		if err == nil {
			err = comm.Send(ctx, c, delivered, next, listTag)
		}
		if err != nil {
			c.Revoke()
		}
		sending <- err
	}()

	var arrived [][]uint64
	for tag, buffer := dataTag, make([]uint64, slices.Max(lengths)+len(lengths)); tag != listTag; {
		brief, cancel := soon(ctx)
		status, err := comm.Recv(brief, c, buffer, previous, comm.AnyTag)
		if cancel(); err == nil {
			arrived, tag = append(arrived, slices.Clone(buffer[:status.Count])), status.Tag
		} else if !errors.Is(err, context.DeadlineExceeded) {
			c.Revoke()
			return errors.Join(err, <-sending)
		}
	}
	err := <-sending
	if err != nil {
		return err
	}
	arrived, delivered := arrived[:len(arrived)-1], arrived[len(arrived)-1]
	if len(arrived) != len(delivered) {
		return wrong("sends %v of lengths %v succeeded, but %d messages arrived", delivered, lengths, len(arrived))
	}
	for i, number := range delivered {
		err = errors.Join(err, compare("a hurried message", arrived[i], data.of(int(number), lengths[number])))
	}
	return err
}
