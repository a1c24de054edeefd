package core

import (
	"context"
	"math"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/codec"
	"github.com/troupe/troupe/internal/engine/calls"
)

// Begin starts a user's call on c, which may be nil. Until End, the methods of Comm return bare causes.
func (c *Comm) Begin(note *calls.Note, op string, peer, tag int) {
	note.Op, note.Peer, note.Tag = op, peer, tag
	if c == nil || c.self.calls.MustBegin() {
		c.Scope().Begin(note)
	}
}

// End ends a user's blocking call, and returns its error as the user gets it.
func (c *Comm) End(note *calls.Note, cause error) error { return c.Scope().End(note, cause) }

// Do runs a user's call that has no peer or tag.
func Do[T any](ctx context.Context, c *Comm, op string, work func() (T, error)) (result T, err error) {
	var note calls.Note
	c.Begin(&note, op, faults.None, faults.None)
	note.SetContext(ctx)
	if note.Refusal() != nil {
		return result, c.End(&note, note.Refusal())
	}
	returned := false
	defer func() {
		if !returned {
			c.self.Rescue()
		}
	}()
	result, err = work()
	returned = true
	return result, c.End(&note, err)
}

// Encode encodes a value for a message on c, which may be nil.
func Encode[T any](c *Comm, v T) ([]byte, error) { return codec.MarshalWithin(v, ValueLimit(c)) }

// ValueLimit returns the variable max_value. It allows for a nil c, on which the call fails later.
func ValueLimit(c *Comm) int {
	if c == nil {
		return math.MaxInt32
	}
	return c.MaxValue()
}

// ValueSettings is a ValueLimit that also reports whether the variable fields is lenient.
func ValueSettings(c *Comm) (limit int, lenient bool) {
	if c == nil {
		return math.MaxInt32, false
	}
	c.self.Inspect(func() { limit, lenient = c.self.Settings.MaxValue, c.self.Settings.Fields == "lenient" })
	return limit, lenient
}

// NoteFailuresSeen says that the program knows which of c's members have failed so far. c may be nil.
func (c *Comm) NoteFailuresSeen() {
	if c != nil {
		c.scope.NoteFailuresSeen()
	}
}

// Pending is a call that has not ended. Package comm has its documented twin.
type Pending struct {
	Op     string
	Comm   string
	Tag    int
	Awaits []int
	Waited time.Duration
}

// Pending lists the calls of c's rank, on all its communicators, oldest first.
func (c *Comm) Pending() (pending []Pending) {
	c.self.Inspect(func() {
		for _, p := range c.self.calls.ListPending() {
			pending = append(pending, Pending{Op: p.Op, Comm: p.Scope.Name, Tag: p.Tag, Awaits: p.Ultimate, Waited: p.Waited})
		}
	})
	return pending
}
