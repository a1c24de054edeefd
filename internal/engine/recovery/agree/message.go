package agree

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe/faults"
)

// Calls is a set of the kinds of call that take part in an agreement.
type Calls uint8

// The kinds of call.
const (
	Agree Calls = 1 << iota
	Shrink
	Retry
)

// Value is a member's contribution, or the decision.
type Value struct {
	OK bool `msgpack:",omitempty"`
	// Gone lists failed and finished ranks. In a decision it is sorted, and
	// includes every rank whose contribution is missing. It is shared: don't change it.
	Gone    []int `msgpack:",omitempty"`
	Calls   Calls `msgpack:",omitempty"`
	Revoked bool  `msgpack:",omitempty"` // on some member, the communicator was
	// GivenUp is the decision to end the call without a result. Only Calls goes with it.
	GivenUp bool `msgpack:",omitempty"`
}

func (v Value) merge(other Value) Value {
	return Value{OK: v.OK && other.OK, Gone: union(v.Gone, other.Gone), Calls: v.Calls | other.Calls, Revoked: v.Revoked || other.Revoked}
}

// Shrinks reports whether a decision makes a communicator of the members that are not Gone.
func (v Value) Shrinks() bool {
	return !v.GivenUp && (v.Calls == Shrink || v.Calls == Retry && len(v.Gone) > 0)
}

// union returns a new sorted set.
func union(a, b []int) []int {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}

// Kind says what a message is for. Its values travel between ranks, so they never change.
type Kind uint8

const (
	kindGather    Kind = iota + 1 // up the tree: Value combines a subtree's contributions
	kindOffer                     // down the tree: hold Value
	kindHolding                   // up the tree: the whole subtree holds it
	kindDecide                    // to anyone: Value is the decision
	kindAsk                       // from a leader: report when my turn comes
	kindReport                    // to a leader: my contribution is Value, and I hold Held
	kindPropose                   // from a leader: hold Value
	kindRollCall                  // from a leader: Value.Gone are confirmed dead; are you still there?
	kindYes                       // to a leader: the answer to either
	kindResign                    // from a leader: I have no quorum
	kindForgotten                 // to anyone: I have dropped this agreement
	kindAhead                     // to one in an earlier turn of giving up: mine is Turn
	kindInquiry                   // to one that I wait for: whom do you wait for?
	kindAwaits                    // the answer, and again when it changes: Value.Gone
)

// Message passes between the Machines of one agreement. Its fields are
// exported only to be encoded.
type Message struct {
	Kind  Kind
	Value Value
	Held  *Proposal `msgpack:",omitempty"`
	// Turn is set in the turns of giving up, and Calls is then what those who asked for that had called.
	Turn  int   `msgpack:",omitempty"`
	Calls Calls `msgpack:",omitempty"`
}

// Proposal is a value that a member has accepted, and that may have been decided.
type Proposal struct {
	Turn  int // -1 for the tree
	Value Value
}

// Send asks the caller to deliver a message to another member.
type Send struct {
	To      int
	Message Message
}

// Forgotten returns the reply, if one is due, to a message for a Machine that
// was dropped. The sender then stops waiting for this member.
func Forgotten(received Message) (reply Message, due bool) {
	return Message{Kind: kindForgotten}, received.expectsAnswer()
}

func (msg Message) expectsAnswer() bool {
	return msg.Kind != kindDecide && msg.Kind != kindForgotten && msg.Kind < kindInquiry
}

func (msg Message) check(size int) error {
	if msg.Kind < kindGather || msg.Kind > kindAwaits {
		return fmt.Errorf("%w: agreement message of unknown kind %d", faults.ErrMismatch, msg.Kind)
	}
	if !isSet(msg.Value.Gone, size) || msg.Turn != 0 && msg.Turn < size ||
		msg.Held != nil && (msg.Held.Turn < onTree || !isSet(msg.Held.Value.Gone, size)) {
		return fmt.Errorf("%w: agreement message with ranks out of order, or outside 0 to %d", faults.ErrMismatch, size-1)
	}
	return nil
}

func isSet(ranks []int, size int) bool {
	previous := -1
	for _, rank := range ranks {
		if rank <= previous || rank >= size {
			return false
		}
		previous = rank
	}
	return true
}
