package membership

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"
)

const (
	// reviewDelay lets many ends share one choice of neighbours, as when a job finishes.
	reviewDelay = 25 * time.Millisecond
	// maxProbes is how many processes of broken pairs each process tries to reach, beside its neighbours.
	maxProbes = 4
)

// contact is this process's dealings with another. It is under Monitor.mu.
type contact struct {
	// Why it is watched, beside its place in a group.
	needed bool // a rank here depends on it, which counts only while no verdict covers it
	kept   bool // for as long as it lives
	hinted bool // until it is next heard

	stopWatch  context.CancelFunc // set while it is watched
	redial     chan struct{}      // wakes the goroutine that dials it
	sessions   [2]*session        // the one that this process dialled, and the one that it accepted
	unanswered bool               // the latest dial failed
	dialsFirst bool               // it makes the first connection of the pair
	// absent says that it seems to have exited, which is no evidence of how it ended.
	absent       bool
	refusedSince time.Time
	// informed says that it would have told this process of its own finish, so that its absence means death.
	informed bool

	silent      int // ticks since it was heard, while it is watched
	silentLinks map[Link]Silence
	broken      string // why it is of no more use

	acked, received uint64 // positions in this process's journal, and in its own
	lastNotice      uint64 // the serial of the latest of its relayed notices

	lifelines
}

func (c *contact) hasSession() bool { return c.sessions != [2]*session{} }

func (c *contact) isHeard() bool {
	return slices.ContainsFunc(c.sessions[:], func(s *session) bool { return s != nil && s.silent <= lateTicks })
}

func (c *contact) closeSessions() {
	for _, s := range c.sessions {
		if s != nil {
			s.close()
		}
	}
}

func (c *contact) kick() {
	select {
	case c.redial <- struct{}{}:
	default:
	}
}

// Need makes sure that this process hears when the members end.
func (m *Monitor) Need(members ...*Member) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, member := range members {
		m.need(member.Process)
	}
}

func (m *Monitor) need(process *Process) {
	if !process.needed {
		process.needed = true
		if !m.isJudged(process) && m.self.living > 0 {
			m.want(process)
			m.wantLifeline(process)
		}
	}
}

// want starts to watch a process. The next review stops that, unless it finds a reason to go on.
func (m *Monitor) want(process *Process) {
	if process == m.self || process.living == 0 || process.broken != "" || process.stopWatch != nil || !m.serving {
		return
	}
	ctx, cancel := context.WithCancel(m.ctx)
	process.stopWatch, process.redial = cancel, make(chan struct{}, 1)
	m.neighbours[process] = struct{}{}
	m.confirm(process)
	m.startTicking()
	redial := process.redial
	m.spawn(func() { m.keepSession(ctx, process, redial) })
}

// stopWatching leaves the sessions open: a process that has finished still needs its answers.
func (m *Monitor) stopWatching(process *Process) {
	if process.stopWatch != nil {
		process.stopWatch()
		process.stopWatch, process.silent, process.unanswered, process.absent, process.informed = nil, 0, false, false, false
	}
	process.dropLifelines(process.living == 0)
	m.prune(process)
}

func (m *Monitor) prune(process *Process) {
	if process.stopWatch == nil && !process.hasSession() {
		delete(m.neighbours, process)
	}
}

// watchedBy lists those that a process watches in a group. Beyond its watch_all
// they are the next living ones at three distances round the group, which keeps
// the paths short, and its charges on other hosts. It walks past those that skip chooses, but lists them too.
func (g *group) watchedBy(watcher *Process, skip func(*Process) bool) (watched []*Process) {
	size, self := len(g.processes), g.index[watcher]
	if size <= watcher.WatchAll {
		return g.processes
	}
	walk := func(distance int, suits func(*Process) bool) {
		for step := range size {
			process := g.processes[(self+distance+step)%size]
			if process != watcher && process.living > 0 && suits(process) {
				watched = append(watched, process)
				if !skip(process) {
					return
				}
			}
		}
	}
	root := int(math.Ceil(math.Cbrt(float64(size))))
	for _, distance := range []int{1, root, min(root*root, size/2+1)} {
		walk(distance, func(*Process) bool { return true })
	}
	return append(watched, g.remoteWatch().watchedBy(watcher)...)
}

