// Package message is the protocol by which one rank sends and receives: eager
// messages under credit, offers for the rest, matching and cancellation. It has
// no clock, socket, lock or goroutine. Its state belongs to its caller, who feeds
// it calls and frames, one at a time, and then runs [Engine.Report].
//
// An offered message goes through these frames:
//
//	sender     Offer ─────────────────▶ waits in the queue for a receive
//	           ◀─ Accept, then Data ─▶  unless the receiver can read the buffer
//	           ◀─ Done                  the send is complete
//
// To cancel, the sender asks with Withdraw. The answer is Refuse if the offer
// was still unmatched. Otherwise the transfer is already on its way to Done.
package message

import (
	"context"

	"golang.org/x/sys/cpu"

	"github.com/troupe/troupe/internal/engine/p2p/match"
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/network/wire"
)

// MaxBytes is the length of the longest message.
const MaxBytes = 1 << 40

// Link carries frames to one peer, in order, without ever blocking or calling back.
type Link interface {
	// Send copies a frame whose payload is data and then trailer.
	Send(h *wire.Header, data, trailer []byte)
	// Offer is Send with a loan, which goes along if the peer is in this process.
	Offer(h *wire.Header, terms, trailer []byte, loan *wire.Loan)
	// SendData sends Data frames. It may hold on to data until the peer has it or is lost.
	SendData(id int64, data []byte)
	// Pull reads the peer's memory where that is the better way, and reports whether it did.
	Pull(to []byte, address uint64) bool
}

// Peer is this rank's dealings with another, across all contexts.
type Peer struct {
	Link       Link
	EagerLimit int

	spent      int    // credit that the peer has yet to return
	owed       int    // credit to return to the peer
	queued     uint64 // how many of its messages have had to wait
	lost       error
	toldClosed uint64             // one more than the context that tellClosed has last named to it
	offered    map[int64]*Op      // sends that await Done or Refuse
	landing    map[int64]*Op      // matched receives that await their bytes
	waiting    map[int64]*arrival // the peer's unmatched offers
}

// Lost returns why the peer is gone, or nil.
func (p *Peer) Lost() error { return p.lost }

// Partner is a peer as a member of one context.
type Partner struct {
	Peer    *Peer
	Rank    int
	watched bool
	closed  error
}

// Gone returns why nothing more will come from the partner, or nil.
func (p *Partner) Gone() error {
	if p.closed != nil {
		return p.closed
	}
	return p.Peer.lost
}

// Host is the communicator that a context belongs to.
type Host interface {
	// Expects is asked about a collective's message that no receive awaits, and says whether to keep it.
	Expects(h *wire.Header, signature *wire.Signature) bool
	// Handle takes the frames that are not about messages: Closed, Inquiry, Passed and Vote.
	Handle(from *Peer, f *wire.Frame)
}

// Context is a space of messages. All its members open it before any sends in
// it, so a frame for a context that isn't open is for one that was closed.
type Context struct {
	ID   uint64
	Rank int
	Host Host

	revoked  bool
	refusing bool // see RefuseOffers
	receives [wire.Channels]match.Receives[*Op]
	messages [wire.Channels]match.Messages[*arrival]
	probes   match.Receives[*Op]
	watchers []*Peer
	offers   int // its sends that await an answer
}

// Mode varies what a send or receive does.
type Mode uint8

// The modes.
const (
	Standard    Mode = iota
	Synchronous      // a send that ends only once it is matched
	Allocate         // a receive that makes Data as long as the message
	Probe            // a receive that leaves the message where it is
	Discard          // a receive that throws the message away
)

// Transfer describes a send or a receive.
type Transfer struct {
	Context   *Context
	Partner   *Partner // nil receives from any
	Tag       int64
	Data      []byte
	Element   kernel.Element
	Limit     int             // the most bytes that Allocate makes, if not 0
	Signature *wire.Signature // on the channels of collectives
	Channel   wire.Channel
	Mode      Mode
}

// Owner is told by [Engine.Report] that its operation is done.
type Owner interface{ Completed(op *Op) }

// Allocator is an Owner that finds the memory for its receives in mode Allocate.
type Allocator interface {
	Room(op *Op, bytes int) []byte
}

// Op is a send or receive in progress. After a receive, Tag and Data are the message's.
type Op struct {
	_ cpu.CacheLinePad
	Transfer
	// Ctx, once it has ended, keeps a receive from matching. Waiting on it is the caller's job.
	Ctx   context.Context
	Owner Owner
	Note  int // the owner's own

	Done   bool
	Err    error
	Source int
	Bytes  int

	stage          stage
	peer           *Peer
	id             int64
	missing        int   // bytes that have yet to land
	withdrawn      error // why the sender asked for its offer back
	entry          match.Entry[*Op]
	loan           wire.Loan
	previous, next *Op // among the offered or landing, and then among the completed or the free
	_              cpu.CacheLinePad
}

type stage uint8

const (
	idle stage = iota
	posted
	offered
	landing
)

// Unmatched reports whether the operation is a receive that no message has met.
func (op *Op) Unmatched() bool { return op.stage == posted }

// arrival is a message that no receive has matched yet.
type arrival struct {
	_         cpu.CacheLinePad
	entry     match.Entry[*arrival]
	context   *Context
	from      *Peer
	channel   wire.Channel
	element   uint32
	signature wire.Signature
	data      []byte // an eager message
	terms     wire.Terms
	loan      *wire.Loan
	isOffer   bool
	promised  bool   // its sender has closed the context, and waits only for such offers
	serial    uint64 // its place among the peer's queued messages
	gap       error  // why this offer will never be delivered; see leaveGap
	nextFree  *arrival
	_         cpu.CacheLinePad
}

func (a *arrival) bytes() int {
	if a.isOffer {
		return int(a.terms.Bytes)
	}
	return len(a.data)
}

// visibleBytes is the length that a probe gives. The payload of sizeless elements is only their number.
func (a *arrival) visibleBytes() int {
	if kernel.Sizeless(a.element) {
		return 0
	}
	return a.bytes()
}

// Counters are what an engine counts.
type Counters struct {
	Unexpected, Pending int // the lengths of the two queues
	UnexpectedBytes     int
	// The peaks are the greatest lengths since the caller last lowered them.
	UnexpectedPeak, PendingPeak int
	CreditStalls                uint64
}
