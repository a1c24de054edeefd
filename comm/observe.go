package comm

import (
	"context"
	"time"

	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/core"
)

// Call is a call that a rank has made, as an observer sees it.
type Call struct {
	Op          string // the function's name, such as "Send"
	Comm        string // the communicator's name
	Rank        int    // in that communicator
	WorldRank   int    // in the rank's own world
	Peer        int    // the other rank or the root, or -1
	Tag         int    // or -1
	Bytes       int    // of the message, or of one block of a collective
	Algorithm   string // of a collective
	Nonblocking bool   // End is when the work ended, not when the function returned
	Start, End  time.Time
	Err         error
	// Context is the one that the call was given, for its values, and may have ended. It is never nil.
	Context context.Context
	Key     string // a collective's coll.Key, with a number in decimal, or ""
}

// WithObserver has observe called once for each call that a rank makes to
// communicate, when it has ended, and never for Troupe's inner calls or for
// waits on requests. It runs on any goroutine, and on several at once, and has
// seen a call by the time that the call or its Wait returns. So keep it quick.
//
// It may call getters, such as Name and Info, but a call that communicates or
// waits returns ErrArgument. If it panics or calls runtime.Goexit, its rank fails.
func WithObserver(observe func(Call)) Option {
	return core.NewOption[Option](func(config *core.Config) {
		if observe != nil {
			config.Observers = append(config.Observers, func(call calls.Record) { observe(Call(call)) })
		}
	})
}

// Pending is a call that has not ended.
type Pending struct {
	Op     string
	Comm   string        // the communicator's name
	Tag    int           // or -1
	Awaits []int         // ranks of that communicator; AnySource for a wildcard
	Waited time.Duration // since it was first found waiting
}

// Pending lists what c's rank is waiting for, on all its communicators, oldest
// first. The same is logged once for a call that outlasts the slow_call variable.
// [Comm.JobStatus] describes all the ranks.
func (c *Comm) Pending() []Pending {
	var pending []Pending
	for _, call := range c.core().Pending() {
		pending = append(pending, Pending(call))
	}
	return pending
}

// Counts is what a rank has done on one communicator.
type Counts struct {
	Collectives uint64
	// Messages is empty unless the count_messages variable gives it rows. What
	// doesn't fit in them is added to one more, with AnySource and AnyTag.
	Messages []MessageCount
}

// MessageCount counts the point-to-point messages with one peer and tag.
type MessageCount struct {
	Peer, Tag                int
	Sent, Received           uint64
	SentBytes, ReceivedBytes uint64
}

// Counts returns what this rank has done on c.
func (c *Comm) Counts() Counts {
	collectives, rows := c.core().Counts()
	counts := Counts{Collectives: collectives}
	for _, row := range rows {
		counts.Messages = append(counts.Messages, MessageCount(row))
	}
	return counts
}
