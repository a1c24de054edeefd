package core

import (
	"fmt"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/sched"
)

// Call is what an observer sees. Package comm has its documented twin.
type Call struct {
	Op          string
	Comm        string
	Rank        int
	WorldRank   int
	Peer        int
	Tag         int
	Bytes       int
	Algorithm   string
	Nonblocking bool
	Start, End  time.Time
	Err         error
}

// Note is what is known of a user's call, for its error and for observers.
// Between Begin and End, the methods of Comm return bare causes.
type Note struct {
	Op        string
	Peer, Tag int
	Bytes     int
	algorithm *sched.Algorithm
	start     *time.Time // only when observed
}

// Begin starts a user's call on c, which may be nil.
func (c *Comm) Begin(note *Note, op string, peer, tag int) {
	note.Op, note.Peer, note.Tag = op, peer, tag
	if c != nil && c.self.observed {
		note.noteStart(c)
	}
}

//go:noinline
func (n *Note) noteStart(c *Comm) { n.start = new(c.self.world.now()) }

// End ends a user's blocking call, and returns its error as the user gets it.
func (c *Comm) End(note *Note, cause error) error {
	if cause == nil && note.start == nil {
		return nil
	}
	return c.endSlowly(note, cause)
}

func (c *Comm) endSlowly(note *Note, cause error) error {
	if c == nil {
		return &faults.Error{Op: note.Op, Rank: faults.None, Peer: note.Peer, Tag: note.Tag, Err: cause}
	}
	c.self.Enter()
	name, handler := c.name, c.handler
	c.self.Leave()
	err := c.conclude(note, name, cause, false)
	if err != nil && handler != nil {
		handler(c, err)
	}
	return err
}

// conclude makes the call's error, and shows the call to the observers.
func (c *Comm) conclude(note *Note, name string, cause error, nonblocking bool) (err error) {
	if cause != nil {
		err = &faults.Error{Op: note.Op, Rank: c.Rank(), Peer: note.Peer, Tag: note.Tag, Err: fmt.Errorf("communicator %q: %w", name, cause)}
	}
	if note.start == nil {
		return err
	}
	call := Call{
		Op: note.Op, Comm: name, Rank: c.Rank(), WorldRank: c.self.member.ID.Rank, Peer: note.Peer, Tag: note.Tag,
		Bytes: note.Bytes, Nonblocking: nonblocking, Start: *note.start, End: c.self.world.now(), Err: err,
	}
	if note.algorithm != nil {
		call.Algorithm = note.algorithm.Name
	}
	for _, observe := range c.self.world.config.Observers {
		observe(call)
	}
	return err
}

// Do runs a user's call that has no peer or tag.
func Do[T any](c *Comm, op string, work func() (T, error)) (result T, err error) {
	var note Note
	if c.Begin(&note, op, faults.None, faults.None); c == nil {
		return result, c.End(&note, errNilComm)
	}
	result, err = work()
	return result, c.End(&note, err)
}
