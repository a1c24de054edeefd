package agree

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe/faults"
)

// Outcome is how an agreement has ended for one member. It changes only once.
type Outcome uint8

// The outcomes. Other members may have decided although this one has no quorum.
const (
	Pending Outcome = iota
	Decided
	NoQuorum
)

// standing is what a member knows of another. It only ever rises.
type standing uint8

const (
	reachable standing = iota
	suspected
	dead   // or finished
	absent // dead or finished, and never started this agreement
)

// onTree stands for the turn before any leader has had one.
const onTree = -1

// Machine is one member's part in one agreement. It is not safe for concurrent use.
//
// Each event returns messages, which the caller delivers reliably and in order
// until the receiver is lost. The caller reports every loss, those from before
// New too, and sees to it that a member it suspects comes to lose it in turn.
//
// A Machine that has decided must still be given events, since others may need
// its answer. If members start an agreement only after the last one's outcome,
// it may be dropped once a later one has decided here: whoever still asks is in
// that one's Gone. One with no quorum may be dropped at once. Either way,
// answer later messages with [Forgotten].
type Machine struct {
	rank, size int

	started bool
	early   []received // what came before Start
	own     Value
	held    *Proposal
	lost    map[int]standing
	changes int // to lost, so far

	number int // of the turn that it is here: below size a patient one, and from there on one of giving up
	tree   tree
	turn   turn
	haste  haste
	waits  waits

	outcome  Outcome
	decision Value
	askers   []int        // who may be waiting for the decision
	told     map[int]bool // who has it
	out      []Send
}

type received struct {
	from int
	msg  Message
}

// New returns the Machine of one rank among size.
func New(rank, size int) *Machine {
	return &Machine{rank: rank, size: size, number: onTree, lost: map[int]standing{}, told: map[int]bool{}}
}

// Outcome returns how the agreement stands, and the decision if there is one.
// A member that decides was counted, unless it is in the decision's Gone.
func (m *Machine) Outcome() (Outcome, Value) { return m.outcome, m.decision }

// Start contributes v, whose Gone holds members' ranks in any order. Being
// listed there doesn't make a rank lost. Before Start, a Machine takes part only in giving up.
func (m *Machine) Start(v Value) []Send {
	if m.started || m.outcome != Pending {
		return nil
	}
	m.started = true
	m.own = v.merge(v)
	if len(m.lost) == 0 && m.number == onTree {
		m.joinTree()
	}
	m.advance()
	for _, r := range m.early {
		m.handle(r.from, r.msg)
	}
	m.early = nil
	return m.flush()
}

// Receive takes a message from another member. A malformed one is ErrMismatch
// and changes nothing; the caller should then treat its sender as lost.
func (m *Machine) Receive(from int, msg Message) ([]Send, error) {
	if !m.isPeer(from) {
		return nil, fmt.Errorf("%w: agreement message from rank %d to rank %d of %d", faults.ErrMismatch, from, m.rank, m.size)
	}
	if err := msg.check(m.size); err != nil {
		return nil, err
	}
	if m.started || m.GivingUp() || m.outcome != Pending || msg.Turn > 0 || !msg.expectsAnswer() {
		m.handle(from, msg)
	} else {
		m.early = append(m.early, received{from, msg})
	}
	return m.flush(), nil
}

// Lost reports a member that is confirmed dead or finished, or else only
// suspected. It may be repeated, and a suspicion may be confirmed later.
func (m *Machine) Lost(rank int, confirmed bool) []Send {
	if confirmed {
		m.lose(rank, dead)
	} else {
		m.lose(rank, suspected)
	}
	m.advance()
	return m.flush()
}

// Absent is a confirmed Lost, for a member known never to have started this
// agreement. Such a member voted on no side, so the quorum is smaller without it.
func (m *Machine) Absent(rank int) []Send {
	m.lose(rank, absent)
	m.advance()
	return m.flush()
}

func (m *Machine) isPeer(rank int) bool { return rank >= 0 && rank < m.size && rank != m.rank }

func (m *Machine) reaches(rank int) bool { return m.lost[rank] == reachable }

func (m *Machine) lose(rank int, how standing) {
	if m.isPeer(rank) && how > m.lost[rank] {
		m.haste.leaderLost = m.haste.leaderLost || m.GivingUp() && rank == m.leader() && m.reaches(rank)
		m.lost[rank] = how
		m.changes++
		delete(m.turn.awaited, rank)
		delete(m.turn.excused, rank)
	}
}

func (m *Machine) handle(from int, msg Message) {
	switch {
	case !m.reaches(from):
	case m.outcome == NoQuorum:
		if reply, due := Forgotten(msg); due {
			m.send(from, reply)
		}
	case m.outcome == Decided:
		if msg.expectsAnswer() {
			m.tell(from)
		}
	case msg.Kind == kindDecide:
		m.told[from] = true
		m.decide(msg.Value)
	case msg.Kind == kindForgotten:
		m.lose(from, suspected)
	case msg.Kind == kindInquiry || msg.Kind == kindAwaits:
		m.handleInquiry(from, msg)
	case msg.Turn > 0 || m.GivingUp():
		m.handleHastily(from, msg)
	case msg.Kind == kindGather || msg.Kind == kindOffer || msg.Kind == kindHolding:
		// A member that has reported to a leader must not change what it holds behind its back.
		if m.number == onTree {
			m.handleTree(from, msg)
		}
	default:
		m.handleTurn(from, msg)
	}
	m.advance()
}

// decide passes the decision to all who may be waiting on this member.
// Anyone else who needs it will ask.
func (m *Machine) decide(v Value) {
	m.outcome, m.decision = Decided, v
	for _, rank := range m.dependants() {
		m.tell(rank)
	}
	m.askers, m.early, m.turn, m.waits = nil, nil, turn{}, waits{}
}

// dependants lists those who may be waiting on this member, some of them twice.
func (m *Machine) dependants() []int {
	ranks := slices.AppendSeq(slices.Clone(m.askers), m.children)
	for _, r := range m.early {
		ranks = append(ranks, r.from)
	}
	if m.rank != root {
		ranks = append(ranks, m.parent())
	}
	return ranks
}

func (m *Machine) tell(rank int) {
	if !m.told[rank] {
		m.told[rank] = true
		m.send(rank, Message{Kind: kindDecide, Value: m.decision})
	}
}

func (m *Machine) send(to int, msg Message) {
	if m.reaches(to) {
		m.out = append(m.out, Send{to, msg})
	}
}

func (m *Machine) flush() []Send {
	m.answerInquiries()
	out := m.out
	m.out = nil
	return out
}
