package comm

import (
	"context"
	"fmt"
	"math"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/codec"
	"github.com/troupe/troupe/internal/engine/p2p"
	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/kernel"
)

// AnySource and AnyTag are the wildcards of a receive.
const AnySource, AnyTag = -1, -1

// NoPeer is a rank with which a send, receive or probe succeeds at once and does nothing, as with
// MPI_PROC_NULL. It stands for a neighbour that doesn't exist. A receive from it leaves its buffer
// alone, and has the status {NoPeer, AnyTag, 0}.
const NoPeer = p2p.NoPeer

// Status describes a message. Count is its number of elements, or 1 for a value.
// After an error Count is 0. Source and Tag are then those of the message that
// the call has consumed, if any, and otherwise those that it was given.
type Status struct{ Source, Tag, Count int }

// Recv fills the start of buf with the oldest message from a rank with a tag,
// either of which may be a wildcard. A message that is longer than buf is
// ErrTruncated, and one of another element type ErrMismatch; both are consumed.
// After the context's error, nothing has been consumed.
func Recv[T any](ctx context.Context, c *Comm, buf []T, from, tag int) (Status, error) {
	var m p2p.Message
	describe(&m, "Recv", p2p.Bytes(buf), len(buf), from, tag, message.Standard)
	m.Element, m.Invalid = kernel.ElementOf[T]()
	err := c.scope().End(&m.Note, c.messages().Receive(ctx, &m))
	return Status(m.Status(err)), err
}

// RecvAlloc is a [Recv] that makes a slice as long as the message, however long that is.
func RecvAlloc[T any](ctx context.Context, c *Comm, from, tag int) ([]T, Status, error) {
	var m p2p.Message
	describe(&m, "RecvAlloc", nil, math.MaxInt, from, tag, message.Allocate)
	m.Element, m.Invalid = kernel.ElementOf[T]()
	err := c.scope().End(&m.Note, c.messages().Receive(ctx, &m))
	if err != nil {
		return nil, Status(m.Status(err)), err
	}
	return p2p.Elements[T](m.Data), Status(m.Status(err)), nil
}

// RecvValue receives what [SendValue] has sent. A value that doesn't fit T is ErrMismatch, and is consumed.
func RecvValue[T any](ctx context.Context, c *Comm, from, tag int) (T, Status, error) {
	m := p2p.Message{Element: p2p.Value, Mode: message.Allocate, Invalid: codec.Check[T]()}
	c.core().Begin(&m.Note, "RecvValue", from, tag)
	var v T
	err := c.messages().Receive(ctx, &m)
	if err == nil && from != NoPeer {
		v, err = codec.Decode[T](m.Data, codec.Options{Adopt: true, Lenient: m.Lenient})
	}
	return v, Status(m.Status(err)), c.scope().End(&m.Note, err)
}

// Sendrecv sends src while it receives into dst, so that ranks which all call it
// can't block each other. Unlike in MPI, the receive's arguments come first, as
// the destination does in copy. The two slices must not overlap.
//
// One half can succeed while the other fails. The status is always the
// receive's. The error says which half failed, and has that half's peer and tag.
func Sendrecv[T any](ctx context.Context, c *Comm, dst []T, from, recvTag int, src []T, to, sendTag int) (Status, error) {
	var in, out p2p.Message
	describe(&in, "Sendrecv", p2p.Bytes(dst), len(dst), from, recvTag, message.Standard)
	in.Element, in.Invalid = kernel.ElementOf[T]()
	describe(&out, "Sendrecv", p2p.Bytes(src), len(src), to, sendTag, message.Standard)
	out.Element, out.Invalid = kernel.ElementOf[T]()
	if in.Invalid == nil && p2p.Overlap(in.Data, out.Data) {
		in.Invalid = fmt.Errorf("%w: dst and src overlap", faults.ErrArgument)
	}
	status, err := c.messages().Exchange(ctx, &out, &in)
	return Status(status), c.scope().End(&in.Note, err)
}

// Irecv starts a [Recv]. It never blocks, and takes its place among the
// receives now. Leave buf alone until the request has ended.
func Irecv[T any](ctx context.Context, c *Comm, buf []T, from, tag int) *Request {
	var m p2p.Message
	describe(&m, "Irecv", p2p.Bytes(buf), len(buf), from, tag, message.Standard)
	m.Element, m.Invalid = kernel.ElementOf[T]()
	return (*Request)(c.messages().StartReceive(ctx, &m))
}

// Discard starts a receive that throws one message away, whatever it holds. Use
// it for a reply whose deadline has passed. Nobody needs to wait for the request:
// it ends with the message, with ctx, or when the sender has ended. The Count
// of its status is in bytes.
func Discard(ctx context.Context, c *Comm, from, tag int) *Request {
	var m p2p.Message
	describe(&m, "Discard", nil, 0, from, tag, message.Discard)
	m.Element, m.Invalid = kernel.ElementOf[byte]()
	return (*Request)(c.messages().StartReceive(ctx, &m))
}

// Envelope describes a message that has not been received.
type Envelope struct{ Source, Tag, Bytes int }

// Probe waits for a message that [Recv] would match, and leaves it where it is.
// Another goroutine may receive it first: [RecvAlloc] has no such race.
func Probe(ctx context.Context, c *Comm, from, tag int) (Envelope, error) {
	var m p2p.Message
	describe(&m, "Probe", nil, 0, from, tag, message.Probe)
	m.Element, m.Invalid = kernel.ElementOf[byte]()
	err := c.scope().End(&m.Note, c.messages().Receive(ctx, &m))
	return Envelope{m.Peer, m.Tag, m.Bytes}, err
}

// Iprobe is a [Probe] that doesn't wait, and reports whether there is such a message.
func Iprobe(c *Comm, from, tag int) (Envelope, bool, error) {
	var m p2p.Message
	describe(&m, "Iprobe", nil, 0, from, tag, message.Probe)
	m.Element, m.Invalid = kernel.ElementOf[byte]()
	found, err := c.messages().Peek(&m)
	return Envelope{m.Peer, m.Tag, m.Bytes}, found, c.scope().End(&m.Note, err)
}
