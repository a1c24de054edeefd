package agree

import (
	"maps"
	"slices"
)

// turn is a member's state as the leader. Reports may come before its turn does.
type turn struct {
	reports  map[int]Message
	awaited  map[int]bool // who has yet to answer, and isn't lost
	proposed bool
	calledAt int // Machine.changes when this step's last roll call began, or 0
}

// advance takes every step that needs no further event.
func (m *Machine) advance() {
	for m.started && m.outcome == Pending {
		switch {
		case m.leader == onTree && len(m.lost) > 0, !m.reaches(m.leader):
			m.nextLeader()
		case m.leader == m.rank && len(m.turn.awaited) == 0:
			m.lead()
		default:
			return
		}
	}
}

func (m *Machine) nextLeader() {
	m.leader++
	switch m.leader {
	case m.size:
		m.outcome = NoQuorum
	case m.rank:
		// Those who have decided, or are still on the tree, won't report unasked.
		m.turn.awaited = map[int]bool{}
		for rank := range m.peers {
			if _, reported := m.turn.reports[rank]; !reported {
				m.request(rank, Message{Kind: kindAsk})
			}
		}
	default:
		m.send(m.leader, Message{Kind: kindReport, Value: m.own, Held: m.held})
	}
}

func (m *Machine) handleTurn(from int, msg Message) {
	if m.leader == onTree {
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
	case from != m.leader:
	case msg.Kind == kindPropose:
		m.held = &Proposal{from, msg.Value}
		m.send(from, Message{Kind: kindYes})
	case msg.Kind == kindRollCall:
		for _, rank := range msg.Value.Gone {
			m.lose(rank, dead)
		}
		m.send(from, Message{Kind: kindYes})
	case msg.Kind == kindResign:
		m.nextLeader()
	}
}

// lead takes the leader's next step, now that every member has answered or is lost.
func (m *Machine) lead() {
	quorum, needsRollCall := m.quorum()
	switch {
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
		m.held = &Proposal{m.rank, m.choose()}
		m.requestAll(Message{Kind: kindPropose, Value: m.held.Value})
	default:
		m.decide(m.held.Value)
	}
}

// quorum applies the rules in the package comment to the members not lost.
func (m *Machine) quorum() (quorum, needsRollCall bool) {
	var count [absent + 1]int
	for _, how := range m.lost {
		count[how]++
	}
	here, others := m.size-len(m.lost), count[suspected]+count[dead]
	if here > others {
		return true, false
	}
	return count[suspected] == 0 || here == others && count[dead] > 0, true
}

// choose returns the only value that may have been decided already, or else a new one.
func (m *Machine) choose() Value {
	latest := m.held
	ok, gone := m.own.OK, map[int]bool{}
	for _, rank := range slices.Concat(m.own.Gone, m.lostRanks()) {
		gone[rank] = true
	}
	for from, report := range m.turn.reports {
		ok = ok && report.Value.OK
		for _, rank := range report.Value.Gone {
			gone[rank] = true
		}
		// What the lost held doesn't count: a roll call may have shut it out.
		if m.reaches(from) && report.Held != nil && (latest == nil || report.Held.Leader > latest.Leader) {
			latest = report.Held
		}
	}
	if latest != nil {
		return latest.Value
	}
	return Value{ok, slices.Sorted(maps.Keys(gone))}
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
	m.send(rank, msg)
}

func (m *Machine) requestAll(msg Message) {
	for rank := range m.peers {
		m.request(rank, msg)
	}
}
