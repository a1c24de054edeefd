package message

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/p2p/match"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/vars"
)

const (
	// envelopeCost is charged on top of each eager message, so that empty ones are bounded too.
	envelopeCost = 256
	// These bound what is kept for reuse.
	freeOps          = 128
	freeArrivalBytes = 2 << 20 // more than a sender runs ahead by, on the usual credit
)

// Engine is one rank's end of the protocol.
type Engine struct {
	Counters Counters

	settings *vars.Settings
	contexts map[uint64]*Context
	recent   *Context
	lastID   int64

	oldest, newest *Op // offered or landing; a posted receive is only in its queue
	firstDone      *Op // completed, and not yet reported
	lastDone       *Op
	reporting      bool

	free          *Op
	freeCount     int
	freeArrival   *arrival
	freeDataBytes int

	// What is passed to a Link escapes, so it is built here and not on the stack.
	header   wire.Header
	terms    wire.Terms
	incoming arrival

	// Pipes takes the frames of kind Piped, which belong to no context.
	Pipes Handler
}

// Handler takes frames that the engine only passes on.
type Handler interface {
	Handle(from *Peer, f *wire.Frame)
}

// Init readies an engine. It reads settings as it goes.
func (e *Engine) Init(settings *vars.Settings) {
	e.settings, e.contexts = settings, map[uint64]*Context{}
}

// Open starts to accept messages in c.
func (e *Engine) Open(c *Context) { e.contexts[c.ID] = c }

// context returns the open context with this id, or nil.
func (e *Engine) context(id uint64) *Context {
	if e.recent == nil || e.recent.ID != id {
		e.recent = e.contexts[id]
	}
	return e.recent
}

// Close forgets c, which has no pending receive. Its offers can still be taken.
// It tells those who hold one of them, and those who watch it.
func (e *Engine) Close(c *Context) {
	holders := map[*Peer]bool{}
	for op := e.oldest; op != nil && c.offers > 0; op = op.next {
		if op.Context == c && op.stage == offered && !holders[op.peer] {
			holders[op.peer] = true
			c.watchers = append(c.watchers, op.peer)
		}
	}
	for _, watcher := range c.watchers {
		e.Tell(watcher, wire.Header{Kind: wire.Closed, Context: c.ID}, nil)
	}
	e.dropMessages(c)
	delete(e.contexts, c.ID)
	c.watchers, e.recent = nil, nil
}

// RefuseOffers turns away the user's offers in c, now and later, while its collectives go on.
// Short messages use up their senders' credit, so those senders come to be refused too.
func (e *Engine) RefuseOffers(c *Context) {
	c.refusing = true
	for queue := &c.messages[wire.PointToPoint]; queue.Len() > 0; {
		e.drop(queue.Oldest().Value, refusedClosed)
	}
}

// Revoke cancels c's operations, and drops its messages from now on.
func (e *Engine) Revoke(c *Context) {
	c.revoked = true
	for op := range c.posted() {
		e.Cancel(op, faults.ErrRevoked)
	}
	for op := e.oldest; op != nil && c.offers > 0; op = op.next {
		if op.Context == c {
			e.Cancel(op, faults.ErrRevoked) // which only asks for an offer back
		}
	}
	e.dropMessages(c)
}

// Revoked reports whether the context was revoked.
func (c *Context) Revoked() bool { return c.revoked }

// Tell sends a frame that needs no credit.
func (e *Engine) Tell(to *Peer, h wire.Header, payload []byte) {
	if to.lost == nil {
		e.header = h
		to.Link.Send(&e.header, payload, nil)
	}
}

// Watch makes sure that this rank hears when the partner closes c.
func (e *Engine) Watch(c *Context, partner *Partner) {
	if !partner.watched {
		partner.watched = true
		e.Tell(partner.Peer, wire.Header{Kind: wire.Watch, Context: c.ID}, nil)
	}
}

// PartnerClosed ends the receives that only the partner could have satisfied. It reports whether that is news.
func (e *Engine) PartnerClosed(c *Context, partner *Partner) bool {
	if partner.closed != nil {
		return false
	}
	partner.closed = closedBy(partner.Rank)
	e.CancelReceives(c, partner, partner.closed)
	return true
}

func closedBy(rank int) error {
	return fmt.Errorf("%w: rank %d is done with the communicator", faults.ErrClosed, rank)
}

// Lose ends all that depends on a peer. The link must have delivered its last
// frame and let go of every buffer. Eager messages that came can still be received.
func (e *Engine) Lose(peer *Peer, cause error) {
	if peer.lost != nil {
		return
	}
	peer.lost = cause
	for _, offer := range peer.waiting {
		e.leaveGap(offer, cause)
	}
	for op := range e.Pending() {
		switch {
		case op.stage == posted && op.Partner != nil && op.Partner.Peer == peer:
			e.Cancel(op, cause)
		case op.peer != peer:
		case op.withdrawn != nil && errors.Is(cause, faults.ErrClosed): // a peer that failed may have taken it first
			e.finish(op, op.withdrawn)
		default:
			e.finish(op, cause)
		}
	}
	peer.offered, peer.landing, peer.waiting = nil, nil, nil
}

// Cancel ends op with cause, now or once the receiver agrees, unless it is matched.
func (e *Engine) Cancel(op *Op, cause error) {
	switch {
	case op.stage == posted:
		op.queue().Remove(&op.entry)
		op.stage = idle
		e.Counters.Pending--
		e.conclude(op, cause)
	case op.stage == offered && op.withdrawn == nil:
		op.withdrawn = cause
		e.Tell(op.peer, wire.Header{Kind: wire.Withdraw, Tag: op.id, Element: reasonFor(cause)}, nil)
	}
}

