package verdict

import (
	"maps"
	"slices"
)

const (
	maxWitnesses = 8
	// maxSearchSteps bounds each look for a quorum in touch to some milliseconds. In general that takes exponential time.
	maxSearchSteps = 1 << 18
)

// pair is one member's suspicion of another.
type pair struct {
	reporter, suspect int
	level             Level
}

func everyone(int) bool { return true }

// pairs lists the suspicions that the chosen members have of other members.
func (m *Machine) pairs(chosen func(reporter int) bool) (pairs []pair) {
	if len(m.reports) == 0 {
		return nil
	}
	for _, from := range slices.Sorted(maps.Keys(m.reports)) {
		for _, s := range m.reports[from].Suspects {
			if chosen(from) && m.isIn(from) && m.isIn(s.Process) && s.Process != from && s.Level > InTouch {
				pairs = append(pairs, pair{from, s.Process, s.Level})
			}
		}
	}
	return pairs
}

func worst(pairs []pair) (level Level) {
	for _, p := range pairs {
		level = max(level, p.level)
	}
	return level
}

// nextView drops the ranks that have ended, and expels nobody.
func (m *Machine) nextView() *View {
	next := &View{Epoch: m.view.Epoch + 1, Ranks: slices.Clone(m.ranks), Expelled: slices.Clip(m.view.Expelled)}
	for process := range next.Ranks {
		if m.dead.has(process) {
			next.Ranks[process] = 0
		}
	}
	return next
}

// judge expels those that the quorum can't reach, and then one process after another until no pair is overdue.
// It also reports whether it has expelled some process in place of a likelier culprit that the quorum needs.
func (m *Machine) judge() (next *View, inPlace bool) {
	next, reported := m.nextView(), m.pairs(m.ballot.Promised.has)
	stays := func(process int) bool { return next.Ranks[process] > 0 }
	expel := func(process int, absent bool) {
		next.Ranks[process] = 0
		next.Expelled = append(next.Expelled, m.explain(process, absent, reported))
	}
	for _, process := range m.Absent() {
		expel(process, true)
	}
	due := m.dueLevel()
	for broken := slices.Clone(reported); ; {
		broken = slices.DeleteFunc(broken, func(p pair) bool { return !stays(p.reporter) || !stays(p.suspect) })
		if worst(broken) < due {
			return next, inPlace
		}
		culprits := m.culprits(broken, due)
		first := m.firstToSpare(culprits, broken, stays)
		if first < 0 {
			// A smaller view has a smaller quorum, so the next epoch may do better.
			next.Dissolved = slices.Equal(next.Ranks, m.view.Ranks)
			return next, inPlace
		}
		expel(culprits[first], false)
		inPlace = inPlace || first > 0
	}
}

// dueLevel is the least at which a pair costs one of its ends. On a slow network new links fail while old ones
// work, and reports come late. A verdict would then know of only some pairs, and might expel from both sides.
func (m *Machine) dueLevel() Level {
	for from, report := range m.reports {
		if report.Slow && m.isIn(from) && m.ballot.Promised.has(from) && m.overdueTicks <= slowTicks {
			return Cut
		}
	}
	return Overdue
}

// firstToSpare returns the place of the first culprit without which a quorum is still in touch. Failing
// that, it is the first whose loss leaves any quorum, or -1. Without the look ahead, two sides that can't
// link but still gossip would lose processes in turn, or the side of few large processes would go whole.
func (m *Machine) firstToSpare(culprits []int, broken []pair, stays func(int) bool) int {
	steps := maxSearchSteps
	first := slices.IndexFunc(culprits, func(culprit int) bool { return m.hasQuorumInTouch(broken, m.remaining(stays, culprit), &steps) })
	if first >= 0 {
		return first
	}
	return slices.IndexFunc(culprits, func(culprit int) bool { return m.isQuorum(m.remaining(stays, culprit)) })
}

// hasQuorumInTouch reports whether some of those who stay make a quorum with no broken pair in it.
// It counts the steps down, and reports false once they have run out.
func (m *Machine) hasQuorumInTouch(broken []pair, stays func(int) bool, steps *int) bool {
	if *steps -= len(broken) + len(m.ranks); *steps < 0 || !m.isQuorum(stays) {
		return false
	}
	broken = slices.DeleteFunc(slices.Clone(broken), func(p pair) bool { return !stays(p.reporter) || !stays(p.suspect) })
	if len(broken) == 0 {
		return true
	}
	// Either one end of a pair goes, or all that are out of touch with it do.
	end, partners := broken[0].suspect, []int(nil)
	for _, p := range broken {
		if p.suspect == end {
			partners = append(partners, p.reporter)
		} else if p.reporter == end {
			partners = append(partners, p.suspect)
		}
	}
	return m.hasQuorumInTouch(broken, m.remaining(stays, partners...), steps) || m.hasQuorumInTouch(broken, m.remaining(stays, end), steps)
}

// remaining says who stays once some more have gone.
func (m *Machine) remaining(stays func(int) bool, gone ...int) func(int) bool {
	left := make([]bool, len(m.ranks))
	for process := range left {
		left[process] = stays(process)
	}
	for _, process := range gone {
		left[process] = false
	}
	return func(process int) bool { return left[process] }
}

// culprits lists the processes in overdue pairs, first the one in most broken
// pairs. In a tie, one that admits to trouble comes first, and then the highest.
func (m *Machine) culprits(broken []pair, due Level) []int {
	counted, scores, overdue := map[[2]int]bool{}, map[int]int{}, map[int]bool{}
	for _, p := range broken {
		ends := [2]int{min(p.reporter, p.suspect), max(p.reporter, p.suspect)}
		for _, process := range ends {
			if !counted[ends] {
				scores[process] += 2
			}
			if p.level >= due {
				overdue[process] = true
			}
		}
		counted[ends] = true
	}
	for process := range overdue {
		if m.reports[process].Trouble != "" {
			scores[process]++
		}
	}
	return slices.SortedFunc(maps.Keys(overdue), func(a, b int) int {
		if scores[a] != scores[b] {
			return scores[b] - scores[a]
		}
		return b - a
	})
}

func (m *Machine) explain(process int, absent bool, reported []pair) Expulsion {
	e := Expulsion{Process: process, Absent: absent, Trouble: m.reports[process].Trouble}
	for _, p := range reported {
		if p.suspect == process && len(e.ReportedBy) < maxWitnesses {
			e.ReportedBy = append(e.ReportedBy, p.reporter)
		}
		if p.reporter == process && len(e.Reported) < maxWitnesses {
			e.Reported = append(e.Reported, p.suspect)
		}
	}
	return e
}
