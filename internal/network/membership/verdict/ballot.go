package verdict

// startBallot begins a ballot above any that this process has heard of.
func (m *Machine) startBallot() {
	id := BallotID{Number: 1, Proposer: m.self}
	if m.ballot != nil {
		id.Number = m.ballot.ID.Number + 1
	}
	m.merge(Ballot{ID: id, Dead: m.dead})
}

// merge takes what another member knows of a ballot of this epoch, and votes in it.
func (m *Machine) merge(theirs Ballot) {
	order := 1
	if m.ballot != nil {
		order = theirs.ID.compare(m.ballot.ID)
	}
	if order < 0 {
		return
	}
	if order > 0 {
		m.promise(theirs.ID, theirs.Dead)
	}
	b := m.ballot
	if order == 0 && b.Promised.contains(theirs.Promised) && b.Accepted.contains(theirs.Accepted) {
		return
	}
	b.Promised, b.Accepted = b.Promised.union(theirs.Promised), b.Accepted.union(theirs.Accepted)
	if theirs.Held != nil && (b.Held == nil || theirs.Held.Ballot.compare(b.Held.Ballot) > 0) {
		b.Held = theirs.Held
	}
	if theirs.Offer != nil {
		m.accept(theirs.Offer)
	}
	m.touchBallot()
}

// promise gives up all lower ballots. It also shuts out the dead, which the argument for safety needs.
func (m *Machine) promise(id BallotID, dead set) {
	m.ballot = &Ballot{ID: id, Dead: dead, Promised: set(nil).with(m.self), Held: m.held}
	m.dead = m.dead.union(dead)
	m.ballotTicks, m.quorumTicks = 0, 0
}

func (m *Machine) accept(offer *View) {
	b := m.ballot
	b.Offer, b.Accepted, m.held = offer, b.Accepted.with(m.self), &Proposal{b.ID, *offer}
}

func (m *Machine) touchBallot() {
	m.version++
	m.ballotVersion = m.version
}

// advance takes every step that needs no further event.
func (m *Machine) advance() {
	for !m.stopped {
		switch b := m.ballot; {
		case b == nil && len(m.pairs(everyone)) > 0:
			m.startBallot()
		case b == nil || b.ID.Proposer != m.self:
			return
		case b.Offer != nil && m.isQuorum(b.Accepted.has):
			m.install(*b.Offer)
		case b.Offer != nil || !m.isQuorum(b.Promised.has):
			return
		default:
			offer := m.choose()
			if offer == nil {
				return
			}
			m.accept(offer)
			m.touchBallot()
		}
	}
}

// isQuorum applies the rules in the package comment, for the current ballot.
func (m *Machine) isQuorum(isHere func(process int) bool) bool {
	var here, dead, missing int
	for process, ranks := range m.view.Ranks {
		switch {
		case m.ballot.Dead.has(process):
			dead += ranks
		case isHere(process):
			here += ranks
		default:
			missing += ranks
		}
	}
	return here > dead+missing || here > 0 && missing == 0 || here == dead+missing && dead > 0
}

// choose returns the view to offer, or nil if it is too soon to say.
func (m *Machine) choose() *View {
	if held := m.ballot.Held; held != nil {
		return &held.View // it may have been decided
	}
	present := m.ballot.Promised.has
	switch level := worst(m.pairs(present)); {
	case level == Cut && len(m.Absent()) == 0:
		next, _ := m.judge()
		return next
	case level >= Overdue && m.overdueTicks > settleTicks && m.quorumTicks >= settleTicks && m.rollIsClosed():
		if len(m.Absent()) == 0 && level < m.dueLevel() {
			return nil
		}
		// A process that the quorum needs may have just come back from a freeze. Its partners' reports
		// are then stale until their links are dialled again, and those partners are not to pay for that.
		next, inPlace := m.judge()
		if !inPlace && !next.Dissolved || m.quorumTicks >= 2*settleTicks {
			return next
		}
	case len(m.pairs(everyone)) == 0, level < Overdue && m.quorumTicks >= staleTicks:
		return m.nextView()
	}
	return nil
}

// rollIsClosed reports whether there is no more use in waiting for the absent.
func (m *Machine) rollIsClosed() bool {
	overdue := map[int]bool{}
	for _, p := range m.pairs(m.ballot.Promised.has) {
		overdue[p.suspect] = overdue[p.suspect] || p.level >= Overdue
	}
	for _, process := range m.Absent() {
		if !overdue[process] {
			return m.ballotTicks >= rollTicks
		}
	}
	return true
}
