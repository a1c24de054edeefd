// Package wire defines the frames that ranks exchange, on every kind of link.
// Numbers are in the host's byte order, which a job checks at its start. The
// handshake in package auth carries the version. It imports only pure packages.
package wire

import (
	"errors"
	"fmt"
	"iter"
	"sync/atomic"
	"unsafe"
)

// Kind says what a frame is for. The values travel, so they never change.
type Kind uint8

// Frames of the message protocol. Those about one transfer carry its id in Tag.
const (
	Eager    Kind = iota + 1 // a whole message
	Offer                    // the envelope of a message that stays with its sender; the payload is Terms
	Accept                   // asks for the bytes of an offered message
	Data                     // bytes of an offered message, at the offset in Context
	Share                    // invites an in-process sender to help with the copying
	Copied                   // the helping sender has copied the last piece
	Done                     // the receiver no longer needs the offered buffer
	Withdraw                 // asks for an unmatched offer back
	Refuse                   // the offer will never be matched
	Credit                   // returns Tag bytes of credit
	Watch                    // asks to be told when the context is closed
	Closed                   // the sender is done with the context
	Kick                     // a word in shared memory has changed
	Inquiry                  // the Signature of a collective that has waited a while
	Passed                   // the sender has left that collective; its Signature, if remembered
	Vote                     // a step of an agreement
	Waiting                  // the sender is in the collective too, and waits for these ranks, each an int32
	Recall                   // asks whether a post on the sender's board is still wanted
	Piped                    // the next bytes of the sender's pipe; it also returns Tag bytes of that pipe's credit
)

// Call is a frame of a service's method calls, which package rpc describes. Its head is the first Source bytes of the payload.
const Call Kind = 32

// Frames that a link handles itself.
const (
	Ack      Kind = iota + 64 // carries only Stamp; also the heartbeat
	Switch                    // the sender's later frames come by another path
	Close                     // the sender has finished
	CloseAck                  // everything before the Close has arrived
	Lend                      // stands for the Data from the offset in Context on, which the receiver is to read at these Terms
	Returned                  // answers a Lend; Element is 1 if the bytes were read, and 0 if they must be sent after all
)

// Channel keeps kinds of traffic within a context from matching each other.
type Channel uint8

// On Ordered the tag is a collective's sequence number, on Keyed it stands for one use
// of a key, and on Retiring it is the number of a round in which the ranks forget keys.
const (
	PointToPoint Channel = iota
	Ordered
	Keyed
	Retiring
	Channels
)

// Header starts every frame.
type Header struct {
	// Stamp belongs to the path. A ring publishes the frame with it, and a
	// stream acknowledges the bytes that it has received.
	Stamp   uint32
	Length  uint32 // of the payload
	Kind    Kind
	Channel Channel
	Epoch   uint8 // how many times the sender has changed path
	Starved bool  // this Offer would have been Eager, given credit
	Element uint32
	Source  int32 // the sender's rank in the context
	_       uint32
	Context uint64
	Tag     int64
}

// Sizes of a frame's parts.
const (
	HeaderBytes = int(unsafe.Sizeof(Header{}))
	// MaxData is the most that one frame carries of a message.
	MaxData    = 1 << 20
	MaxPayload = MaxData + SignatureBytes
)

// ErrBadFrame reports bytes that no Troupe of this version sends.
var ErrBadFrame = errors.New("bad frame")

// ParseHeader decodes the first HeaderBytes of encoded.
func ParseHeader(h *Header, encoded []byte) error {
	if starved := encoded[unsafe.Offsetof(h.Starved)]; starved > 1 {
		return fmt.Errorf("%w: flag %d", ErrBadFrame, starved)
	}
	copy(Bytes(h), encoded[:HeaderBytes])
	return h.Check()
}

// IsPlainMessage reports whether h is the commonest header that Check accepts.
func (h *Header) IsPlainMessage() bool {
	return h.Kind == Eager && h.Channel == PointToPoint && h.Tag|int64(h.Source) >= 0 && h.Length <= MaxData
}

// Check refuses a header whose payload can't be what its kind needs.
func (h *Header) Check() error {
	signature := 0
	if h.Channel != PointToPoint {
		signature = SignatureBytes
	}
	length, valid := int(h.Length), false
	switch h.Kind {
	case Eager:
		valid = length >= signature && h.Tag >= 0 && h.Source >= 0
	case Offer:
		valid = length == TermsBytes+signature && h.Tag >= 0 && h.Source >= 0
	case Lend:
		valid = length == TermsBytes
	case Piped:
		valid = length >= 0 && h.Tag >= 0
	case Inquiry:
		valid = length == SignatureBytes
	case Call:
		valid = h.Source >= 0 && int(h.Source) <= length
	case Passed:
		valid = length == SignatureBytes || length == 0
	case Data, Vote, Waiting, Recall:
		valid = length >= 0
	case Accept, Share, Copied, Done, Withdraw, Refuse, Credit, Watch, Closed, Kick, Ack, Switch, Close, CloseAck, Returned:
		valid = length == 0
	}
	if !valid || h.Length > uint32(MaxPayload) || h.Channel >= Channels {
		return fmt.Errorf("%w: kind %d on channel %d with %d bytes", ErrBadFrame, h.Kind, h.Channel, h.Length)
	}
	return nil
}

// Frame is a received frame. Its payload is valid only while it is being handled.
type Frame struct {
	Header
	Payload []byte // nil for Data that the link has already put in place
	Loan    *Loan  // with an Offer from this process
}

// Terms describes an offered message.
type Terms struct {
	ID      int64
	Bytes   int64
	Address uint64 // in the sender's memory, for a receiver that can read it
}

// TermsBytes is the size of Terms.
const TermsBytes = int(unsafe.Sizeof(Terms{}))

// Loan lends a sender's buffer to a receiver in the same process, from the
// Offer until the Done or Refuse. After a Share both claim pieces to copy.
type Loan struct {
	From, To   []byte
	PieceBytes int64
	Claimed    atomic.Int64 // pieces
	Copied     atomic.Int64 // bytes
}

// DataFrames yields the headers and payloads that carry an offered message.
func DataFrames(id int64, data []byte) iter.Seq2[Header, []byte] {
	return func(yield func(Header, []byte) bool) {
		for offset := 0; offset < len(data); offset += MaxData {
			if !yield(Header{Kind: Data, Tag: id, Context: uint64(offset)}, data[offset:min(len(data), offset+MaxData)]) {
				return
			}
		}
	}
}

type fixed interface {
	Header | Terms | Signature
}

// Bytes returns the memory of v, which is also its encoding.
func Bytes[T fixed](v *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v))
}

// Address returns where data lies, for Terms. The data must be on the heap.
func Address(data []byte) uint64 {
	return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(data))))
}