// remoteWatch gives each process a watcher that doesn't die with its host, if there is another host.
type remoteWatch struct {
	byHost   []*Process // each host's follow each other
	position map[*Process]int
	charges  [][]*Process // by the watcher's position
}

func (g *group) remoteWatch() *remoteWatch {
	if g.remote != nil {
		return g.remote
	}
	size, counts := len(g.processes), map[string]int{}
	for _, process := range g.processes {
		counts[process.Host]++
	}
	w := &remoteWatch{position: make(map[*Process]int, size), charges: make([][]*Process, size)}
	w.byHost = slices.SortedStableFunc(slices.Values(g.processes), func(a, b *Process) int {
		return cmp.Or(counts[b.Host]-counts[a.Host], cmp.Compare(a.Host, b.Host))
	})
	// The fullest host comes first. Its processes are dealt out among the rest, and any other's lie too close together to meet.
	most := counts[w.byHost[0].Host]
	for i, process := range w.byHost {
		w.position[process] = i
		if most < size {
			watcher := (i + most) % size
			if i < most {
				watcher = most + i%(size-most)
			} else if 2*most > size {
				watcher = i - most
			}
			w.charges[watcher] = append(w.charges[watcher], process)
		}
	}
	g.remote = w
	return w
}

// watchedBy also lists the charges of the ended processes just before the watcher.
func (w *remoteWatch) watchedBy(watcher *Process) (watched []*Process) {
	size := len(w.byHost)
	for back := range size {
		at := (w.position[watcher] - back + size) % size
		if back > 0 && w.byHost[at].living > 0 {
			break
		}
		for _, process := range w.charges[at] {
			if process.living > 0 && process.Host != watcher.Host {
				watched = append(watched, process)
			}
		}
	}
	return watched
}

// keepFirstNeighbours keeps for good those that this process watches at the
// start, and those that watch it. Both ends of each such pair know of it
// without talking, so each can count on the other's goodbye.
func (m *Monitor) keepFirstNeighbours(g *group) {
	never := func(*Process) bool { return false }
	keep := func(process *Process) {
		process.kept, process.informed, process.dialsFirst = true, true, process.precedes(m.self)
	}
	for _, process := range g.watchedBy(m.self, never) {
		keep(process)
	}
	for _, process := range g.processes {
		if process != m.self && slices.Contains(g.watchedBy(process, never), m.self) {
			keep(process)
			process.watchesSelf = true
		}
	}
}

// reviewSoon has the neighbours chosen afresh.
func (m *Monitor) reviewSoon() {
	if m.reviewDue || len(m.processes) == 1 {
		return
	}
	m.reviewDue = m.spawn(func() {
		select {
		case <-m.config.Stack.After(min(reviewDelay, m.tickInterval())):
		case <-m.ctx.Done():
			return
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		m.reviewDue = false
		m.review()
	})
}

// review chooses whom to watch.
func (m *Monitor) review() {
	lasting, passing := map[*Process]bool{}, map[*Process]bool{}
	unresponsive := func(p *Process) bool { return p.unanswered || p.silent > RedialTicks || p.broken != "" }
	for _, g := range m.groups {
		for _, process := range g.watchedBy(m.self, unresponsive) {
			lasting[process] = true
		}
		for _, index := range g.machine.Probes(maxProbes) {
			passing[g.processes[index]] = true
		}
	}
	for _, process := range m.processes {
		if process.needed && m.self.living > 0 && !m.isJudged(process) {
			lasting[process] = true
		}
		switch {
		case lasting[process]:
			m.want(process)
			m.wantLifeline(process)
		case passing[process] || process.kept || process.hinted:
			m.want(process)
		case process.stopWatch != nil:
			if dialled := process.sessions[dialledSession]; dialled != nil && m.self.living > 0 {
				dialled.close()
			}
			m.stopWatching(process)
		}
	}
}
