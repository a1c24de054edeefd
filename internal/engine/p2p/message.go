package p2p

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/bits"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/kernel"
)

// Message describes a user's send or receive. The methods that take one begin the user's call, if
// their caller hasn't, and allow for a nil Context. The caller ends a blocking one with [calls.Scope.End].
// A blocking receive leaves the message's source, tag and data in it.
type Message struct {
	calls.Note
	Data    []byte
	Element kernel.Element
	Invalid error // what is wrong with the arguments
	// Count is how many elements the buffer holds, and after a blocking receive how many came.
	Count int
	Mode  message.Mode
	// Lenient is what the variable fields said when the receive of a value began.
	Lenient bool
}

// NoPeer is the rank with which every transfer ends at once, and moves nothing.
const NoPeer = -2

// Value is the element of a message that holds one encoded value.
var Value = kernel.Element{Code: kernel.CodeValue}

// Status describes the message that m has received, in a call that has ended with err.
func (m *Message) Status(err error) calls.Status {
	if err != nil {
		return calls.Status{Source: m.Peer, Tag: m.Tag}
	}
	return calls.Status{Source: m.Peer, Tag: m.Tag, Count: m.Count}
}

// mustBegin reports whether begin has anything to do. It is apart so that it is inlined.
func (c *Context) mustBegin() bool { return c == nil || c.table.MustBegin() }

// begin begins the user's call.
func (c *Context) begin(ctx context.Context, m *Message) {
	var scope *calls.Scope
	if c != nil {
		scope = c.scope
	}
	scope.Begin(&m.Note)
	m.SetContext(ctx)
}

// admits reports whether m has a peer and check finds nothing wrong, other than with the context.
func (c *Context) admits(m *Message, least int) bool {
	return m.Invalid == nil && m.Peer >= least && m.Peer < c.peers && m.Tag >= least && c.scope.Unusable == nil
}

// check says why a transfer can't start. least is match.Any where wildcards are allowed, and else 0.
func (c *Context) check(ctx context.Context, m *Message, least int) error {
	switch {
	case m.Invalid != nil:
		return m.Invalid
	case m.Peer < least && m.Peer != NoPeer || m.Peer >= c.peers:
		return fmt.Errorf("%w: there is no rank %d among %d", faults.ErrArgument, m.Peer, c.peers)
	case m.Tag < least:
		return fmt.Errorf("%w: tag %d is negative", faults.ErrArgument, m.Tag)
	case c.scope.Unusable != nil:
		return c.scope.Unusable
	}
	return ctx.Err()
}

// countOf returns how many elements there are in so many bytes.
func countOf(bytes int, element kernel.Element) int {
	switch {
	case element.Size > 0 && element.Size&(element.Size-1) == 0:
		return bytes >> bits.TrailingZeros(uint(element.Size))
	case element.Size > 0:
		return bytes / element.Size
	}
	return min(bytes, 1) // a value
}

// A slice of elements that take no memory, such as struct{}, has nothing but its length.
// That travels as the payload, and an empty slice has no payload, as with any other type.
// The payload is Troupe's own, so users see a message of 0 bytes.
const lengthBytes = 8

// EncodeLength returns the payload that stands for so many sizeless elements.
func EncodeLength(length int) []byte {
	if length == 0 {
		return nil
	}
	return binary.NativeEndian.AppendUint64(make([]byte, 0, lengthBytes), uint64(length))
}

// DecodeLength is the reverse of EncodeLength. Any other payload is that of an empty slice.
func DecodeLength(payload []byte) int {
	if len(payload) != lengthBytes {
		return 0
	}
	return max(0, int(binary.NativeEndian.Uint64(payload)))
}