// CancelReceives cancels c's unmatched receives from a partner, or for nil those from any source.
func (e *Engine) CancelReceives(c *Context, from *Partner, cause error) {
	for op := range c.posted() {
		if op.Partner == from {
			e.Cancel(op, cause)
		}
	}
}

// CancelIf cancels the pending operations that are chosen.
func (e *Engine) CancelIf(cause error, chosen func(*Op) bool) {
	for op := range e.Pending() {
		if chosen(op) {
			e.Cancel(op, cause)
		}
	}
}

func (op *Op) queue() *match.Receives[*Op] {
	if op.Mode == Probe {
		return &op.Context.probes
	}
	return &op.Context.receives[op.Channel]
}

// Pending yields the unfinished operations, in an order that a simulation repeats. The loop may end the one it is given.
func (e *Engine) Pending() iter.Seq[*Op] {
	return func(yield func(*Op) bool) {
		if e.Counters.Pending == 0 {
			return
		}
		var busy []*Context
		for _, c := range e.contexts {
			for range c.posted() {
				busy = append(busy, c)
				break
			}
		}
		slices.SortFunc(busy, func(a, b *Context) int { return cmp.Compare(a.ID, b.ID) })
		for _, c := range busy {
			for op := range c.posted() {
				if !yield(op) {
					return
				}
			}
		}
		for op := e.oldest; op != nil; {
			next := op.next
			if !yield(op) {
				return
			}
			op = next
		}
	}
}

// posted yields c's unmatched receives and probes. The loop may end the one it is given.
func (c *Context) posted() iter.Seq[*Op] {
	return func(yield func(*Op) bool) {
		for channel := range len(c.receives) + 1 {
			queue := &c.probes
			if channel < len(c.receives) {
				queue = &c.receives[channel]
			}
			for entry := queue.Oldest(); entry != nil; {
				next := queue.After(entry)
				if !yield(entry.Value) {
					return
				}
				entry = next
			}
		}
	}
}

// NewOp returns a blank operation.
func (e *Engine) NewOp() *Op {
	op := e.free
	if op == nil {
		return new(Op)
	}
	e.free, op.next = op.next, nil
	e.freeCount--
	return op
}

// Release takes back an operation that may be Reset.
func (e *Engine) Release(op *Op) {
	if e.freeCount == freeOps {
		return
	}
	op.Reset()
	op.next, e.free = e.free, op
	e.freeCount++
}

// Oversized reports whether the engine keeps more for reuse than light traffic needs.
func (e *Engine) Oversized() bool {
	return e.freeCount > freeOps/2 || e.freeDataBytes > freeArrivalBytes/64
}

// Trim drops what is kept for reuse.
func (e *Engine) Trim() {
	for e.free != nil {
		e.NewOp() // unlinked, so that a stale pointer to one doesn't keep the rest
	}
	e.freeArrival, e.freeDataBytes, e.incoming = nil, 0, arrival{}
}

// Reset makes an operation blank that is done, and reported if it has an owner.
func (op *Op) Reset() {
	op.Transfer = Transfer{}
	op.Ctx, op.Owner, op.Done, op.Err = nil, nil, false, nil
}

func (e *Engine) begin(op *Op, stage stage) {
	op.stage, op.Done = stage, false
	e.Counters.Pending++
	if e.Counters.Pending > e.Counters.PendingPeak {
		e.Counters.PendingPeak = e.Counters.Pending
	}
}

// enlist makes an operation wait for a peer's frames about an offer.
func (e *Engine) enlist(op *Op, stage stage, peer *Peer) {
	op.peer, op.previous = peer, e.newest
	if e.newest != nil {
		e.newest.next = op
	} else {
		e.oldest = op
	}
	e.newest = op
	if stage == offered {
		op.Context.offers++
	}
	e.begin(op, stage)
}

func (e *Engine) delist(op *Op) {
	if op.previous != nil {
		op.previous.next = op.next
	} else {
		e.oldest = op.next
	}
	if op.next != nil {
		op.next.previous = op.previous
	} else {
		e.newest = op.previous
	}
	if op.stage == offered {
		op.Context.offers--
		op.loan.From, op.loan.To, op.withdrawn = nil, nil, nil
	}
	op.stage, op.peer, op.previous, op.next = idle, nil, nil, nil
	e.Counters.Pending--
}

// finish ends an operation that is not posted.
func (e *Engine) finish(op *Op, err error) {
	if op.stage != idle {
		e.delist(op)
	}
	e.conclude(op, err)
}

// conclude is finish for an operation that is idle.
func (e *Engine) conclude(op *Op, err error) {
	op.Done, op.Err = true, err
	switch {
	case op.Owner == nil:
	case e.firstDone == nil:
		e.firstDone, e.lastDone = op, op
	default:
		e.lastDone.next, e.lastDone = op, op
	}
}

// Complete has an operation that was never started reported to its owner, in turn with the others.
func (e *Engine) Complete(op *Op) { e.finish(op, nil) }

// Report tells owners of their completed operations. An owner may start more.
func (e *Engine) Report() {
	if e.firstDone != nil && !e.reporting {
		e.report()
	}
}

func (e *Engine) report() {
	e.reporting = true
	defer func() { e.reporting = false }()
	for op := e.firstDone; op != nil; op = e.firstDone {
		e.firstDone, op.next = op.next, nil
		op.Owner.Completed(op)
	}
}
