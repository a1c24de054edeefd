package agree

// A turn of giving up times out after firstPatience ticks without a word. Each
// further turn gets twice as long, so that a slow leader comes to have enough.
const firstPatience, mostPatience = 2, 128

// haste is a member's state once somebody has asked to give up.
type haste struct {
	calls      Calls
	leaderLost bool
	quiet      int // ticks since the turn last stirred
	patience   int
}

// GivingUp reports whether this member has joined a turn of giving up. The caller then calls Tick until there is an outcome.
func (m *Machine) GivingUp() bool { return m.number >= m.size }

// GiveUp asks to end the agreement without a result, on behalf of a call.
// The decision may still be one that was already on its way.
func (m *Machine) GiveUp(call Calls) []Send {
	m.haste.calls |= call
	if m.outcome == Pending && !m.GivingUp() {
		m.nextHastyTurn(func(int) bool { return false })
		m.advance()
	}
	return m.flush()
}

// Tick says that about a round trip has passed. together reports whether two
// ranks would be frozen together, so that neither is tried after the other.
func (m *Machine) Tick(together func(a, b int) bool) []Send {
	if m.outcome != Pending || !m.GivingUp() {
		return nil
	}
	m.haste.quiet++
	if m.haste.quiet > m.haste.patience {
		stalled := m.leader()
		m.nextHastyTurn(func(rank int) bool { return together(rank, stalled) })
		m.advance()
	}
	return m.flush()
}

// nextHastyTurn joins the next turn whose leader is this member, or is in reach and not to be skipped.
func (m *Machine) nextHastyTurn(skip func(rank int) bool) {
	number := max(m.number+1, m.size)
	for leader := number % m.size; leader != m.rank && (!m.reaches(leader) || skip(leader)); leader = number % m.size {
		number++
	}
	m.joinHastyTurn(number)
}

// joinHastyTurn is the promise to accept nothing from an earlier turn, or from the tree.
func (m *Machine) joinHastyTurn(number int) {
	for _, r := range m.early {
		m.askers = append(m.askers, r.from)
	}
	m.number, m.turn, m.early = number, turn{}, nil
	m.haste = haste{calls: m.haste.calls, patience: min(max(2*m.haste.patience, firstPatience), mostPatience)}
	m.beginTurn()
}

func (m *Machine) handleHastily(from int, msg Message) {
	m.haste.calls |= msg.Calls
	m.askers = append(m.askers, from)
	if msg.Turn > m.number {
		m.joinHastyTurn(msg.Turn)
	}
	switch {
	case msg.Turn == 0: // the sender waits for the decision
	case msg.Turn < m.number:
		m.sendInTurn(from, Message{Kind: kindAhead})
	case msg.Kind != kindAhead && msg.Kind != kindResign:
		m.haste.quiet = 0
		m.handleTurn(from, msg)
	}
}

// advanceHastily takes one step, and reports whether there was one to take.
func (m *Machine) advanceHastily() bool {
	if quorum, _ := m.quorum(0); !quorum {
		m.quit()
		return false
	}
	switch {
	case m.haste.leaderLost:
		// One that was lost before its turn began is left to Tick, or two members that have lost each other would duel without end.
		m.nextHastyTurn(func(int) bool { return false })
	case m.leader() != m.rank:
		return false
	case len(m.turn.awaited) == 0:
		m.lead()
	default:
		collecting := m.turn.excused == nil && !m.turn.proposed && m.turn.calledAt == 0
		if quorum, _ := m.quorum(len(m.turn.awaited)); !collecting || !quorum {
			return false
		}
		m.turn.excused, m.turn.awaited = m.turn.awaited, map[int]bool{}
	}
	return true
}

// quit ends with no quorum. The members in reach haven't lost this one, so those who may be waiting on it must be told.
func (m *Machine) quit() {
	waiting := m.dependants()
	if m.number != onTree {
		waiting = append(waiting, m.leader())
	}
	for _, rank := range union(waiting, nil) {
		if rank != m.rank {
			m.send(rank, Message{Kind: kindForgotten})
		}
	}
	m.outcome = NoQuorum
}
