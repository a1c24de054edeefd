package comm

import (
	"context"

	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/engine/p2p"
	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/kernel"
)

func (c *Comm) scope() *calls.Scope    { return c.core().Scope() }
func (c *Comm) messages() *p2p.Context { return c.core().Messages() }

// describe fills in a send or a receive, but for its element. With that it would be too large to be inlined.
func describe(m *p2p.Message, op string, data []byte, count, peer, tag int, mode message.Mode) {
	m.Op, m.Peer, m.Tag, m.Data, m.Count, m.Mode = op, peer, tag, data, count, mode
}

func describeValue[T any](m *p2p.Message, c *Comm, op string, v T, to, tag int) *p2p.Message {
	c.core().Begin(&m.Note, op, to, tag)
	m.Element, m.Count = p2p.Value, 1
	m.Data, m.Invalid = core.Encode(c.core(), v)
	return m
}

// Send sends data to a rank, with a tag of 0 or more, and returns when data may
// be used again. A short message doesn't wait for its receiver. Messages from
// one rank to another match in the order sent.
//
// T must hold no pointers: numbers, and arrays and structs of them, travel as
// raw memory. For anything else use [SendValue].
func Send[T any](ctx context.Context, c *Comm, data []T, to, tag int) error {
	var m p2p.Message
	describe(&m, "Send", p2p.Bytes(data), len(data), to, tag, message.Standard)
	m.Element, m.Invalid = kernel.ElementOf[T]()
	return c.scope().End(&m.Note, c.messages().Send(ctx, &m))
}

// Ssend is a [Send] that returns only once a receive has matched the message.
func Ssend[T any](ctx context.Context, c *Comm, data []T, to, tag int) error {
	var m p2p.Message
	describe(&m, "Ssend", p2p.Bytes(data), len(data), to, tag, message.Synchronous)
	m.Element, m.Invalid = kernel.ElementOf[T]()
	return c.scope().End(&m.Note, c.messages().Send(ctx, &m))
}

// SendValue sends a copy of v, for [RecvValue], within a process too. It arrives
// equal, but for the few conversions under "Types" in docs/guarantees.md. Otherwise
// the error is ErrArgument and names the field, such as an unexported one that
// isn't zero. The tag `msgpack:"-"` leaves a field out.
func SendValue[T any](ctx context.Context, c *Comm, v T, to, tag int) error {
	var m p2p.Message
	return c.scope().End(&m.Note, c.messages().Send(ctx, describeValue(&m, c, "SendValue", v, to, tag)))
}

// Isend starts a [Send]. It never blocks, and the message takes its place in
// the order now. Leave data alone until the request has ended.
//
// The request may be dropped: [Comm.Close] and the end of the rank wait for the
// send, and return an error if it has failed.
func Isend[T any](ctx context.Context, c *Comm, data []T, to, tag int) *Request {
	var m p2p.Message
	describe(&m, "Isend", p2p.Bytes(data), len(data), to, tag, message.Standard)
	m.Element, m.Invalid = kernel.ElementOf[T]()
	return (*Request)(c.messages().StartSend(ctx, &m))
}

// Issend starts an [Ssend].
func Issend[T any](ctx context.Context, c *Comm, data []T, to, tag int) *Request {
	var m p2p.Message
	describe(&m, "Issend", p2p.Bytes(data), len(data), to, tag, message.Synchronous)
	m.Element, m.Invalid = kernel.ElementOf[T]()
	return (*Request)(c.messages().StartSend(ctx, &m))
}

// IsendValue starts a [SendValue]. v is encoded before it returns.
func IsendValue[T any](ctx context.Context, c *Comm, v T, to, tag int) *Request {
	var m p2p.Message
	return (*Request)(c.messages().StartSend(ctx, describeValue(&m, c, "IsendValue", v, to, tag)))
}
