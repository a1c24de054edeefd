// Package mailbox is a rank as a Proto.Actor actor, and the mailbox that feeds it.
//
// A goroutine that waits for a message runs the mailbox itself, so nobody has
// to be woken. The mailbox is in one of three states:
//
//	attended    a waiter polls, or has just left; a timer notices if it stays away
//	parked      the waiters sleep, and new work wakes one of them
//	unattended  nobody waits, and new work schedules the dispatcher
//
// A rank's state belongs to the goroutine between [Mailbox.Enter] and [Mailbox.Leave]: a
// caller, a waiter, the dispatcher or the timer. That lock comes first. The lock of the actor's
// letters and the endpoint's lock of its posts may be taken under it, and nothing under them.
// Only a rank that breaks down holds two mailboxes, and takes the lower rank's first.
package mailbox

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"golang.org/x/sys/cpu"

	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/network/transport"
	"github.com/troupe/troupe/internal/vars"
)

const (
	attended = iota
	parked
	unattended
)

// maxBackOff is how many times longer the hand-off may take when nothing is left pending.
const maxBackOff = 8

// maxMisses is how many ticks in a row may find the mailbox held before the timer rests.
const maxMisses = 16

// Host is the rank above the mailbox. The mailbox is held during each call.
type Host interface {
	// Lost says that a peer has ended, after its last frame.
	Lost(peer *transport.Peer)
	// Broken says that the rank can't go on. It must not block.
	Broken(cause error)
	// Exited is Broken for a rank whose paths may be stuck, so that its end must not wait long for them.
	Exited(cause error)
	// Resting says that no goroutine is about to poll.
	Resting()
	// Received takes a message that another actor has sent.
	Received(ctx actor.Context)
}

// Mailbox holds a rank's state. Unless a method says otherwise, it and the
// exported fields may be used only between Enter and Leave.
type Mailbox struct {
	Engine   message.Engine
	Endpoint *transport.Endpoint
	Settings vars.Settings
	// Clock never changes, and needs no mailbox.
	Clock Clock
	// Waited is the time spent in waits that outlasted their first polls.
	Waited time.Duration
	Parks  uint64
	// RunsOperators says that the holder's goroutine may run the user's operators,
	// which can end it. It is false whenever the mailbox changes hands.
	RunsOperators bool

	host       Host
	scheduler  Scheduler
	localRanks int
	threads    int
	began      time.Time
	closed     bool

	mu       sync.Mutex
	entering atomic.Int32 // goroutines that wait for mu
	loan     atomic.Uint32
	spinning bool
	forecast forecast
	sleepers int
	watching []Waker // the sleepers that have a Condition, or that have called Suspend
	spare    *sleeper

	timer    *time.Timer
	timing   bool
	backOff  time.Duration // a multiple of the hand-off delay
	returned bool          // a waiter has been here since the last tick
	urgent   bool          // nonblocking work has been started since the last tick
	delay    atomic.Int64
	misses   atomic.Int32

	actorState

	sought map[*Signal]*Waiter // nil unless somebody has asked; see Locate

	_         cpu.CacheLinePad // what follows is used by other cores
	state     atomic.Uint32
	scheduled atomic.Bool
	bell      chan struct{}
	dispatch  func()
}

// Init readies the mailbox of one among this process's ranks. Call Spawn next.
func (m *Mailbox) Init(host Host, endpoint *transport.Endpoint, settings vars.Settings, platform Runtime) {
	m.host, m.Endpoint, m.Settings, m.Clock = host, endpoint, settings, platform
	m.scheduler = platform.NewScheduler(m)
	m.localRanks, m.threads, m.began = endpoint.Self.Process.Ranks, runtime.GOMAXPROCS(0), time.Now()
	m.bell, m.dispatch, m.backOff = make(chan struct{}, 1), m.Dispatch, 1
	m.state.Store(unattended)
	m.Engine.Init(&m.Settings)
	endpoint.Attach(m, &m.Settings)
}

// Age returns the time since Init, by the clock of Waited.
func (m *Mailbox) Age() time.Duration { return time.Since(m.began) }

// Enter takes the mailbox.
func (m *Mailbox) Enter() {
	entered := m.mu.TryLock()
	if !entered {
		m.enterSlowly()
	}
}

// TryEnter takes the mailbox if it is free, and reports whether it was.
func (m *Mailbox) TryEnter() bool { return m.mu.TryLock() }

func (m *Mailbox) enterSlowly() {
	m.entering.Add(1)
	m.mu.Lock()
	m.entering.Add(-1)
}

// Leave gives the mailbox up.
func (m *Mailbox) Leave() {
	polled := m.spinning // by a waiter that has only made way, and would keep the dispatcher from working
	if m.Bypassed {
		m.abandoned.Store(false)
	}
	m.mu.Unlock()
	if m.Endpoint.HasPost() && !polled {
		m.Notify()
	}
}

// makeWay lets other goroutines in, and reports whether there were any.
func (m *Mailbox) makeWay() bool {
	if m.entering.Load() == 0 {
		return false
	}
	m.mu.Unlock()
	runtime.Gosched()
	m.Enter()
	return true
}

// Notify implements transport.Handler.
func (m *Mailbox) Notify() { m.scheduler.Notify() }

