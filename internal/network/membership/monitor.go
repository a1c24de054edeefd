// Package membership knows who is in a job, and who has finished, died or been
// expelled. Nothing else in Troupe decides that a process has failed.
//
// A [Monitor] is the driver in one process. It keeps a control connection with
// each of its neighbours, which carries heartbeats, the journal of ends and
// notices, and the gossip of package verdict, the state machine that expels.
// Up to watch_all every process is a neighbour, and beyond that only a few.
//
// # Evidence
//
// A death is confirmed in four ways: the launcher says so; the process says
// goodbye; a kernel that both share refuses its Unix socket; or its lifeline
// ends in an orderly way and its address then refuses. Any member may relay
// these. Everything else, such as silence, a refusal or a reset, is a suspicion
// and goes to the verdict. A process that no verdict covers, since it belongs
// to another job or this one has lost its quorum, is given up once it is overdue.
//
// # Locks
//
// Monitor.mu guards all state. It is held while the [Transport] hears of an end
// or a tick and while Config.Noticed runs, so those only post work, and whoever
// holds a lock that they take must not call the Monitor. No I/O happens under it.
package membership

import (
	"context"
	"log/slog"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network"
)

// Purpose says what a connection between two monitors is for.
type Purpose uint8

// The purposes. They travel, so they never change.
const (
	ForControl Purpose = iota + 1
	ForLifeline
)

// Transport is what a monitor needs from the layer that owns the listeners.
type Transport interface {
	// Call returns an authenticated connection, which the other end gives to [Monitor.Answer].
	Call(ctx context.Context, to *Process, purpose Purpose) (net.Conn, error)
	// SharesKernel reports whether KernelRefuses can speak for a process.
	SharesKernel(p *Process) bool
	// KernelRefuses reports whether this host's kernel says that the process no longer listens.
	KernelRefuses(ctx context.Context, p *Process) bool
	// Ended says that a member's fate is now final.
	Ended(member *Member)
	// Tick comes ten times in a peer_timeout. late says that this process has itself been held up.
	Tick(late bool)
}

// Config describes a monitor.
type Config struct {
	Job         string
	Index       int
	PeerTimeout time.Duration
	// TrustLifelines is false where a proxy may end a lifeline that its process still holds.
	TrustLifelines bool
	Stack          network.Stack
	Bus            *faults.Bus
	Logger         *slog.Logger // its handler must not block
	// Noticed is given the notices of other processes, in the order of each sender's.
	Noticed func(Notice)
}

// Monitor is safe for concurrent use.
type Monitor struct {
	config    Config
	transport Transport
	ctx       context.Context // ends with the monitor
	cancel    context.CancelFunc
	tasks     sync.WaitGroup
	self      *Process // set by Start

	mu         sync.Mutex
	processes  map[ProcessID]*Process
	members    map[MemberID]*Member
	groups     []*group
	neighbours map[*Process]struct{} // those that are wanted, or have a session
	suspects   map[*Process]struct{} // a superset of those that are out of touch
	journal    journal
	retired    []*Process // of other jobs, oldest first
	trouble    trouble
	expelled   func(process *Process, cause string)
	serving    bool
	ticking    bool
	reviewDue  bool
	waiting    chan struct{} // closed when what await waits for may have changed; nil while nobody waits
}

// New returns a monitor that knows no process. Call Start and then Serve.
func New(config Config, transport Transport) *Monitor {
	m := &Monitor{
		config: config, transport: transport, processes: map[ProcessID]*Process{}, members: map[MemberID]*Member{},
		neighbours: map[*Process]struct{}{}, suspects: map[*Process]struct{}{},
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	return m
}

// Start takes the cards of the job's processes, in order, and returns the world's members.
func (m *Monitor) Start(cards []Card, key []byte) (world []*Member) {
	NumberRanks(cards)
	m.mu.Lock()
	defer m.mu.Unlock()
	var job []*Process
	for _, card := range cards {
		process := m.admit(card, key)
		job, world = append(job, process), append(world, process.Members...)
	}
	m.self = job[m.config.Index]
	m.addGroup(GroupID{}, job)
	return world
}

// OnExpulsion has a function hear of each process that a verdict expels. It is called under the lock, as Config.Noticed is.
func (m *Monitor) OnExpulsion(expelled func(process *Process, cause string)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.expelled = expelled
}

// Serve starts to watch, once the transport can answer.
func (m *Monitor) Serve() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.serving = true
	m.keepFirstNeighbours(m.groups[0])
	m.review()
}

