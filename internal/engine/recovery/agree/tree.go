package agree

import "slices"

const (
	root   = 0
	fanOut = 4
)

// tree is a member's state while nothing is lost. The root decides only when
// every member holds the value, so any later leader is bound to propose it.
type tree struct {
	combined Value
	awaited  []int // children yet to answer in this wave
}

func (m *Machine) parent() int { return (m.rank - 1) / fanOut }

func (m *Machine) children(yield func(int) bool) {
	first := m.rank*fanOut + 1
	for child := first; child < min(first+fanOut, m.size); child++ {
		if !yield(child) {
			return
		}
	}
}

func (m *Machine) joinTree() {
	m.tree.combined = m.own
	m.tree.awaited = slices.Collect(m.children)
	m.climb()
}

func (m *Machine) handleTree(from int, msg Message) {
	if msg.Kind == kindOffer {
		m.offer(msg.Value)
		return
	}
	if msg.Kind == kindGather {
		m.tree.combined = m.tree.combined.merge(msg.Value)
	}
	m.tree.awaited = slices.DeleteFunc(m.tree.awaited, func(child int) bool { return child == from })
	m.climb()
}

func (m *Machine) offer(v Value) {
	m.held = &Proposal{onTree, v}
	for child := range m.children {
		m.tree.awaited = append(m.tree.awaited, child)
		m.send(child, Message{Kind: kindOffer, Value: v})
	}
	m.climb()
}

// climb carries a wave upward once every child has answered, and turns it round at the root.
func (m *Machine) climb() {
	switch {
	case len(m.tree.awaited) > 0:
	case m.rank == root && m.held == nil:
		m.offer(m.tree.combined)
	case m.rank == root:
		m.decide(m.held.Value)
	case m.held == nil:
		m.send(m.parent(), Message{Kind: kindGather, Value: m.tree.combined})
	default:
		m.send(m.parent(), Message{Kind: kindHolding})
	}
}
