package comm

import (
	"context"

	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/engine/p2p"
	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/kernel"
)

func describeSend[T any](m *p2p.Message, c *Comm, op string, data []T, peer, tag int, mode message.Mode) *p2p.Message {
	c.core().Begin(&m.Note, op, peer, tag)
	m.Data, m.Count, m.Mode = core.Payload(data), len(data), mode
	m.Element, m.Invalid = kernel.ElementOf[T]()
	return m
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
	return c.core().End(&m.Note, c.core().Messages().Send(ctx, describeSend(&m, c, "Send", data, to, tag, message.Standard)))
}

// Ssend is a [Send] that returns only once a receive has matched the message.
func Ssend[T any](ctx context.Context, c *Comm, data []T, to, tag int) error {
	var m p2p.Message
	return c.core().End(&m.Note, c.core().Messages().Send(ctx, describeSend(&m, c, "Ssend", data, to, tag, message.Synchronous)))
}

// SendValue sends a copy of v, for [RecvValue], within a process too. It arrives
// equal, but for the few conversions under "Types" in docs/guarantees.md. Otherwise
// the error is ErrArgument and names the field, such as an unexported one that
// isn't zero. The tag `msgpack:"-"` leaves a field out.
func SendValue[T any](ctx context.Context, c *Comm, v T, to, tag int) error {
	var m p2p.Message
	return c.core().End(&m.Note, c.core().Messages().Send(ctx, describeValue(&m, c, "SendValue", v, to, tag)))
}

// Isend starts a [Send]. It never blocks, and the message takes its place in
// the order now. Leave data alone until the request has ended.
//
// The request may be dropped: [Comm.Close] and the end of the rank wait for the
// send, and return an error if it has failed.
func Isend[T any](ctx context.Context, c *Comm, data []T, to, tag int) *Request {
	var m p2p.Message
	return (*Request)(c.core().Messages().StartSend(ctx, describeSend(&m, c, "Isend", data, to, tag, message.Standard)))
}

// Issend starts an [Ssend].
func Issend[T any](ctx context.Context, c *Comm, data []T, to, tag int) *Request {
	var m p2p.Message
	return (*Request)(c.core().Messages().StartSend(ctx, describeSend(&m, c, "Issend", data, to, tag, message.Synchronous)))
}

// IsendValue starts a [SendValue]. v is encoded before it returns.
func IsendValue[T any](ctx context.Context, c *Comm, v T, to, tag int) *Request {
	var m p2p.Message
	return (*Request)(c.core().Messages().StartSend(ctx, describeValue(&m, c, "IsendValue", v, to, tag)))
}
