package mailbox

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/network/transport"
	"github.com/troupe/troupe/internal/sys"
)

const (
	// A round of polls lasts at least this long, which bounds a spin where the clock is a fake one.
	shortestRound = 100 * time.Nanosecond
	// A round that gave the CPU away counts as this long, since the rest was another process's time.
	yieldedRound = time.Microsecond
	// After this long a waiter suspects that what it awaits needs its CPU.
	patience   = 5 * time.Microsecond
	spreadOdds = 16
)

// Signal is something that goroutines can wait for. The zero value is not raised.
type Signal struct {
	Raised bool
	// RunsOperators says that its waiters have passed an operator of their own, and so may run one.
	RunsOperators bool
	sleepers      *sleeper
}

// Condition is something to wait for that has no Signal.
type Condition interface {
	Met() bool
	// Sleep makes sure that the mailbox has work, or a Signal is raised, once the condition is met.
	Sleep()
}

// When is a Condition that only work in the mailbox can meet.
type When func() bool

// Met implements Condition.
func (w When) Met() bool { return w() }

// Sleep implements Condition.
func (When) Sleep() {}

type sleeper struct {
	wake chan struct{}
	next *sleeper
}

func (s *sleeper) Wake() { ring(s.wake) }

// Raise ends the waits for s.
func (m *Mailbox) Raise(s *Signal) {
	s.Raised = true
	if m.sleepers > 0 {
		m.wakeFor(s)
	}
}

func (m *Mailbox) wakeFor(s *Signal) {
	for asleep := s.sleepers; asleep != nil; asleep = asleep.next {
		asleep.Wake()
	}
	m.Nudge()
}

// Nudge has the waiters look at their conditions again.
func (m *Mailbox) Nudge() {
	for _, waiter := range m.watching {
		waiter.Wake()
	}
}

func over(s *Signal, condition Condition) bool {
	return s.Raised || condition != nil && condition.Met()
}

// Await runs the mailbox until s is raised or the condition, if any, is met.
// If ctx ends first, it returns ctx's error. Others may enter meanwhile.
func (m *Mailbox) Await(ctx context.Context, s *Signal, condition Condition) error {
	return m.scheduler.Await(ctx, s, condition)
}

