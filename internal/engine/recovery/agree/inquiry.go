package agree

import (
	"maps"
	"slices"
)

// mostNamed bounds the ranks in an answer to an inquiry.
const mostNamed = 16

// waits is how a member finds out whom an agreement really waits for. A member
// waits on its neighbours in the tree or on its leader, who may be waiting in turn.
type waits struct {
	inquiring bool
	answers   map[int][]int // by each member that was asked; nil until it has answered
	inquirers []int
	// What it last told its parent, and the other inquirers. News goes up the tree at once, but
	// down only in a wave that an Inquire starts, or each late member would cost a message to every other.
	toldUp, toldDown []int
	waveDue          bool
}

// awaited lists the members from whom this one needs a message.
func (m *Machine) awaited() []int {
	switch {
	case m.outcome != Pending || !m.started && !m.GivingUp():
		return nil
	case m.number == onTree && len(m.tree.awaited) > 0:
		return m.tree.awaited
	case m.number == onTree:
		return []int{m.parent()}
	case m.leader() == m.rank:
		return slices.Sorted(maps.Keys(m.turn.awaited))
	}
	return []int{m.leader()}
}

// Awaits lists some of the members that hold the agreement up, since they have
// not started or don't answer. Until Inquire has had its answers, it lists those that this member waits on.
func (m *Machine) Awaits() []int {
	if !m.started && !m.GivingUp() {
		return []int{m.rank}
	}
	var ranks []int
	for _, rank := range m.awaited() {
		if answer := m.waits.answers[rank]; answer != nil {
			ranks = append(ranks, answer...)
		} else {
			ranks = append(ranks, rank)
		}
	}
	// Answers that crossed may name this member.
	ranks = slices.DeleteFunc(union(ranks, nil), func(rank int) bool { return rank == m.rank })
	return ranks[:min(len(ranks), mostNamed)]
}

// Inquire asks those that this member waits on whom they wait for, from now on.
func (m *Machine) Inquire() []Send {
	m.waits.inquiring, m.waits.waveDue = true, true
	return m.flush()
}

func (m *Machine) handleInquiry(from int, msg Message) {
	if msg.Kind == kindInquiry {
		m.waits.inquiring, m.waits.inquirers = true, append(m.waits.inquirers, from)
		m.waits.toldDown = nil // the others may have been told something else
		m.send(from, Message{Kind: kindAwaits, Value: Value{Gone: m.Awaits()}})
	} else if _, asked := m.waits.answers[from]; asked {
		m.waits.answers[from] = append([]int{}, msg.Value.Gone...)
		m.waits.waveDue = m.waits.waveDue || from == m.superior()
	}
}

// answerInquiries keeps the questions and the answers up to date after an event.
func (m *Machine) answerInquiries() {
	w := &m.waits
	if !w.inquiring || m.outcome != Pending {
		return
	}
	for _, rank := range m.awaited() {
		if _, asked := w.answers[rank]; !asked {
			if w.answers == nil {
				w.answers = map[int][]int{}
			}
			w.answers[rank] = nil
			m.send(rank, Message{Kind: kindInquiry})
		}
	}
	now := m.Awaits()
	up, down := !slices.Equal(now, w.toldUp), w.waveDue && !slices.Equal(now, w.toldDown)
	for _, rank := range w.inquirers {
		if isUp := rank == m.superior(); isUp && up || !isUp && down {
			m.send(rank, Message{Kind: kindAwaits, Value: Value{Gone: now}})
		}
	}
	w.toldUp, w.waveDue = now, false
	if down {
		w.toldDown = now
	}
}

// superior is the member that this one answers to: its parent or its leader, or itself at the top.
func (m *Machine) superior() int {
	if m.number == onTree {
		return m.parent()
	}
	return m.leader()
}
