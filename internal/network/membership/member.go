package membership

import (
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/sys"
)

// MaxTextBytes bounds the cause in an End and the text of a Notice.
const MaxTextBytes = 1024

// MemberID names a rank for its whole life: its job, and its rank in that job's world.
type MemberID struct {
	Job  string
	Rank int
}

func (id MemberID) String() string { return id.Job + ":" + strconv.Itoa(id.Rank) }

// Fate is what has become of a member. Any but Alive is final.
type Fate uint8

// Finished and Dead are confirmed. A member that is Lost may still be running:
// its process was expelled, or is out of reach of one that has no quorum.
const (
	Alive Fate = iota
	Finished
	Dead
	Lost
)

// Failed reports whether the member ended in any way but finishing.
func (f Fate) Failed() bool { return f >= Dead }

// End is how a member ended.
type End struct {
	Fate  Fate
	Cause string
}

// Member is a rank, in this process or another.
type Member struct {
	ID      MemberID
	Process *Process

	end atomic.Pointer[End] // set once, under Monitor.mu
}

// Fate returns what this process knows of the member.
func (m *Member) Fate() Fate {
	if end := m.end.Load(); end != nil {
		return end.Fate
	}
	return Alive
}

// End returns how the member has ended, which is zero while it is alive.
func (m *Member) End() End {
	if end := m.end.Load(); end != nil {
		return *end
	}
	return End{}
}

// Err is the error for a call that needs the member, or nil while it is alive.
func (m *Member) Err() error {
	switch end := m.end.Load(); {
	case end == nil:
		return nil
	case end.Fate == Finished:
		return fmt.Errorf("%w: world rank %d has finished", faults.ErrClosed, m.ID.Rank)
	default:
		return fmt.Errorf("%w: world rank %d: %s", faults.ErrProcFailed, m.ID.Rank, end.Cause)
	}
}

// Forgotten reports whether the monitor has dropped its record of the member.
func (m *Member) Forgotten() bool { return m.Process.forgotten.Load() }

// Card is what a process tells the others about itself.
type Card struct {
	Job      string
	Index    int // among the job's processes
	First    int // the world rank of its first member; see NumberRanks
	Ranks    int
	Host     string
	CPUs     []int       // that it may run on
	Quotas   []sys.Quota // on its CPU time
	Threads  int         // how many of its ranks can run at once
	Address  string      // at which others reach its built-in TCP listener
	Bound    string      // the IP address that it listens on, if its host lacks that of Address
	Socket   string      // where it trades shared memory; empty if it has none
	Netmod   string      // the name of the one that it was told to use, if any
	WatchAll int         // its variable watch_all, which tells the others whom it will watch
	// PeerTimeout is its variable of that name. A watcher whose own is shorter asks it for more heartbeats.
	PeerTimeout time.Duration
}

// NumberRanks sets First in the cards of one job, which are in order.
func NumberRanks(cards []Card) {
	first := 0
	for i := range cards {
		cards[i].First = first
		first += cards[i].Ranks
	}
}

// ProcessID names a process.
type ProcessID struct {
	Job   string
	Index int
}

// Process is an operating-system process with ranks in it.
type Process struct {
	Card
	Members []*Member

	key       []byte // what its listeners ask for
	forgotten atomic.Bool

	// Under Monitor.mu.
	living      int    // members that are Alive
	unconfirmed int    // members that are Alive or Lost
	refusal     string // why this process has given it up, if it has
	guest
	contact
}

// ID returns the process's name.
func (p *Process) ID() ProcessID { return ProcessID{p.Job, p.Index} }

// Key returns the key that the process's listeners ask for.
func (p *Process) Key() []byte { return p.key }

// precedes orders any two processes the same way everywhere.
func (p *Process) precedes(other *Process) bool {
	return p.Job < other.Job || p.Job == other.Job && p.Index < other.Index
}
