package membership

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/membership/verdict"
)

// The silences, in ticks, at which something happens. A heartbeat goes out at each tick.
const (
	// RedialTicks of silence make a connection worth dialling again, although it hasn't broken.
	RedialTicks  = 4
	lateTicks    = verdict.TicksPerTimeout / 2
	OverdueTicks = verdict.TicksPerTimeout
	// troubleTicks outlast the verdict that a spell of trouble may lead to.
	troubleTicks = 2 * verdict.TicksPerTimeout
	// A tick that takes heldUpTicks shows that this process wasn't running.
	heldUpTicks = 3
)

// trouble is why this process may be to blame for its own suspicions.
type trouble struct {
	text      string
	ticksLeft int
}

// Link names one rank's link with a rank of another process.
type Link struct{ From, To *Member }

// Silence is how long a link has brought nothing.
type Silence struct {
	Ticks  int
	Netmod string
}

// Silent reports a link's silence, at each tick while it lasts and once more when it is over.
func (m *Monitor) Silent(link Link, silence Silence) {
	m.mu.Lock()
	defer m.mu.Unlock()
	process := link.To.Process
	if levelOf(silence.Ticks) == verdict.InTouch {
		delete(process.silentLinks, link)
	} else {
		if process.silentLinks == nil {
			process.silentLinks = map[Link]Silence{}
		}
		process.silentLinks[link] = silence
		m.suspects[process] = struct{}{}
	}
	m.judge()
}

// Witnesses yields a living member of each third process in the membership that this process shares with against.
// A rank whose link with against has fallen silent links with a few of them. Otherwise a verdict would know of that pair
// alone, and couldn't tell which end is at fault. There are none while against is silent itself, since its watchers then report it.
func (m *Monitor) Witnesses(against *Process) iter.Seq[*Member] {
	m.mu.Lock()
	defer m.mu.Unlock()
	var processes []*Process
	var self int
	for _, g := range m.groups {
		if against.silent <= RedialTicks && g.has(against) && m.votes(g) && !m.standsBy(g) {
			processes, self = g.processes, g.index[m.self]
		}
	}
	return func(yield func(*Member) bool) {
		for step := 1; step < len(processes); step++ {
			process := processes[(self+step)%len(processes)]
			at := slices.IndexFunc(process.Members, func(member *Member) bool { return member.Fate() == Alive })
			if at >= 0 && process != against && !yield(process.Members[at]) {
				return
			}
		}
	}
}

// LinkBroke raises the event for that, unless the member has ended. The lock keeps it ahead of the event of its end.
func (m *Monitor) LinkBroke(member *Member, cause error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if member.Fate() == Alive {
		m.Raise(faults.ProcsCommError, member, cause.Error())
	}
}

// Suspect takes a hint that a process has failed. Its next heartbeat clears it.
func (m *Monitor) Suspect(process *Process) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.suspect(process)
}

func (m *Monitor) suspect(process *Process) {
	if process == m.self || process.living == 0 || process.silent > lateTicks {
		return
	}
	process.silent, process.hinted = lateTicks+1, true
	m.suspects[process] = struct{}{}
	m.want(process)
	m.judge()
}

// timeRoundTrip notes a slow one for a whole peer_timeout, in which the dials that it has spoiled are made again.
func (m *Monitor) timeRoundTrip(process *Process, took time.Duration) {
	if took <= m.tickInterval() {
		return
	}
	for _, g := range m.groups {
		if g.has(process) {
			g.slowTicksLeft = verdict.TicksPerTimeout
		}
	}
	m.judge()
}

// Cut reports that this process can never again work with another.
func (m *Monitor) Cut(process *Process, cause string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.broken(process, cause)
}

func (m *Monitor) broken(process *Process, cause string) {
	if process.broken == "" {
		process.broken = cause
		m.suspects[process] = struct{}{}
		m.stopWatching(process)
		m.judge()
	}
}

// Troubled reports a fault of this process's own, such as a lack of descriptors. That expels
// nobody: it only makes this process lose a tie, and goes into the verdict's text.
func (m *Monitor) Troubled(cause string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.trouble = trouble{cause[:min(len(cause), MaxTextBytes/4)], troubleTicks}
}

// Died takes the launcher's word that a process of this job has failed.
func (m *Monitor) Died(index int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if process := m.processes[ProcessID{m.config.Job, index}]; process != nil {
		m.died(death{Process: process.ID(), Cause: "the launcher saw its process fail", ByLauncher: true})
	}
}

