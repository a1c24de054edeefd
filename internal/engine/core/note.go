package core

import (
	"cmp"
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
	refused   bool       // a callback made the call, so it must not take the mailbox
}

// Begin starts a user's call on c, which may be nil.
func (c *Comm) Begin(note *Note, op string, peer, tag int) {
	note.Op, note.Peer, note.Tag = op, peer, tag
	if c != nil && (c.self.observed || c.self.Lent()) {
		note.beginSlowly(c.self)
	}
}

//go:noinline
func (n *Note) beginSlowly(r *Rank) {
	n.refused = r.inCallback()
	if r.observed && !n.refused {
		n.start = new(r.world.now())
	}
}

// refuses reports whether a call that has begun must end at once, without the mailbox. c may be nil.
func (c *Comm) refuses(note *Note) bool { return c == nil || note.refused }

// refusal says why refuses is true.
func (n *Note) refusal() error {
	if n.refused {
		return errInCallback
	}
	return errNilComm
}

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
	if note.refused { // neither an observer nor the handler sees it, since either may have made it
		return &faults.Error{Op: note.Op, Rank: c.Rank(), Peer: note.Peer, Tag: note.Tag, Err: errInCallback}
	}
	var name string
	var handler func(*Comm, error)
	c.self.Inspect(func() { name, handler = c.name, c.handler })
	err := c.conclude(note, name, cause, false)
	if cause != nil {
		c.runHandler(handler, err)
	}
	return err
}

// conclude makes the call's error, and shows the call to the observers. The
// mailbox is held for a nonblocking call, which they see later, and not for any other.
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
	if nonblocking {
		c.self.observeLater(&call)
		return err
	}
	c.self.showQueued()
	if failure := c.self.show(&call); failure != nil {
		c.self.failNow()
		return cmp.Or(err, error(&faults.Error{Op: note.Op, Rank: c.Rank(), Peer: note.Peer, Tag: note.Tag, Err: failure}))
	}
	return err
}

// Do runs a user's call that has no peer or tag.
func Do[T any](c *Comm, op string, work func() (T, error)) (result T, err error) {
	var note Note
	c.Begin(&note, op, faults.None, faults.None)
	if c.refuses(&note) {
		return result, c.End(&note, note.refusal())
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
