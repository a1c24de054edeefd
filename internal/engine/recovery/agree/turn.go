package agree

import (
	"maps"
	"slices"
)

// turn is a member's state as the leader. Reports may come before its turn does.
type turn struct {
	reports  map[int]Message
	awaited  map[int]bool // who has yet to answer, and isn't lost
	excused  map[int]bool // who had yet to answer when a turn of giving up had its quorum
	proposed bool
	calledAt int // Machine.changes when this step's last roll call began, or 0
}

func (m *Machine) leader() int { return m.number % m.size }

// advance takes every step that needs no further event.
func (m *Machine) advance() {
	for m.outcome == Pending && (m.started || m.GivingUp()) {
		switch {
		case m.GivingUp():
			if !m.advanceHastily() {
				return
			}
		case m.number == onTree && len(m.lost) > 0, !m.reaches(m.number):
			m.nextLeader()
		case m.number == m.rank && len(m.turn.awaited) == 0:
			m.lead()
		default:
			return
		}
	}
}

// nextLeader moves on to the next patient turn.
func (m *Machine) nextLeader() {
	if m.number == m.size-1 {
		m.outcome = NoQuorum
		return
	}
	m.number++
	m.beginTurn()
}

func (m *Machine) beginTurn() {
	if m.leader() != m.rank {
		m.sendInTurn(m.leader(), Message{Kind: kindReport, Value: m.own, Held: m.held})
		return
	}
	// Those who have decided, or are still on the tree, won't report unasked.
	m.turn.awaited = map[int]bool{}
	for rank := range m.peers {
		if _, reported := m.turn.reports[rank]; !reported {
			m.request(rank, Message{Kind: kindAsk})
		}
	}
}

func (m *Machine) sendInTurn(to int, msg Message) {
	if m.GivingUp() {
		msg.Turn, msg.Calls = m.number, m.haste.calls
	}
	m.send(to, msg)
}

func (m *Machine) handleTurn(from int, msg Message) {
	if m.number == onTree {
		m.nextLeader()
	}
	switch {
	case msg.Kind == kindAsk:
		m.askers = append(m.askers, from)
	case msg.Kind == kindReport:
		m.askers = append(m.askers, from)
		if m.turn.reports == nil {
			m.turn.reports = map[int]Message{}
		}
		m.turn.reports[from] = msg
		delete(m.turn.awaited, from)
	case msg.Kind == kindYes:
		delete(m.turn.awaited, from)
	case from != m.leader():
	case msg.Kind == kindPropose:
		m.held = &Proposal{m.number, msg.Value}
		m.sendInTurn(from, Message{Kind: kindYes})
	case msg.Kind == kindRollCall:
		for _, rank := range msg.Value.Gone {
			m.lose(rank, dead)
		}
		m.sendInTurn(from, Message{Kind: kindYes})
	case msg.Kind == kindResign:
		m.nextLeader()
	}
}

// lead takes the leader's next step, now that every member has answered or is lost.
func (m *Machine) lead() {
	quorum, needsRollCall := m.quorum(len(m.turn.excused))
	switch {
	case !quorum && m.GivingUp():
		m.nextHastyTurn(func(int) bool { return false }) // the excused may make up for those lost since
	case !quorum:
		for rank := range m.peers {
			m.send(rank, Message{Kind: kindResign})
		}
		m.nextLeader()
	case needsRollCall && m.turn.calledAt != m.changes:
		m.turn.calledAt = m.changes
		confirmed := slices.DeleteFunc(m.lostRanks(), func(rank int) bool { return m.lost[rank] == suspected })
		m.requestAll(Message{Kind: kindRollCall, Value: Value{Gone: confirmed}})
	case !m.turn.proposed:
		m.turn.proposed, m.turn.calledAt = true, 0
		m.held = &Proposal{m.number, m.choose()}
		m.requestAll(Message{Kind: kindPropose, Value: m.held.Value})
	default:
		if m.GivingUp() { // those who have not started wait on nobody, yet should know before they do
			m.askers = slices.AppendSeq(m.askers, m.peers)
		}
		m.decide(m.held.Value)
	}
}

// quorum applies the rules in the package comment to the members not lost, less a number that are silent.
func (m *Machine) quorum(silent int) (quorum, needsRollCall bool) {
	count := [absent + 1]int{suspected: silent}
	for _, how := range m.lost {
		count[how]++
	}
	here, others := m.size-len(m.lost)-silent, count[suspected]+count[dead]
	if here > others {
		return true, false
	}
	return count[suspected] == 0 || here == others && count[dead] > 0, true
}

// choose returns the only value that may have been decided already, or else a new one.
func (m *Machine) choose() Value {
	latest := m.held
	combined, gone := m.own, map[int]bool{}
	for _, rank := range slices.Concat(m.own.Gone, m.lostRanks()) {
		gone[rank] = true
	}
	for from, report := range m.turn.reports {
		// A member that has lost most of those who are here can't go on with them. It goes, and they stay.
		if !m.reaches(from) || m.areMostOfThoseHere(report.Value.Gone) {
			report.Value.Gone = []int{from}
		}
		for _, rank := range report.Value.Gone {
			gone[rank] = true
		}
		combined.Gone, report.Value.Gone = nil, nil
		combined = combined.merge(report.Value)
		// What the lost held doesn't count: a roll call may have shut it out.
		if m.reaches(from) && report.Held != nil && (latest == nil || report.Held.Turn > latest.Turn) {
			latest = report.Held
		}
	}
	switch {
	case latest != nil:
		return latest.Value
	case m.GivingUp():
		return Value{GivenUp: true, Calls: m.haste.calls}
	}
	combined.Gone = slices.Sorted(maps.Keys(gone))
	return combined
}

// areMostOfThoseHere reports whether some ranks are more than half of the members that this one reaches.
func (m *Machine) areMostOfThoseHere(ranks []int) bool {
	reached := 0
	for _, rank := range ranks {
		if m.reaches(rank) {
			reached++
		}
	}
	return 2*reached > m.size-len(m.lost)
}

func (m *Machine) lostRanks() []int { return slices.Sorted(maps.Keys(m.lost)) }

// peers yields the other members that aren't lost.
func (m *Machine) peers(yield func(int) bool) {
	for rank := range m.size {
		if rank != m.rank && m.reaches(rank) && !yield(rank) {
			return
		}
	}
}

func (m *Machine) request(rank int, msg Message) {
	m.turn.awaited[rank] = true
	m.sendInTurn(rank, msg)
}

func (m *Machine) requestAll(msg Message) {
	for rank := range m.peers {
		if !m.turn.excused[rank] {
			m.request(rank, msg)
		}
	}
}