// died takes confirmed evidence of a process's death, and passes it on if it is news.
func (m *Monitor) died(d death) {
	process := m.processes[d.Process]
	if process == nil || process == m.self || process.living == 0 {
		return
	}
	event := faults.ProcsUnreachable
	if d.ByLauncher {
		event = faults.ProcsDead
	}
	for _, member := range process.Members {
		m.end(member, End{Dead, d.Cause}, event)
	}
	process.closeSessions()
	// The launcher tells the whole job itself.
	m.record(entry{fact: fact{Death: &d}, about: process, urgent: !d.ByLauncher})
	m.judge()
}

// giveUp fails a process that may be alive, and refuses it from now on.
func (m *Monitor) giveUp(process *Process, cause string) {
	if process == m.self || process.living == 0 {
		return
	}
	process.refusal = cause
	for _, member := range process.Members {
		m.end(member, End{Lost, cause}, faults.ProcsUnreachable)
	}
	for _, s := range process.sessions {
		if s != nil {
			s.finish()
		}
	}
}

func levelOf(silentTicks int) verdict.Level {
	switch {
	case silentTicks > OverdueTicks:
		return verdict.Overdue
	case silentTicks > lateTicks:
		return verdict.Late
	}
	return verdict.InTouch
}

// level weighs all the evidence against a process, and names the worst.
func (m *Monitor) level(process *Process) (level verdict.Level, cause string) {
	switch {
	case process.unconfirmed == 0:
		return verdict.InTouch, ""
	case process.living == 0 || process.broken != "":
		return verdict.Cut, process.broken
	}
	if process.stopWatch != nil {
		level, cause = levelOf(process.silent), "its process"
	}
	for link, silence := range process.silentLinks {
		if link.From.Fate() != Alive || link.To.Fate() != Alive {
			delete(process.silentLinks, link)
		} else if levelOf(silence.Ticks) > level {
			level, cause = levelOf(silence.Ticks), "its link over "+silence.Netmod
		}
	}
	cause = fmt.Sprintf("%s has been silent for %v", cause, m.config.PeerTimeout)
	if process.Bound != "" {
		cause += fmt.Sprintf(" (TROUPE_IP has it advertise %s, which must be forwarded to %s)", process.Address, process.Bound)
	}
	return level, cause
}

// ownTrouble is the end of a cause, which says if the fault may lie here.
func (m *Monitor) ownTrouble() string {
	if m.trouble.text == "" {
		return ""
	}
	return "; this process " + m.trouble.text
}

// StartTicking starts the heartbeats, which a world without connections does without.
func (m *Monitor) StartTicking() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.startTicking()
}

// startTicking counts silence in ticks and not by the clock, so that time in which this process didn't run doesn't count.
func (m *Monitor) startTicking() {
	if m.ticking {
		return
	}
	m.ticking = true
	m.spawn(func() {
		for interval := m.tickInterval(); ; {
			began := time.Now()
			select {
			case <-m.config.Stack.After(interval):
				m.tick(time.Since(began))
			case <-m.ctx.Done():
				return
			}
		}
	})
}

func (m *Monitor) tickInterval() time.Duration { return m.config.PeerTimeout / verdict.TicksPerTimeout }

func (m *Monitor) tick(took time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	late := took >= heldUpTicks*m.tickInterval()
	m.trouble.ticksLeft--
	for _, g := range m.groups {
		g.slowTicksLeft--
	}
	switch {
	case m.trouble.ticksLeft > 0:
	case late:
		m.trouble = trouble{fmt.Sprintf("was held up for %v", took.Round(time.Millisecond)), troubleTicks}
	default:
		m.trouble = trouble{}
	}
	for process := range m.neighbours {
		m.tickNeighbour(process, late)
	}
	m.transport.Tick(late)
	m.judge()
	for _, g := range m.groups {
		g.machine.Tick()
	}
	m.judge()
	m.review()
}

// CountSilence adds a tick to a silence. A process that has been held up doubts what it had counted.
func CountSilence(ticks int, late bool) int {
	if late {
		return min(ticks, OverdueTicks) / 2
	}
	return ticks + 1
}

func (m *Monitor) tickNeighbour(process *Process, late bool) {
	if process.stopWatch != nil {
		process.silent = CountSilence(process.silent, late)
		if process.silent > lateTicks {
			m.suspects[process] = struct{}{}
		}
		if process.silent > RedialTicks {
			process.kick()
		}
	}
	for _, s := range process.sessions {
		if s != nil {
			s.tick(late, m.config.PeerTimeout)
		}
	}
}