// Await implements Scheduler. The waiter polls for a while, and then sleeps.
func (g *goScheduler) Await(ctx context.Context, s *Signal, condition Condition) error {
	m, spins := (*Mailbox)(g), false
	defer func() { // a user's operator may end the goroutine
		if spins {
			m.spinning = false
		}
		if !m.spinning && (!m.timing || m.sleepers > 0 || m.state.Load() != attended) {
			m.passOn()
		}
	}()
	for !over(s, condition) {
		outcome := notPolled
		if !m.spinning { // otherwise another waiter polls for both
			m.attend()
			spins, m.spinning, m.returned = true, true, true
			outcome = m.spin(ctx, s, condition)
			if outcome == ended {
				return nil
			}
			spins, m.spinning = false, false
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		slept := m.park(ctx, s, condition)
		if outcome != notPolled {
			m.forecast.record(outcome == outlasted || slept >= m.Settings.Spin)
		}
	}
	return nil
}

// passOn leaves the mailbox in good hands when a waiter goes.
func (m *Mailbox) passOn() {
	switch {
	case m.closed:
	case m.sleepers > 0:
		m.rest(parked)
		m.host.Resting()
	case m.Settings.HandOff == 0:
		m.rest(unattended)
		m.host.Resting()
	default:
		m.attend()
		if !m.timing {
			m.startTimer()
		}
	}
}

func (m *Mailbox) attend() {
	if m.state.Load() != attended {
		m.state.Store(attended)
		m.Endpoint.Wake()
	}
}

// How the polling of a wait has gone.
const (
	notPolled = iota
	ended     // the wait is over
	outlasted // polling has had all its time
	cutShort  // it was not expected to pay
)

// spin polls for a while, and returns how that has gone.
func (m *Mailbox) spin(ctx context.Context, s *Signal, condition Condition) int {
	polling, budget := m.Endpoint.Polling(), m.Settings.Spin
	outnumbered := m.localRanks > m.threads
	polls := 1
	switch {
	case polling == transport.PollNever:
		budget = 0
	case outnumbered || budget == 0 || polling == transport.PollCrowded:
	case polling == transport.PollSockets:
		polls = 8
	default:
		polls = 64
	}
	var first, last, spent time.Duration
	for rounds := 0; ; rounds++ {
		worked := false
		for range polls {
			polled := m.Endpoint.Poll()
			if polled {
				worked = true
				m.report(s.RunsOperators)
			}
			if over(s, condition) {
				if rounds > 0 {
					m.Waited += last - first
					m.forecast.record(false)
				}
				return ended
			}
			if !polled {
				sys.Pause()
			}
		}
		if ctx.Err() != nil {
			break
		}
		now := time.Since(m.began)
		switch {
		case rounds == 0:
			first = now
			if !worked && budget > 0 && !m.forecast.pollingPays() {
				return cutShort
			}
		case worked:
			spent = 0
		case polling == transport.PollCrowded && !outnumbered:
			spent += yieldedRound
		default:
			spent += max(now-last, shortestRound)
		}
		last = now
		if !worked && spent >= budget {
			break
		}
		madeWay := m.makeWay()
		if !madeWay && !worked {
			m.yield(polling, outnumbered, spent)
		}
	}
	m.Waited += last - first
	return outlasted
}

func (m *Mailbox) yield(polling transport.Polling, outnumbered bool, spent time.Duration) {
	// With a processor idle, Gosched wakes a thread, which takes a CPU from another rank.
	if outnumbered || m.localRanks == m.threads && spent >= patience {
		runtime.Gosched()
	}
	if polling == transport.PollCrowded {
		sys.Yield()
	} else if spent >= patience && !outnumbered {
		before := time.Since(m.began)
		sys.Yield()
		// Another thread has had this CPU. If it is a rank's, it sees the same, so chance picks the one that moves.
		if time.Since(m.began)-before >= patience && rand.IntN(spreadOdds) == 0 {
			sys.Spread()
		}
	}
}

// park sleeps until there may be something to do, and returns for how long.
func (m *Mailbox) park(ctx context.Context, s *Signal, condition Condition) (slept time.Duration) {
	if m.sought != nil {
		m.answer(s, condition)
	}
	if condition != nil {
		condition.Sleep()
		if condition.Met() {
			return 0
		}
	}
	m.host.Resting()
	if !m.spinning {
		m.state.Store(parked)
		idle := m.Endpoint.Sleep()
		if !idle {
			return 0
		}
	}
	asleep := m.spare
	if asleep == nil {
		asleep = &sleeper{wake: make(chan struct{}, 1)}
	}
	m.spare, asleep.next, s.sleepers = asleep.next, s.sleepers, asleep
	if condition != nil {
		m.watching = append(m.watching, asleep)
	}
	m.sleepers++
	m.Parks++
	since := time.Since(m.began)
	m.mu.Unlock()
	select {
	case <-asleep.wake:
	case <-m.bell:
	case <-ctx.Done():
	}
	m.Enter()
	slept = time.Since(m.began) - since
	m.Waited += slept
	m.sleepers--
	if condition != nil {
		m.stopWatching(asleep)
	}
	at := &s.sleepers
	for *at != asleep {
		at = &(*at).next
	}
	*at, asleep.next, m.spare = asleep.next, m.spare, asleep
	select {
	case <-asleep.wake:
	default:
	}
	return slept
}

func (m *Mailbox) stopWatching(waiter Waker) {
	at := slices.Index(m.watching, waiter)
	m.watching = slices.Delete(m.watching, at, at+1)
}
