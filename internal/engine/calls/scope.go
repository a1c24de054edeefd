package calls

import (
	"iter"

	"github.com/troupe/troupe/internal/network/membership"
)

// Scope is a communicator as its calls see it. The communicator sets the exported fields.
type Scope struct {
	table   *Table
	pending int
	// Unusable says why new calls are refused, if they are.
	Unusable error

	// These don't change once the program has the communicator, so reading them needs no mailbox.
	Rank    int                  // in the local group
	Members []*membership.Member // both groups of an intercommunicator
	Peers   []*membership.Member // the group that it sends to

	Name     string
	Handler  func(error) // the program's error handler, or nil
	Revoked  bool
	Closing  bool // Close or the rank's end has begun
	Closed   bool // it takes no more part in collectives, which is later
	Reported bool // Close has reported the failures that nobody has seen

	// The backlog is the calls that a closing communicator waits for.
	backlogSends, backlogCollectives int
	oldest, newest                   *Call // see Table.index
}

// Init readies a scope of the table's.
func (s *Scope) Init(t *Table) { s.table = t }

// Pending returns how many of its calls have not finished.
func (s *Scope) Pending() int { return s.pending }

// All is [Table.All] for the scope's calls. It takes no longer for those of other scopes.
func (s *Scope) All() iter.Seq[*Call] {
	return func(yield func(*Call) bool) {
		s.table.index()
		for k := s.oldest; k != nil; {
			next := k.inScope.next
			if !yield(k) {
				return
			}
			k = next
		}
	}
}

// CancelAll cancels the scope's calls.
func (s *Scope) CancelAll(cause error) { s.cancelIf(cause, func(*Call) bool { return true }) }

func (s *Scope) cancelIf(cause error, chosen func(*Call) bool) {
	for k := range s.All() {
		if chosen(k) {
			k.Cancel(cause)
		}
	}
	s.table.box.Engine.Report()
}

// BeginClose refuses new calls with a cause, and makes a backlog of the nonblocking sends and
// collectives: the program may have dropped their requests. CancelAllButBacklog must follow.
func (s *Scope) BeginClose(cause error) {
	for k := range s.All() {
		if k.outgoing() && k.Ctx.Err() != nil {
			k.Cancel(k.Ctx.Err()) // it may not have noticed yet
		}
	}
	s.table.box.Engine.Report()
	s.Closing, s.Unusable = true, cause
	for k := range s.All() {
		// Closing interrupts a goroutine that waits for a collective, as it does one that is in a blocking call.
		if k.outgoing() && (k.Kind != Collective || k.waiters == 0) {
			k.inBacklog = true
			k.countBacklog(1)
		}
	}
}

// CancelAllButBacklog cancels the calls that a closing communicator doesn't wait for.
func (s *Scope) CancelAllButBacklog(cause error) {
	s.cancelIf(cause, func(k *Call) bool { return !k.inBacklog })
}

// AwaitsCollectives reports whether the backlog has a collective.
func (s *Scope) AwaitsCollectives() bool { return s.backlogCollectives > 0 }

// OnlySendsLeft reports whether every pending call is a send in the backlog.
func (s *Scope) OnlySendsLeft() bool { return s.pending == s.backlogSends }

// HasBacklog reports whether any closing communicator waits for a call.
func (t *Table) HasBacklog() bool { return t.backlog > 0 }

// CancelBacklog gives up on the calls that closing communicators wait for.
func (t *Table) CancelBacklog(cause error) {
	for k := range t.All() {
		if k.inBacklog {
			k.Cancel(cause)
		}
	}
	t.box.Engine.Report()
}

func (k *Call) countBacklog(change int) {
	s := k.Scope
	s.table.backlog += change
	if k.Kind == Collective {
		s.backlogCollectives += change
	} else {
		s.backlogSends += change
	}
}
