package membership

import (
	"cmp"
	"context"
	"slices"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/wire"
)

const (
	maxFactsInPacket = 256
	// keptNotices stay in the journal after the neighbours have them, for one that is chosen later.
	keptNotices = 256
)

// Notice tells the members of a communicator that it is revoked, or that one of its collectives is aborted.
type Notice struct {
	Context uint64
	Group   uint64 // tells apart the communicators of one Split
	Revoke  bool
	Channel wire.Channel
	Tag     int64
	Use     uint32 // of the collective's key
	Class   int
	Text    string
	Report  []byte `msgpack:",omitempty"` // instead of an abort, the last collectives of a member that has closed

	FailedAttempt bool     `msgpack:",omitempty"` // the revoke is for an attempt of Retry that has failed
	Overdue       *Overdue `msgpack:",omitempty"` // instead of an abort
}

// Overdue says that a member, given by its index, reached an agreement agree_timeout ago and still lacks somebody there.
type Overdue struct {
	Member    int
	Agreement int64
}

// fact is one piece of news, with one of its first three fields set. Learning it twice does no harm.
type fact struct {
	Goodbye *goodbye `msgpack:",omitempty"`
	Death   *death   `msgpack:",omitempty"`
	Notice  *notice  `msgpack:",omitempty"`
	// Relay says that its origin doesn't tell everyone itself, so each receiver passes it on at once.
	Relay bool `msgpack:",omitempty"`
	// Past says that it happened before the sender met the receiver, so it is no event there.
	Past bool `msgpack:",omitempty"`
}

// goodbye is a rank's own word of its end. It is said only once every peer has
// all the rank's messages, so it overtakes none by whatever way it comes.
type goodbye struct {
	Member MemberID
	End    End
	// Unreached are the exception: the processes that the rank's own had given up.
	Unreached []ProcessID `msgpack:",omitempty"`
}

type death struct {
	Process    ProcessID
	Cause      string
	ByLauncher bool `msgpack:",omitempty"`
}

type notice struct {
	Origin ProcessID
	Serial uint64
	Notice Notice
}

type entry struct {
	fact
	position uint64
	about    *Process   // whose end it tells of
	from     *Process   // who told it, and so needn't be told
	to       []*Process // for a notice that isn't relayed
	urgent   bool       // otherwise it waits for a heartbeat, as a fallback for those that its origin couldn't reach
}

// journal is the facts that this process has, in the order in which it learned
// them. Each neighbour gets them in that order, so no fact overtakes its cause.
type journal struct {
	entries []entry
	last    uint64 // the position of the latest
	urgent  uint64 // of the latest that is urgent
	flushed uint64 // up to which acknowledgements are wanted
	acked   uint64 // up to which some neighbour has it
	notices int    // among the entries
	limit   int    // of notices, at which to drop some
}

// after returns the next facts for a neighbour, the position that they reach, and whether more follow.
func (j *journal) after(position uint64, to *Process) (facts []fact, reached uint64, more bool) {
	first, _ := slices.BinarySearchFunc(j.entries, position+1, func(e entry, position uint64) int { return cmp.Compare(e.position, position) })
	for _, e := range j.entries[first:] {
		if len(facts) == maxFactsInPacket {
			return facts, e.position - 1, true
		}
		if e.from != to && e.about != to && (e.to == nil || slices.Contains(e.to, to)) {
			e.Past = e.Past || e.position <= to.metAt
			facts = append(facts, e.fact)
		}
	}
	return facts, j.last, false
}

func (m *Monitor) record(e entry) {
	j := &m.journal
	j.last++
	e.position = j.last
	j.entries = append(j.entries, e)
	if e.urgent {
		j.urgent = j.last
		m.wakeSessions(func(p *Process) bool { return p != e.from })
	}
	if e.Notice != nil {
		j.notices++
	}
	if j.notices > max(j.limit, 2*keptNotices) {
		m.dropOldNotices()
	}
}

// dropOldNotices drops those that every living neighbour has. Acknowledgements are asked for, so that the next time there are more.
func (m *Monitor) dropOldNotices() {
	j := &m.journal
	acked, excess := j.last, j.notices-keptNotices
	for process := range m.neighbours {
		if process.living > 0 {
			acked = min(acked, process.acked)
		}
	}
	j.entries = slices.DeleteFunc(j.entries, func(e entry) bool {
		drop := e.Notice != nil && e.position <= acked && excess > 0
		if drop {
			excess--
			j.notices--
		}
		return drop
	})
	j.limit, j.flushed = 2*j.notices, j.last
}

