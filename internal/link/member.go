package link

import (
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/troupe/troupe/faults"
)

// MemberID names a rank for its whole life: its job, and its rank in that job's world.
type MemberID struct {
	Job  string
	Rank int
}

func (id MemberID) String() string { return id.Job + ":" + strconv.Itoa(id.Rank) }

// Fate is what has become of a member. Any but Alive is final.
type Fate uint8

// A member is Dead on the word of the kernel, a supervisor or the launcher, and Suspected by silence.
const (
	Alive Fate = iota
	Finished
	Dead
	Suspected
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

	endpoint *Endpoint // if it is in this process
	end      atomic.Pointer[End]
	peers    []*Peer // those to tell of its end; under Node.mu
	// detours counts its answers to ranks of this process that went by socket or ring. After a swap, one may
	// concern a loan, and only this counter orders the two ranks' uses of that in Go's memory model.
	detours atomic.Uint64
}

// Fate returns what this process knows of the member.
func (m *Member) Fate() Fate {
	if end := m.end.Load(); end != nil {
		return end.Fate
	}
	return Alive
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

// Card is what a process tells the others about itself.
type Card struct {
	Job     string
	Index   int // among the job's processes
	First   int // the world rank of its first member; see NumberRanks
	Ranks   int
	Host    string
	CPUs    []int  // that it may run on
	Threads int    // how many of its ranks can run at once
	Address string // of its built-in TCP listener
	Socket  string // where it trades shared memory; empty if it has none
	Netmod  string // the name of the one that it was told to use, if any
}

// NumberRanks sets First in the cards of one job, which are in order.
func NumberRanks(cards []Card) {
	first := 0
	for i := range cards {
		cards[i].First = first
		first += cards[i].Ranks
	}
}

type processID struct {
	Job   string
	Index int
}

// Process is an operating-system process with ranks in it.
type Process struct {
	Card
	Members []*Member

	key []byte // what its listeners ask for

	// Under Node.mu.
	living   int
	expelled bool
	control  *control
	callers  map[*caller]struct{}
	standing
}

func (p *Process) id() processID { return processID{p.Job, p.Index} }

// Key returns the key that the process's listeners ask for.
func (p *Process) Key() []byte { return p.key }

// Interest is how much an endpoint wants to hear of members that it has no link with.
type Interest uint8

// Each includes the one before.
const (
	InFailures Interest = iota + 1
	InAllEnds
)

// Follow makes the endpoint's handler hear of the ends of these members, past
// and future, without opening a link to each.
func (e *Endpoint) Follow(members []*Member, interest Interest) {
	n := e.node
	n.mu.Lock()
	n.followers[e] = max(n.followers[e], interest)
	for _, member := range members {
		n.watchLocked(member.Process)
	}
	n.mu.Unlock()
	for _, member := range members {
		if fate := member.Fate(); fate.Failed() || fate == Finished && interest == InAllEnds {
			e.Peer(member)
		}
	}
}

// endLocked records a member's end, once, and tells the endpoints that care.
func (n *Node) endLocked(member *Member, end End) {
	if !member.end.CompareAndSwap(nil, &end) {
		return
	}
	for _, peer := range member.peers {
		peer.endpoint.postFrom(member, Obituary, 0, peer.ended)
	}
	member.peers = nil
	delete(n.followers, member.endpoint)
	for follower, interest := range n.followers {
		if end.Fate.Failed() || interest == InAllEnds {
			follower.postFrom(member, Obituary, 0, func() { follower.Peer(member) })
		}
	}
	process := member.Process
	if process.living--; process.living == 0 && process.control != nil {
		process.control.stop()
	}
}

// Lose ends every living member of another process, and refuses that process
// from then on. It raises the named event for each.
func (n *Node) Lose(process *Process, end End, event string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if process == n.self || process.living == 0 {
		return
	}
	process.expelled = true
	for caller := range process.callers {
		n.tasks.Go(caller.expel)
	}
	for _, member := range process.Members {
		n.failLocked(member, end, event)
	}
}

// failLocked records the failure of another process's member, and raises an event if it is news.
func (n *Node) failLocked(member *Member, end End, event string) {
	// A process whose ranks are all done has no use for the news, and a peer may go without its last reply.
	if member.Fate() == Alive && n.self.living > 0 {
		n.Raise(event, member, end.Cause)
	}
	n.endLocked(member, end)
}

// Raise publishes and logs an event, about a member if one is given.
func (n *Node) Raise(event string, about *Member, cause string) {
	payload, attributes := "", []any{"cause", cause}
	if event == faults.Resources || event == faults.Other {
		payload = strings.ToValidUTF8(cause[:min(len(cause), faults.MaxPayload)], "")
	}
	if about != nil {
		payload, attributes = faults.RankPayload(about.ID.Job, about.ID.Rank), append(attributes, "member", about.ID.String())
	}
	n.config.Logger.Warn(event, attributes...)
	_ = n.config.Bus.Publish(faults.Event{Name: event, Payload: payload}) // fails only once the bus is closed
}