// admit makes a process known, or returns the one that already is.
func (m *Monitor) admit(card Card, key []byte) *Process {
	process := &Process{Card: card, key: key, living: card.Ranks, unconfirmed: card.Ranks}
	if known := m.processes[process.ID()]; known != nil {
		return known
	}
	m.processes[process.ID()] = process
	for i := range card.Ranks {
		member := &Member{ID: MemberID{card.Job, card.First + i}, Process: process}
		process.Members = append(process.Members, member)
		m.members[member.ID] = member
	}
	process.tentative = card.Job != m.config.Job
	return process
}

// Self returns this process.
func (m *Monitor) Self() *Process { return m.self }

// Member returns a known member, or nil.
func (m *Monitor) Member(id MemberID) *Member {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.members[id]
}

// Living lists the processes that have a living member, in no order.
func (m *Monitor) Living() (living []*Process) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, process := range m.processes {
		if process.living > 0 {
			living = append(living, process)
		}
	}
	return living
}

// end records a member's end, unless it has one. It raises the event, if any is named, for a failure.
func (m *Monitor) end(member *Member, end End, event string) (isNews bool) {
	if !member.end.CompareAndSwap(nil, &end) {
		return false
	}
	// A process whose ranks are all done has no use for the news.
	if event != "" && end.Fate.Failed() && m.self.living > 0 {
		m.Raise(event, member, end.Cause)
	}
	process := member.Process
	process.living--
	if end.Fate == Lost {
		m.suspects[process] = struct{}{}
	} else {
		process.unconfirmed--
		m.tellGroupsOfEnd(process)
	}
	m.transport.Ended(member)
	if process.living == 0 {
		m.stopWatching(process)
		m.reviewSoon()
		m.notify()
	}
	return true
}

// Raise publishes and logs an event, about a member if one is given. It takes no lock of the monitor's.
func (m *Monitor) Raise(event string, about *Member, cause string) {
	payload, attributes := "", []any{"cause", cause}
	if about != nil {
		payload, attributes = faults.RankPayload(about.ID.Job, about.ID.Rank), append(attributes, "member", about.ID.String())
	}
	switch event {
	case faults.Resources, faults.Other, faults.Expelled, faults.QuorumLost:
		payload = strings.TrimSpace(payload + " " + cause)
		payload = strings.ToValidUTF8(payload[:min(len(payload), faults.MaxPayload)], "")
	}
	m.config.Logger.Warn(event, attributes...)
	_ = m.config.Bus.Publish(faults.Event{Name: event, Payload: payload}) // fails only once the bus is closed
}

// notify has those in await look again.
func (m *Monitor) notify() {
	if m.waiting != nil {
		close(m.waiting)
		m.waiting = nil
	}
}

// await returns once a condition holds. It is called with mu held, and gives it up while it waits.
func (m *Monitor) await(ctx context.Context, holds func() bool) error {
	for !holds() && m.ctx.Err() == nil {
		if err := ctx.Err(); err != nil {
			return err
		}
		if m.waiting == nil {
			m.waiting = make(chan struct{})
		}
		changed := m.waiting
		m.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		case <-m.ctx.Done():
		}
		m.mu.Lock()
	}
	return nil
}

// spawn runs a task that Close waits for, unless Close has been called. mu must be held.
func (m *Monitor) spawn(task func()) (started bool) {
	if m.ctx.Err() != nil {
		return false
	}
	m.tasks.Go(task)
	return true
}

// Close drops every connection. It must come before the transport closes its
// listeners, so that a lifeline is never left to end as if by a death.
func (m *Monitor) Close() {
	m.mu.Lock()
	m.cancel()
	m.mu.Unlock()
	m.tasks.Wait()
}