// Goodbye records the end of a rank of this process, and tells the others. Every
// peer must have all its messages, but for those in the unreached processes.
func (m *Monitor) Goodbye(member *Member, end End, unreached []*Process) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.end(member, end, "") {
		return
	}
	g := &goodbye{Member: member.ID, End: end}
	for _, process := range unreached {
		g.Unreached = append(g.Unreached, process.ID())
	}
	relay := false
	for _, process := range m.processes {
		relay = !process.tentative && !m.tellsDirectly(process) || relay
	}
	m.record(entry{fact: fact{Goodbye: g, Relay: relay}, about: m.self, urgent: true})
	m.judge()
}

// tellsDirectly reports whether a process needs no relay to hear from this one. One that shares no group with it becomes a neighbour.
func (m *Monitor) tellsDirectly(process *Process) bool {
	if process == m.self || process.living == 0 {
		return true
	}
	if !process.kept && !m.isGrouped(process) {
		process.kept = true
		m.want(process)
	}
	return process.kept
}

// Tell sends a notice to the other processes. It doesn't wait.
func (m *Monitor) Tell(processes []*Process, n Notice) {
	if !slices.ContainsFunc(processes, func(p *Process) bool { return p != m.self }) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	e := entry{fact: fact{Notice: &notice{Origin: m.self.ID(), Serial: m.journal.last + 1, Notice: n}}, to: processes, urgent: true}
	for _, process := range processes {
		if !m.tellsDirectly(process) {
			e.Relay, e.to = true, nil
		}
	}
	m.record(e)
}

// learn takes a fact from a neighbour.
func (m *Monitor) learn(f fact, from *Process) {
	switch {
	case f.Death != nil:
		m.died(*f.Death)
	case f.Goodbye != nil:
		m.learnGoodbye(f, from)
	case f.Notice != nil:
		origin := m.processes[f.Notice.Origin]
		if origin == nil || origin == m.self || origin.refusal != "" || f.Relay && f.Notice.Serial <= origin.lastNotice {
			return
		}
		if f.Relay {
			origin.lastNotice = f.Notice.Serial
			m.record(entry{fact: f, about: origin, from: from, urgent: true})
		}
		m.config.Noticed(f.Notice.Notice)
	}
}

func (m *Monitor) learnGoodbye(f fact, from *Process) {
	member, end, event := m.members[f.Goodbye.Member], f.Goodbye.End, faults.ProcsDead
	if member == nil || member.Process == m.self || end.Fate != Finished && end.Fate != Dead {
		return
	}
	if slices.Contains(f.Goodbye.Unreached, m.self.ID()) {
		end, event = End{Lost, "it had given this process up before it ended"}, faults.ProcsUnreachable
	}
	if f.Past {
		event = ""
	}
	if m.end(member, end, event) {
		m.record(entry{fact: f, about: member.Process, from: from, urgent: f.Relay})
	}
}

// Flush waits until each neighbour has all that was told to it, or is gone.
//
// Once this process's last rank has ended, it also waits until some process
// that is still running has the whole journal. That one does the same when it
// ends, so no news is lost with the processes that were to relay it. A process
// that has heard the goodbye from a third may exit without a word, so once any
// has it, those that are absent aren't waited for.
func (m *Monitor) Flush(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	j := &m.journal
	target := j.urgent
	return m.await(ctx, func() bool {
		leaving := m.self.living == 0
		if leaving {
			target = j.urgent
		}
		if target > j.flushed {
			j.flushed = target
			m.wakeSessions(func(*Process) bool { return true })
		}
		hasHeir, needsHeir, told := false, false, leaving && j.acked >= target
		for process := range m.neighbours {
			watched := process.stopWatch != nil && (!told || !process.absent)
			awaited := watched && process.kept || process.hasSession() && process.refusal == "" && (leaving || process.living > 0)
			if awaited && process.acked < target {
				return false
			}
			hasHeir = hasHeir || process.living > 0 && process.acked >= target && m.isGrouped(process)
			needsHeir = needsHeir || watched && m.isGrouped(process)
		}
		if leaving && !hasHeir && !needsHeir {
			needsHeir = m.hasUnwatchedHeir()
		}
		return !leaving || hasHeir || !needsHeir
	})
}

// hasUnwatchedHeir reports whether the next review will find a living process to watch.
func (m *Monitor) hasUnwatchedHeir() bool {
	return m.serving && slices.ContainsFunc(m.groups, func(g *group) bool {
		return slices.ContainsFunc(g.processes, func(p *Process) bool { return p.living > 0 && p.broken == "" && !p.absent })
	})
}
