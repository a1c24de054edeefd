package membership

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/membership/verdict"
)

// GroupID names a group, and orders it among others. The zero one is the job's own.
type GroupID struct {
	Generation uint64 // above that of every group which its founders had
	Context    uint64
	// RelayOnly marks the processes of an intercommunicator, which pass news on for each other but give no verdicts.
	RelayOnly bool `msgpack:",omitempty"`
}

func (id GroupID) after(other GroupID) bool {
	return cmp.Or(cmp.Compare(id.Generation, other.Generation), cmp.Compare(id.Context, other.Context)) > 0
}

// maxStandbys bounds the superseded groups that a process keeps.
const maxStandbys = 4

// group is processes that give verdicts on each other: a job, or those of a merged communicator.
//
// While a newer group covers all its living processes, a group stands by: it
// only follows that one's expulsions. It takes over if the newer one loses its
// quorum, as when a large job that was merged in goes silent.
type group struct {
	id        GroupID
	processes []*Process // never changes
	index     map[*Process]int
	machine   *verdict.Machine
	gossiped  uint64       // the version for which the sessions were last woken
	remote    *remoteWatch // made on first use

	slowTicksLeft int // for which the latest slow round trip to one of its processes counts
}

// groupGossip is a group's part of a packet.
type groupGossip struct {
	ID GroupID
	// Founders comes first on each session, for a member whose own Merge has failed or not yet returned.
	Founders []ProcessID `msgpack:",omitempty"`
	Gossip   verdict.Gossip
}

// Generation returns the highest of this process's groups.
func (m *Monitor) Generation() (generation uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, g := range m.groups {
		generation = max(generation, g.id.Generation)
	}
	return generation
}

// Unite makes one membership of the processes of a merged communicator, given in the order of its ranks.
func (m *Monitor) Unite(id GroupID, processes []*Process) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.addGroup(id, processes)
	m.judge()
	m.review()
}

// Relay has the processes of an intercommunicator relay news for each other, if they are too many to tell one by one.
func (m *Monitor) Relay(context uint64, processes []*Process) {
	if slices.ContainsFunc(processes, func(p *Process) bool { return len(processes) > p.WatchAll }) {
		m.Unite(GroupID{Context: context, RelayOnly: true}, processes)
	}
}

func (m *Monitor) findGroup(id GroupID) *group {
	for _, g := range m.groups {
		if g.id == id {
			return g
		}
	}
	return nil
}

// addGroup refuses a group that a newer one supersedes. So one that was retired
// never comes back, with a machine that has forgotten its promises.
func (m *Monitor) addGroup(id GroupID, processes []*Process) {
	g := &group{id: id, processes: processes, index: make(map[*Process]int, len(processes))}
	ranks := make([]int, len(processes))
	for i, process := range processes {
		g.index[process], ranks[i] = i, process.Ranks
	}
	self, among := g.index[m.self]
	if !among || slices.ContainsFunc(m.groups, func(other *group) bool { return other.id == id || other.supersedes(g) }) {
		return
	}
	g.machine = verdict.New(self, ranks)
	for i, process := range processes {
		m.confirm(process)
		if process.unconfirmed < process.Ranks {
			g.machine.Ended(i, process.unconfirmed)
		}
		if process.living == 0 {
			m.suspects[process] = struct{}{}
		}
	}
	if id.RelayOnly {
		g.machine.Ended(self, 0) // it never votes
	}
	m.retireGroups(g)
	m.groups = append(m.groups, g)
}

// retireGroups drops those that a new group makes useless, and the oldest of too many standbys.
func (m *Monitor) retireGroups(newest *group) {
	var kept []*group
	standbys := 0
	for _, old := range slices.Backward(m.groups) {
		spent := old.id.RelayOnly && !slices.ContainsFunc(old.processes, func(p *Process) bool { return p.living > 0 && p.Job != m.config.Job })
		if newest.supersedes(old) {
			repeats := func(newer *group) bool { return m.votes(newer) && newer.supersedes(old) && old.covers(newer) }
			spent = standbys == maxStandbys || !m.votes(old) || repeats(newest) || slices.ContainsFunc(kept, repeats)
			if !spent {
				standbys++
			}
		}
		if !spent {
			kept = append(kept, old)
		}
	}
	slices.Reverse(kept)
	m.groups = kept
}

func (m *Monitor) votes(g *group) bool { return g.machine.Judges(g.index[m.self]) }

func (m *Monitor) standsBy(g *group) bool {
	return slices.ContainsFunc(m.groups, func(newer *group) bool { return m.votes(newer) && newer.supersedes(g) })
}

func (g *group) supersedes(old *group) bool {
	return !g.id.RelayOnly && g.id.after(old.id) && g.covers(old)
}

func (g *group) covers(other *group) bool {
	return !slices.ContainsFunc(other.processes, func(p *Process) bool { return p.living > 0 && !g.has(p) })
}

func (g *group) has(process *Process) bool {
	_, among := g.index[process]
	return among
}

// isGrouped reports whether news reaches a process by way of neighbours.
func (m *Monitor) isGrouped(process *Process) bool {
	return slices.ContainsFunc(m.groups, func(g *group) bool { return g.has(process) })
}

// isJudged reports whether some group will give a verdict on a process.
func (m *Monitor) isJudged(process *Process) bool {
	return slices.ContainsFunc(m.groups, func(g *group) bool { return g.has(process) && g.machine.Judges(g.index[process]) })
}

