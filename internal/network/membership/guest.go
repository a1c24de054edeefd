package membership

import "slices"

// maxRetired is how many processes of other jobs are remembered after their
// use has ended. One that is remembered is told so if it was given up.
const maxRetired = 64

// guest is how far this process has got with one of another job. It is under Monitor.mu.
type guest struct {
	// A tentative process may not know this one, so it is told nothing.
	tentative bool
	metAt     uint64 // the journal's position when it ceased to be tentative
	meetings  int    // in progress
	retired   bool
}

// Meet makes a process known that has come through a port. Part must follow.
func (m *Monitor) Meet(card Card, key []byte) *Process {
	m.mu.Lock()
	defer m.mu.Unlock()
	process := m.admit(card, key)
	process.meetings++
	return process
}

// Part ends a meeting. If it has succeeded, the processes are known to know this one.
func (m *Monitor) Part(met []*Process, succeeded bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, process := range met {
		process.meetings--
		if succeeded {
			m.confirm(process)
		}
		if succeeded && len(met) <= m.self.WatchAll {
			m.need(process)
		}
	}
	m.forget()
}

// confirm notes that a process knows this one. If ranks have ended here meanwhile, it must hear of them.
func (m *Monitor) confirm(process *Process) {
	if !process.tentative {
		return
	}
	process.tentative, process.metAt = false, m.journal.last
	if m.self.living < m.self.Ranks {
		m.tellsDirectly(process)
	}
}

// forget keeps the processes of long-gone jobs from piling up.
func (m *Monitor) forget() {
	useless := func(p *Process) bool {
		return p.Job != m.config.Job && p.meetings == 0 && (p.living == 0 || p.tentative)
	}
	for _, process := range m.processes {
		if !process.retired && useless(process) {
			process.retired, m.retired = true, append(m.retired, process)
		}
	}
	excess := max(0, len(m.retired)-maxRetired)
	for _, process := range m.retired[:excess] {
		process.retired = false
		if useless(process) {
			process.forgotten.Store(true)
			delete(m.processes, process.ID())
			for _, member := range process.Members {
				delete(m.members, member.ID)
			}
		}
	}
	m.retired = slices.Delete(m.retired, 0, excess)
	if excess > 0 {
		m.journal.entries = slices.DeleteFunc(m.journal.entries, func(e entry) bool {
			return e.Notice == nil && e.about.forgotten.Load()
		})
	}
}
