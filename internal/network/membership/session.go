package membership

import (
	"bufio"
	"context"
	"errors"
	"net"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network"
	"github.com/troupe/troupe/internal/network/auth"
	"github.com/troupe/troupe/internal/sys"
)

const (
	maxPacketBytes = 64 << 20
	// lastWordTime bounds the write that tells a process that it is given up.
	lastWordTime = time.Second
	// relayTime is how long the goodbye of a process that has only just become a neighbour may still be on its way.
	relayTime = 3 * time.Second
	// headStart is how long one end of a pair leaves the first dial to the other.
	headStart = 250 * time.Millisecond
)

// The places in contact.sessions.
const (
	dialledSession = iota
	acceptedSession
)

// packet is all that passes over a control connection, in either direction. Each is also a heartbeat.
type packet struct {
	Facts   []fact        `msgpack:",omitempty"`
	Sent    uint64        `msgpack:",omitempty"` // the position in the sender's journal that Facts reach
	More    bool          `msgpack:",omitempty"` // the journal goes on beyond that
	Ack     uint64        `msgpack:",omitempty"` // the position reached in the receiver's journal
	WantAck bool          `msgpack:",omitempty"`
	Groups  []groupGossip `msgpack:",omitempty"`
	Refusal string        `msgpack:",omitempty"` // the sender's last word: it has given the receiver up
	// Age is the session's at the sender. Echo is the latest Age that it has received, plus the time since.
	Age, Echo time.Duration `msgpack:",omitempty"`
}

// session is one control connection. Its fields are under Monitor.mu.
type session struct {
	conn    net.Conn
	process *Process
	close   context.CancelFunc
	wake    chan struct{}

	silent   int    // ticks since anything came
	due      bool   // a packet must go, even an empty one
	asksBeat bool   // it must ask for an answer, since the other end's own heartbeats are too rare
	sent     uint64 // position in the journal
	asked    uint64 // likewise, for which an acknowledgement has been asked
	gossiped map[*group]uint64

	opened      time.Time
	theirOpened time.Time // by this clock, and late by the way that the last packet took; zero before the first
}

func (s *session) rouse() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *session) tick(late bool, peerTimeout time.Duration) {
	s.silent, s.due, s.asksBeat = CountSilence(s.silent, late), true, s.process.PeerTimeout > peerTimeout
	s.rouse()
	// A frozen process should find its verdict waiting when it wakes, so this comes well after that.
	if s.silent > 2*OverdueTicks {
		s.close()
	}
}

// finish has the writer send its last word.
func (s *session) finish() {
	_ = s.conn.SetWriteDeadline(time.Now().Add(lastWordTime)) // it fails only if the connection is closed
	s.rouse()
}

func (m *Monitor) wakeSessions(chosen func(*Process) bool) {
	for process := range m.neighbours {
		for _, s := range process.sessions {
			if s != nil && chosen(process) {
				s.rouse()
			}
		}
	}
}

// Answer takes over an authenticated connection that another monitor has dialled.
func (m *Monitor) Answer(conn net.Conn, from ProcessID, purpose Purpose) {
	m.mu.Lock()
	process, taken := m.processes[from], false
	switch {
	case process == nil || process == m.self: // it may know of this one a little sooner, and will dial again
	case purpose == ForLifeline:
		taken = m.holdLifeline(conn, process)
	default:
		m.confirm(process)
		taken = m.openSession(conn, process, acceptedSession)
	}
	m.mu.Unlock()
	if !taken {
		conn.Close()
	}
}