func (m *Monitor) tellGroupsOfEnd(process *Process) {
	for _, g := range m.groups {
		if g.has(process) {
			g.machine.Ended(g.index[process], process.unconfirmed)
		}
	}
}

func (m *Monitor) takeGossip(from *Process, news groupGossip) error {
	if m.findGroup(news.ID) == nil && len(news.Founders) > 0 {
		founders := make([]*Process, len(news.Founders))
		for i, id := range news.Founders {
			founders[i] = m.processes[id]
		}
		if !slices.Contains(founders, nil) {
			m.addGroup(news.ID, founders)
			m.reviewSoon()
		}
	}
	if g := m.findGroup(news.ID); g != nil && g.has(from) {
		return g.machine.Receive(g.index[from], news.Gossip)
	}
	return nil
}

// judge gives the evidence to the groups and acts on what they decide. It must follow any change to either.
func (m *Monitor) judge() {
	for acted := true; acted; {
		acted = false
		for _, g := range m.groups {
			for _, outcome := range g.machine.Outcomes() {
				m.apply(g, outcome)
				acted = true
			}
			before := g.machine.Version()
			g.machine.Suspect(m.suspicions(g), m.trouble.text, g.slowTicksLeft > 0)
			acted = acted || g.machine.Version() != before
		}
		acted = m.judgeAlone() || acted
	}
	for _, g := range m.groups {
		if version := g.machine.Version(); version != g.gossiped {
			g.gossiped = version
			m.wakeSessions(g.has)
		}
	}
}

func (m *Monitor) suspicions(g *group) (suspicions []verdict.Suspicion) {
	standsBy := len(m.suspects) > 0 && m.standsBy(g)
	for process := range m.suspects {
		level, _ := m.level(process)
		if standsBy {
			// It waits a little even for those that are given up, so that the newer verdict has reached everyone.
			level = verdict.InTouch
			if process.living == 0 && process.unconfirmed > 0 {
				level = verdict.Overdue
			}
		}
		if level > verdict.InTouch && g.has(process) && g.machine.Judges(g.index[process]) {
			suspicions = append(suspicions, verdict.Suspicion{Process: g.index[process], Level: level})
		}
	}
	slices.SortFunc(suspicions, func(a, b verdict.Suspicion) int { return a.Process - b.Process })
	return suspicions
}

// judgeAlone gives up the overdue processes that no verdict covers, and reports whether there were any.
func (m *Monitor) judgeAlone() (gaveUp bool) {
	for process := range m.suspects {
		switch level, cause := m.level(process); {
		case level == verdict.InTouch, process.living == 0 && !m.isJudged(process):
			delete(m.suspects, process)
		case level >= verdict.Overdue && !m.isJudged(process):
			m.giveUp(process, cause+m.ownTrouble())
			gaveUp = true
		}
	}
	return gaveUp
}

func (m *Monitor) apply(g *group, outcome verdict.Outcome) {
	if m.standsBy(g) {
		return
	}
	var cause string
	if e := outcome.Expelled; e != nil {
		process, why := g.processes[e.Process], m.explain(g, e)
		if process.living > 0 && m.self.living > 0 {
			m.Raise(faults.Expelled, process.Members[0], why)
			if m.expelled != nil {
				m.expelled(process, why)
			}
		}
		m.giveUp(process, why)
		cause = "it has given this process up: " + why
	} else {
		why := "this process has no quorum, since a broken pair of processes is left and neither can be spared"
		if len(outcome.Unreachable) > 0 {
			why = "this process has no quorum, since it can't reach " + m.describe(g, outcome.Unreachable)
		}
		cause = why + m.ownTrouble()
		m.Raise(faults.QuorumLost, nil, cause)
	}
	for _, index := range outcome.Unreachable {
		// One that is heard, yet missed the roll call, has found out a little sooner that it has no quorum.
		process := g.processes[index]
		if level, _ := m.level(process); !outcome.NoQuorum || level > verdict.InTouch || !process.isHeard() {
			m.giveUp(process, cause)
		}
	}
	m.reviewSoon()
}

func (m *Monitor) explain(g *group, e *verdict.Expulsion) string {
	var reasons []string
	if len(e.ReportedBy) > 0 {
		reasons = append(reasons, m.describe(g, e.ReportedBy)+" reported it out of touch")
	}
	if len(e.Reported) > 0 {
		reasons = append(reasons, "it could not reach "+m.describe(g, e.Reported))
	}
	if e.Absent {
		reasons = append(reasons, "it did not answer the quorum")
	}
	if e.Trouble != "" {
		reasons = append(reasons, "it "+e.Trouble)
	}
	return fmt.Sprintf("the process of %s was expelled: %s", m.describe(g, []int{e.Process}), strings.Join(reasons, "; "))
}

// describe names processes by their world ranks, as in "ranks 1, 4-7".
func (m *Monitor) describe(g *group, indexes []int) string {
	const most = 12
	var names []string
	for _, index := range indexes[:min(len(indexes), most)] {
		process := g.processes[index]
		name := fmt.Sprint(process.First)
		if process.Ranks > 1 {
			name += fmt.Sprint("-", process.First+process.Ranks-1)
		}
		if process.Job != m.config.Job {
			name += " of job " + process.Job + " at " + process.Address // each replica of a service is a job
		}
		names = append(names, name)
	}
	if len(indexes) > most {
		names = append(names, fmt.Sprintf("and those of %d more processes", len(indexes)-most))
	}
	if len(indexes) == 1 && g.processes[indexes[0]].Ranks == 1 {
		return "rank " + names[0]
	}
	return "ranks " + strings.Join(names, ", ")
}