// Notify implements Scheduler.
func (g *goScheduler) Notify() {
	m := (*Mailbox)(g)
	switch m.state.Load() {
	case parked:
		ring(m.bell)
	case unattended:
		m.schedule()
	default:
		free := m.mu.TryLock()
		if free { // otherwise the holder sees the post when it leaves
			m.mu.Unlock()
			m.schedule()
		}
	}
}

func ring(bell chan struct{}) {
	select {
	case bell <- struct{}{}:
	default:
	}
}

func (m *Mailbox) schedule() {
	already := m.scheduled.Swap(true)
	if !already {
		m.dispatcher.Schedule(m.dispatch)
	}
}

// Dispatch takes the mailbox and runs it until it has no work.
func (m *Mailbox) Dispatch() {
	m.Enter()
	defer m.Leave()
	m.scheduled.Store(false)
	m.drain()
}

// drain works until there is nothing left, or a waiter has taken over.
func (m *Mailbox) drain() {
	m.readLetters()
	for !m.closed && !m.spinning {
		worked := m.Endpoint.PollSignalled()
		if worked {
			m.report(true)
		} else {
			idle := m.state.Load() == attended || m.Endpoint.Sleep()
			if idle {
				m.noteOversized()
				return
			}
		}
		m.makeWay()
	}
}

// noteOversized has a rank trimmed whose mailbox only the dispatcher ever runs.
func (m *Mailbox) noteOversized() {
	if m.Endpoint.Oversized() && m.state.Load() == unattended {
		m.host.Resting()
	}
}

// Poll looks for work once, and reports whether there was any.
func (m *Mailbox) Poll() bool {
	worked := m.Endpoint.Poll()
	if worked {
		m.report(false)
	}
	return worked
}

// report follows a poll that found work. Operators run only now, since runtime.Goexit would leave a frame half read.
func (m *Mailbox) report(runsOperators bool) {
	m.RunsOperators = runsOperators
	m.Engine.Report()
	m.Nudge()
	m.RunsOperators = false
}

// Concurrent is [Scheduler.Concurrent]. It needs no mailbox.
func (m *Mailbox) Concurrent() bool { return m.scheduler.Concurrent() }

// MayRunOperators is RunsOperators, or true if no goroutine can be started for them.
func (m *Mailbox) MayRunOperators() bool { return m.RunsOperators || !m.Concurrent() }

// CatchUp handles what has come so far, for a caller that is not going to wait.
func (m *Mailbox) CatchUp() {
	const most = 1024 // polls, so that a flood can't hold the caller
	for polls, worked := 0, true; polls < most && worked; polls++ {
		worked = m.Poll()
	}
	m.keepListening()
}

// Attended reports whether the mailbox will be polled soon, even if nothing arrives.
func (m *Mailbox) Attended() bool { return m.state.Load() == attended }

// Hasten says that work is left pending, so that the hand-off must be prompt.
func (m *Mailbox) Hasten() {
	m.urgent = true
	if m.state.Load() != attended {
		m.host.Resting()
	} else if m.backOff > 1 {
		m.backOff = 1
		m.startTimer()
	}
}

// HandOff leaves the mailbox to the dispatcher now.
func (m *Mailbox) HandOff() {
	if m.state.Load() == attended && !m.spinning && !m.closed {
		m.rest(unattended)
	}
	m.host.Resting()
}

func (m *Mailbox) rest(state uint32) {
	m.state.Store(state)
	m.sleep()
}

// sleep makes sure that work is noticed from now on without a poll.
func (m *Mailbox) sleep() {
	idle := m.Endpoint.Sleep()
	if !idle {
		m.Notify()
	}
}

func (m *Mailbox) startTimer() {
	delay := m.backOff * m.Settings.HandOff
	m.delay.Store(int64(delay))
	m.timing = true
	if m.timer == nil {
		m.timer = time.AfterFunc(time.Hour, m.tick)
	}
	m.timer.Reset(delay)
}

func (m *Mailbox) tick() {
	entered := m.mu.TryLock()
	if !entered {
		m.tickLater() // waiting for the mailbox would disturb the goroutine that polls it
		return
	}
	defer m.Leave()
	m.misses.Store(0)
	m.timing = false
	switch {
	case m.closed || m.state.Load() != attended:
	case m.returned:
		if !m.urgent {
			m.backOff = min(2*m.backOff, maxBackOff)
		}
		m.returned, m.urgent = false, false
		m.startTimer()
		m.host.Resting()
		m.drain()
	default:
		m.backOff = 1
		m.HandOff()
		// Where the program computes on the only thread, the dispatcher would hear of what has come a time slice later.
		m.drain()
	}
}

// tickLater tries again, but not for ever: each tick is a goroutine, and
// those of many blocked ranks would keep the ranks themselves from running.
func (m *Mailbox) tickLater() {
	misses := m.misses.Add(1)
	if misses < maxMisses {
		m.timer.Reset(max(time.Duration(m.delay.Load()), time.Millisecond))
		return
	}
	m.misses.Store(0)
	m.Endpoint.Post(m.startTimer)
}

// Close closes the endpoint. The actor can still be stopped.
func (m *Mailbox) Close() {
	m.closed = true
	m.Endpoint.Close()
	if m.timer != nil {
		m.timer.Stop()
	}
}

// Lost implements transport.Handler.
func (m *Mailbox) Lost(peer *transport.Peer) { m.host.Lost(peer) }

// Broken implements transport.Handler.
func (m *Mailbox) Broken(cause error) { m.host.Broken(cause) }
