package verdict

import "slices"

// TicksPerTimeout is how often the driver calls Tick in one peer_timeout.
const TicksPerTimeout = 10

// The waits, in ticks. A pair is overdue after about 11, so a verdict comes
// after about 13, and a side without a quorum gives up after about 15.
const (
	// settleTicks lets the other reports of one fault ripen, or a late answer take a report back.
	settleTicks = 2
	// rollTicks is how long a process that nobody has reported may take to answer a roll call.
	rollTicks = 7
	// giveUpTicks is above settleTicks, so that a verdict that can come comes first.
	giveUpTicks = 4
	// staleTicks after it has a quorum, a proposer with no verdict to give ends its ballot, so that the next has a fresh roll.
	staleTicks = rollTicks + 1
	// takeOverTicks is longer than a living proposer takes.
	takeOverTicks = staleTicks + 2*settleTicks
	// slowTicks is how long an overdue pair is borne with on a slow network.
	slowTicks = 3 * TicksPerTimeout
)

// Outcome is something that the driver must act on.
type Outcome struct {
	// Expelled is one process that a view has expelled. It may be this one.
	Expelled *Expulsion
	// NoQuorum says that this process can't reach a quorum, or that the group was dissolved.
	NoQuorum bool
	// Unreachable lists the processes that this one must give up, if it is expelled or has no quorum.
	Unreachable []int
}

// Machine is one process's part in a group. It is not safe for concurrent use.
type Machine struct {
	self    int
	view    View
	ranks   []int // living, as far as this process knows; never above the view's
	dead    set   // the processes with no rank left, by confirmed evidence
	stopped bool  // it no longer votes
	reports map[int]stamped

	// The instance of Paxos that chooses the next view.
	ballot *Ballot // the highest known, which this process has promised
	held   *Proposal

	// How many ticks in a row each condition has held.
	ballotTicks  int // this ballot has been the highest
	quorumTicks  int // its promises have been a quorum
	overdueTicks int // some pair has been overdue

	version, viewVersion, ballotVersion uint64
	outcomes                            []Outcome
}

type stamped struct {
	Report
	version uint64
}

// New returns the Machine of one process. Every member must give the same ranks.
func New(self int, ranks []int) *Machine {
	return &Machine{self: self, view: View{Ranks: slices.Clone(ranks)}, ranks: slices.Clone(ranks), reports: map[int]stamped{}, version: 1}
}

// Judges reports whether the group will give a verdict on a process. If not, the driver must judge it alone.
func (m *Machine) Judges(process int) bool { return !m.stopped && m.view.Ranks[process] > 0 }

// Outcomes returns what has happened since the last call.
func (m *Machine) Outcomes() []Outcome {
	outcomes := m.outcomes
	m.outcomes = nil
	return outcomes
}

// Ended says how many ranks a process has left, by confirmed evidence. The
// driver must say so of its own process before it tells anyone that the last has ended.
func (m *Machine) Ended(process, ranksLeft int) {
	m.ranks[process] = min(m.ranks[process], ranksLeft)
	if ranksLeft == 0 {
		m.dead = m.dead.with(process)
		m.stopped = m.stopped || process == m.self
	}
	m.advance()
}

// Suspect replaces this process's report. The Machine keeps the slice.
func (m *Machine) Suspect(suspects []Suspicion, trouble string, slow bool) {
	own := m.reports[m.self]
	slow = slow && (len(suspects) > 0 || m.ballot != nil) // otherwise it is not worth any gossip
	if m.stopped || slices.Equal(own.Suspects, suspects) && own.Trouble == trouble && own.Slow == slow {
		return
	}
	m.record(Report{From: m.self, Serial: own.Serial + 1, Suspects: suspects, Trouble: trouble, Slow: slow})
	m.advance()
}

func (m *Machine) record(report Report) {
	m.version++
	m.reports[report.From] = stamped{report, m.version}
}

