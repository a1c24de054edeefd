// Package status explains what a job is doing. Each process describes its ranks in a
// [Snapshot]; [NewReport] joins those, finds who waits for whom, and writes it out.
// It knows nothing of the engine, nor of how snapshots travel. All its ranks are world ranks.
package status

import (
	"time"

	"github.com/troupe/troupe/internal/callsite"
)

// mostListed bounds the kinds of calls, and of unmatched messages, that a rank lists.
const mostListed = 16

// Snapshot is one process's account of one world.
type Snapshot struct {
	Size  int
	Ranks []Rank  // its own that have not ended
	Ended []Ended // in any process, as far as it has heard
}

// Ended is ranks that have ended in one way.
type Ended struct {
	State State
	Why   string
	Ranks []int
}

// State is the main thing to know about a rank.
type State string

// The states.
const (
	Running  State = "running" // no goroutine waits in a call
	Waiting  State = "waiting"
	Silent   State = "silent" // it has not answered
	Finished State = "finished"
	Failed   State = "failed"
)

// Rank is what one rank is doing. One that has not answered has only the first four fields.
type Rank struct {
	Rank  int    `json:"rank"`
	State State  `json:"state"`
	Why   string `json:"why,omitempty"` // it is silent, or has failed
	PID   int    `json:"pid,omitempty"`

	Age    time.Duration `json:"age_ns,omitempty"`
	Waited time.Duration `json:"waited_ns,omitempty"` // by all its goroutines together
	// Goroutine is the one that runs its body or has called Join, unless that waits in one of the calls.
	Goroutine Goroutine `json:"goroutine,omitzero"`

	Comms         []Comm    `json:"communicators,omitempty"`
	Calls         []Call    `json:"calls,omitempty"` // those in which the program waits come first
	MoreCalls     int       `json:"more_calls,omitempty"`
	Unmatched     []Message `json:"unmatched,omitempty"`
	MoreUnmatched int       `json:"more_unmatched,omitempty"`
}

// Goroutine is where a rank's own code is.
type Goroutine struct {
	State string        `json:"state"`        // the runtime's word
	In    string        `json:"in,omitempty"` // a function of Troupe's
	At    callsite.Site `json:"at,omitzero"`
}

// CommID names a communicator.
type CommID struct {
	ID   uint64 `json:"id,string"` // the same on all its members
	Name string `json:"name"`      // on this rank
}

// Comm is an open communicator.
type Comm struct {
	CommID      CommID `json:"communicator"`
	Collectives uint64 `json:"collectives"` // that the program has begun, as Comm.Counts has them
	// Sequence counts the calls that all members make in one order: no keyed ones, but Dup and its kin.
	Sequence int64 `json:"sequence"`
}

// Kind is what sort of work a call does.
type Kind string

// The kinds.
const (
	Send       Kind = "send"
	Receive    Kind = "receive"
	Collective Kind = "collective"
	Other      Kind = "other"
)

// AnyTag is the tag of a wildcard, and of a call that has none.
const AnyTag = -1

// Call is calls that have not ended, and differ only in their peers and ages.
type Call struct {
	Op    string        `json:"op"`
	Kind  Kind          `json:"kind"`
	Count int           `json:"count"`
	Comm  CommID        `json:"communicator,omitzero"`
	Tag   int           `json:"tag"`
	Age   time.Duration `json:"age_ns"` // of the oldest

	Awaits    []int `json:"awaits,omitempty"` // ascending
	AnySource bool  `json:"any_source,omitempty"`
	Guests    bool  `json:"awaits_other_job,omitempty"`
	Matched   bool  `json:"matched,omitempty"` // a receive whose message is on its way

	Sequence int64 `json:"sequence,omitempty"` // see Comm; 0 for a keyed collective
	NeedsAll bool  `json:"needs_all,omitempty"`

	Blocks bool          `json:"blocks"`             // the program waits for it
	OneOf  bool          `json:"one_of,omitempty"`   // or for something else, whichever is first
	In     string        `json:"waits_in,omitempty"` // the function in which it waits for a request
	At     callsite.Site `json:"at,omitzero"`
}

// Message is messages that have come, and that no receive has matched. They differ only in their sources and lengths.
type Message struct {
	Comm   CommID `json:"communicator"`
	Tag    int    `json:"tag"`
	From   []int  `json:"from"` // ascending
	Guests bool   `json:"from_other_job,omitempty"`
	Count  int    `json:"count"`
	Bytes  int64  `json:"bytes"`
}

func (r *Rank) answered() bool { return r.State == Running || r.State == Waiting }

// waitedShare is the percentage of its life that the rank has spent waiting.
func (r *Rank) waitedShare() int {
	return int(100 * min(r.Waited.Seconds()/max(r.Age, 1).Seconds(), 1))
}

// busy reports whether the goroutine will go on without another's help.
func (g Goroutine) busy() bool { return g.In == "" && busyStates[g.State] != "" }

var busyStates = map[string]string{
	"running": "running", "runnable": "running", "preempted": "running", "GC assist marking": "running", "GC assist wait": "running",
	"sleep": "sleeping", "syscall": "in a system call", "IO wait": "waiting for I/O",
}