// keepSession dials a process whenever it has no session or is silent, until ctx ends.
func (m *Monitor) keepSession(ctx context.Context, process *Process, redial <-chan struct{}) {
	pace := network.NewPace(m.config.Stack, m.config.PeerTimeout)
	m.mu.Lock()
	defers := process.dialsFirst && !process.hasSession()
	m.mu.Unlock()
	if defers {
		select {
		case <-m.config.Stack.After(min(headStart, m.tickInterval())):
		case <-redial:
		case <-ctx.Done():
		}
	}
	for watchedSince := time.Now(); ctx.Err() == nil; {
		m.mu.Lock()
		connected, silent := process.hasSession(), process.silent
		expectsGoodbye := process.informed || !m.isGrouped(process) || time.Since(watchedSince) > m.relayTime()
		m.mu.Unlock()
		gone := m.hasExited(ctx, process)
		switch {
		case connected && silent <= RedialTicks:
		case gone && expectsGoodbye:
			m.confirmDeath(ctx, process)
			return
		case !m.dialSession(ctx, process, pace, gone):
			if !expectsGoodbye {
				pace.Slow() // it has most likely finished, and the news is on its way
			}
			pace.Pause(ctx)
			continue
		}
		began := time.Now()
		select {
		case <-redial:
		case <-ctx.Done():
		}
		// A death is confirmed before the pause, which Go's timers stretch to a millisecond.
		if !m.hasExited(ctx, process) {
			pace.Lasted(ctx, time.Since(began))
		}
	}
}

// hasExited reports whether a process has no session, and a kernel that both share says that it is gone.
func (m *Monitor) hasExited(ctx context.Context, process *Process) bool {
	m.mu.Lock()
	connected := process.hasSession()
	m.mu.Unlock()
	return !connected && ctx.Err() == nil && m.transport.SharesKernel(process) && m.transport.KernelRefuses(ctx, process)
}

func (m *Monitor) relayTime() time.Duration { return min(relayTime, m.config.PeerTimeout) }

func (m *Monitor) confirmDeath(ctx context.Context, process *Process) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if ctx.Err() == nil {
		m.died(death{Process: process.ID(), Cause: "its process is gone"})
	}
}

// dialSession makes one attempt. gone says that the kernel has just refused the process's Unix socket.
func (m *Monitor) dialSession(ctx context.Context, process *Process, pace *network.Pace, gone bool) (connected bool) {
	attempt, cancel := pace.Attempt(ctx)
	conn, err := m.transport.Call(attempt, process, ForControl)
	cancel()
	m.mu.Lock()
	connected = err == nil && ctx.Err() == nil && m.openSession(conn, process, dialledSession)
	if err != nil && ctx.Err() == nil {
		m.dialFailed(process, errors.Is(err, sys.ErrConnectionRefused), gone)
	}
	m.mu.Unlock()
	if err == nil && !connected {
		conn.Close()
	}
	return connected
}

func (m *Monitor) dialFailed(process *Process, refused, gone bool) {
	first := !process.unanswered
	if first || !refused {
		process.refusedSince = time.Now()
	}
	process.unanswered, process.absent = true, gone || time.Since(process.refusedSince) > m.relayTime()
	if first {
		m.review() // another takes its place meanwhile
	}
	m.notify()
}

// openSession replaces the session in one place, and reports false if the monitor is closed.
func (m *Monitor) openSession(conn net.Conn, process *Process, place int) bool {
	ctx, cancel := context.WithCancel(m.ctx)
	s := &session{
		conn: conn, process: process, close: cancel, wake: make(chan struct{}, 1),
		due: true, sent: process.acked, gossiped: map[*group]uint64{}, opened: time.Now(),
	}
	if !m.spawn(func() { m.write(ctx, s) }) {
		cancel()
		return false
	}
	m.spawn(func() { m.read(ctx, s, place) })
	if old := process.sessions[place]; old != nil {
		old.close()
	}
	process.sessions[place] = s
	m.neighbours[process] = struct{}{}
	m.startTicking()
	if process.refusal != "" {
		s.finish()
	}
	return true
}

// write sends packets until ctx ends, and then closes the connection.
func (m *Monitor) write(ctx context.Context, s *session) {
	defer s.conn.Close()
	// An end must interrupt a write that is stuck, yet leave time for a last word.
	defer context.AfterFunc(ctx, func() { _ = s.conn.SetWriteDeadline(time.Now().Add(reviewDelay)) })()
	for {
		m.mu.Lock()
		p, due := m.nextPacket(s)
		m.mu.Unlock()
		last := p.Refusal != ""
		if ctx.Err() != nil && !last {
			return
		}
		if due && auth.WriteMessage(s.conn, p) != nil {
			<-ctx.Done() // the reader goes on, since the other end's last word may still be there
			return
		}
		if last {
			return
		}
		if !p.More {
			select {
			case <-s.wake:
			case <-ctx.Done():
			}
		}
	}
}

