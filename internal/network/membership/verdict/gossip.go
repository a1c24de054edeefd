package verdict

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/troupe/troupe/faults"
)

// Level is how badly one process is out of touch with another.
type Level uint8

// The levels, mildest first.
const (
	InTouch Level = iota
	Late          // for half a peer_timeout, or on a hint
	Overdue       // for a whole peer_timeout
	Cut           // for good, since one of the two refuses the other
)

// Suspicion is one half of a broken pair. The report that holds it names the other.
type Suspicion struct {
	Process int
	Level   Level
}

// Report is all that one process suspects now. It replaces any with a lower serial.
type Report struct {
	From     int
	Serial   uint64
	Suspects []Suspicion `msgpack:",omitempty"`
	// Trouble says why the fault may be the reporter's own.
	Trouble string `msgpack:",omitempty"`
	// Slow says that the reporter has lately seen a round trip take longer than a tick.
	Slow bool `msgpack:",omitempty"`
}

// View is an agreed membership. It never changes.
type View struct {
	Epoch uint64
	// Ranks has each process's living ranks, and 0 for one that is out.
	Ranks []int
	// Expelled lists the expulsions of all epochs, so a process may skip some.
	Expelled []Expulsion `msgpack:",omitempty"`
	// Dissolved says that a pair is broken, and that neither could go and leave a quorum.
	Dissolved bool `msgpack:",omitempty"`
}

// Expulsion says why a process is out. Its lists hold at most maxWitnesses each.
type Expulsion struct {
	Process    int
	Absent     bool   `msgpack:",omitempty"` // no path led to it from the quorum
	ReportedBy []int  `msgpack:",omitempty"`
	Reported   []int  `msgpack:",omitempty"` // whom it could not reach
	Trouble    string `msgpack:",omitempty"`
}

// BallotID orders ballots. Of those with one number, the lowest proposer's wins.
type BallotID struct{ Number, Proposer int }

func (id BallotID) compare(other BallotID) int {
	return cmp.Or(cmp.Compare(id.Number, other.Number), cmp.Compare(other.Proposer, id.Proposer))
}

// Proposal is a view that a member has accepted, and that may have been decided.
type Proposal struct {
	Ballot BallotID
	View   View
}

// Ballot is what is known of one attempt to choose the next view. Its sets only grow.
type Ballot struct {
	ID       BallotID
	Dead     set       `msgpack:",omitempty"`
	Promised set       `msgpack:",omitempty"`
	Held     *Proposal `msgpack:",omitempty"` // the latest that any of Promised had accepted
	Offer    *View     `msgpack:",omitempty"`
	Accepted set       `msgpack:",omitempty"`
}

// Gossip is what a Machine has learned since some version.
type Gossip struct {
	Epoch   uint64
	View    *View    `msgpack:",omitempty"`
	Reports []Report `msgpack:",omitempty"`
	Ballot  *Ballot  `msgpack:",omitempty"`
}

// Version rises whenever there is new gossip. It is never 0.
func (m *Machine) Version() uint64 { return m.version }

// Gossip returns what has changed since a version, or everything for 0. The
// receiver must have had the gossip up to that version. Later events don't change the result.
func (m *Machine) Gossip(since uint64) Gossip {
	g := Gossip{Epoch: m.view.Epoch}
	if m.viewVersion > since {
		g.View = new(m.view)
	}
	for _, from := range slices.Sorted(maps.Keys(m.reports)) {
		if known := m.reports[from]; known.version > since {
			g.Reports = append(g.Reports, known.Report)
		}
	}
	if m.ballot != nil && m.ballotVersion > since {
		g.Ballot = new(*m.ballot)
	}
	return g
}

func (g *Gossip) check(size int) error {
	valid := g.View == nil || g.View.fits(size)
	for _, report := range g.Reports {
		valid = valid && within(size, report.From)
		for _, suspicion := range report.Suspects {
			valid = valid && within(size, suspicion.Process)
		}
	}
	if b := g.Ballot; b != nil {
		next := func(v *View) bool { return v.fits(size) && v.Epoch == g.Epoch+1 }
		valid = valid && within(size, b.ID.Proposer) && (b.Held == nil || next(&b.Held.View)) && (b.Offer == nil || next(b.Offer))
	}
	if !valid {
		return fmt.Errorf("%w: gossip that doesn't fit a group of %d processes", faults.ErrMismatch, size)
	}
	return nil
}

func (v *View) fits(size int) bool {
	return len(v.Ranks) == size && slices.Min(v.Ranks) >= 0 && !slices.ContainsFunc(v.Expelled, func(e Expulsion) bool {
		return !within(size, e.Process) || !within(size, e.ReportedBy...) || !within(size, e.Reported...)
	})
}

func within(size int, processes ...int) bool {
	return !slices.ContainsFunc(processes, func(p int) bool { return p < 0 || p >= size })
}