// Receive merges another member's gossip. A malformed one is ErrMismatch and changes nothing.
func (m *Machine) Receive(from int, g Gossip) error {
	if err := g.check(len(m.ranks)); err != nil {
		return err
	}
	if m.stopped || m.dead.has(from) {
		return nil
	}
	if g.View != nil && g.View.Epoch > m.view.Epoch {
		m.install(*g.View)
	}
	for _, report := range g.Reports {
		if report.From != m.self && report.Serial > m.reports[report.From].Serial {
			m.record(report)
		}
	}
	if g.Ballot != nil && g.Epoch == m.view.Epoch && !m.stopped {
		m.merge(*g.Ballot)
	}
	m.advance()
	return nil
}

// Tick says that a tenth of a peer_timeout has passed while this process ran.
func (m *Machine) Tick() {
	if m.stopped {
		return
	}
	quorum := m.ballot != nil && m.isQuorum(m.ballot.Promised.has)
	m.ballotTicks++
	m.quorumTicks = streak(m.quorumTicks, quorum)
	m.overdueTicks = streak(m.overdueTicks, worst(m.pairs(everyone)) >= Overdue)
	switch {
	case m.ballot == nil:
		// Ends wait for a tick, so that a job whose ranks finish together needs no ballot.
		if !slices.Equal(m.ranks, m.view.Ranks) {
			m.startBallot()
		}
	case m.quorumTicks > takeOverTicks, m.dead.has(m.ballot.ID.Proposer), !quorum && !m.ballot.Dead.contains(m.dead):
		m.startBallot()
	case !quorum && m.overdueTicks > giveUpTicks && m.ballotTicks > settleTicks && m.rollIsClosed():
		m.stop(Outcome{NoQuorum: true, Unreachable: m.Absent()})
	}
	m.advance()
}

func streak(ticks int, holds bool) int {
	if holds {
		return ticks + 1
	}
	return 0
}

// install makes a decided view the current one.
func (m *Machine) install(view View) {
	news := view.Expelled[min(len(m.view.Expelled), len(view.Expelled)):]
	m.version++
	m.view, m.viewVersion, m.ballot, m.held = view, m.version, nil, nil
	var staying []int
	for process, ranks := range view.Ranks {
		m.ranks[process] = min(m.ranks[process], ranks)
		if ranks > 0 {
			staying = append(staying, process)
		}
	}
	if own := slices.IndexFunc(news, func(e Expulsion) bool { return e.Process == m.self }); own >= 0 {
		m.stop(Outcome{Expelled: &news[own], Unreachable: staying})
		return
	}
	for i := range news {
		m.outcomes = append(m.outcomes, Outcome{Expelled: &news[i]})
	}
	if view.Dissolved {
		m.stop(Outcome{NoQuorum: true})
	}
}

func (m *Machine) stop(why Outcome) {
	m.stopped, m.outcomes = true, append(m.outcomes, why)
}

// isIn reports whether a process is in the view, and not known to be dead.
func (m *Machine) isIn(process int) bool { return m.view.Ranks[process] > 0 && !m.dead.has(process) }

// Absent lists the members that have yet to answer the roll call, if there is one.
func (m *Machine) Absent() (absent []int) {
	for process := range m.ranks {
		if m.ballot != nil && m.isIn(process) && !m.ballot.Promised.has(process) {
			absent = append(absent, process)
		}
	}
	return absent
}

// Probes lists the processes that the driver should try to reach now, beside
// those that it always watches: up to limit of those in broken pairs, and for
// a proposer all that have yet to answer.
func (m *Machine) Probes(limit int) []int {
	pairs := m.pairs(everyone)
	if m.stopped || len(pairs) == 0 {
		return nil
	}
	var probes []int
	for _, p := range pairs {
		probes = append(probes, p.reporter, p.suspect)
	}
	slices.Sort(probes)
	probes = slices.Compact(probes)
	// Each process starts after itself, so that together they cover all.
	start, _ := slices.BinarySearch(probes, m.self+1)
	probes = slices.Concat(probes[start:], probes[:start])[:min(limit, len(probes))]
	if m.ballot != nil && m.ballot.ID.Proposer == m.self && m.ballotTicks > 1 {
		probes = append(probes, m.Absent()...)
	}
	return probes
}