// nextPacket takes what a session has yet to send. Gossip follows the facts, so
// that no view drops a process before the receiver has heard how it ended.
func (m *Monitor) nextPacket(s *session) (p packet, due bool) {
	process := s.process
	p.Ack, p.Refusal, p.Age = process.received, process.refusal, time.Since(s.opened)
	if !s.theirOpened.IsZero() {
		p.Echo = time.Since(s.theirOpened)
	}
	if p.Refusal == "" {
		p.Facts, p.Sent, p.More = m.journal.after(s.sent, process)
		p.WantAck = s.asksBeat || m.journal.flushed > max(s.asked, process.acked)
	}
	for _, g := range m.groups {
		since := s.gossiped[g]
		if p.More || !g.has(process) || since == g.machine.Version() {
			continue
		}
		news := groupGossip{ID: g.id, Gossip: g.machine.Gossip(since)}
		if since == 0 && g.id != (GroupID{}) {
			for _, founder := range g.processes {
				news.Founders = append(news.Founders, founder.ID())
			}
		}
		p.Groups, s.gossiped[g] = append(p.Groups, news), g.machine.Version()
	}
	urgent := m.journal.urgent > s.sent && len(p.Facts) > 0
	due = s.due || urgent || p.More || p.WantAck || len(p.Groups) > 0 || p.Refusal != ""
	if due {
		s.due, s.sent, s.asksBeat = p.More, p.Sent, false
		if p.WantAck {
			s.asked = p.Sent
		}
	}
	if len(s.gossiped) > len(m.groups) {
		for g := range s.gossiped {
			if m.findGroup(g.id) != g {
				delete(s.gossiped, g)
			}
		}
	}
	return p, due
}

func (m *Monitor) read(ctx context.Context, s *session, place int) {
	process, err := s.process, error(nil)
	for input := bufio.NewReaderSize(s.conn, 512); err == nil; {
		var p packet
		p, err = auth.ReadMessage[packet](input, maxPacketBytes)
		m.mu.Lock()
		if err == nil && process.refusal == "" && ctx.Err() == nil {
			err = m.receive(s, place, &p)
		}
		if errors.Is(err, faults.ErrMismatch) {
			m.broken(process, "it broke the protocol: "+err.Error())
		}
		m.mu.Unlock()
	}
	s.close()
	m.mu.Lock()
	defer m.mu.Unlock()
	if process.sessions[place] == s {
		process.sessions[place] = nil
		m.prune(process)
		m.notify()
	}
	process.kick()
}

func (m *Monitor) receive(s *session, place int, p *packet) error {
	process := s.process
	s.silent, process.silent, process.hinted, process.unanswered, process.absent = 0, 0, false, false, false
	// Both ends may have dialled. The one that comes later in the order gives its connection up.
	if spare := process.sessions[dialledSession]; spare != nil && place == acceptedSession && process.precedes(m.self) {
		spare.close()
	}
	for _, f := range p.Facts {
		m.learn(f, process)
	}
	process.received, process.acked = max(process.received, p.Sent), max(process.acked, p.Ack)
	m.journal.acked = max(m.journal.acked, p.Ack)
	process.informed = process.informed || process.stopWatch != nil && !p.More && p.Refusal == ""
	s.theirOpened = time.Now().Add(-p.Age)
	if p.Echo != 0 {
		m.timeRoundTrip(process, time.Since(s.opened)-p.Echo)
	}
	if p.WantAck {
		s.due = true
		s.rouse()
	}
	for _, news := range p.Groups {
		if err := m.takeGossip(process, news); err != nil {
			return err
		}
	}
	if len(p.Groups) > 0 || len(m.suspects) > 0 || len(p.Facts) > 0 {
		m.judge()
	}
	if p.Refusal != "" {
		m.broken(process, "it has given this process up: "+p.Refusal)
	}
	m.notify()
	return nil
}
