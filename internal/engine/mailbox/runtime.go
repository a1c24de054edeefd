package mailbox

import (
	"context"
	"time"
)

// Runtime gives a rank its time and its turns. It is Go's, or the simulator's.
type Runtime interface {
	Clock
	// NewScheduler is called once for each mailbox, which has its endpoint by then.
	NewScheduler(m *Mailbox) Scheduler
}

// Scheduler decides which goroutine runs one mailbox, and when.
type Scheduler interface {
	// Notify says, from any goroutine, that the mailbox has work.
	Notify()
	// Await is [Mailbox.Await].
	Await(ctx context.Context, s *Signal, condition Condition) error
	// Concurrent reports whether the rank runs beside its program. If not, nothing may wait
	// for it other than in Await, and no work of the rank's may be left to another goroutine.
	Concurrent() bool
}

// Waker ends a waiter's sleep. It must not block.
type Waker interface{ Wake() }

// Suspend is how a Scheduler of another package waits. It gives the mailbox up for
// the length of sleep, and meanwhile has waker told of each Raise and Nudge.
func (m *Mailbox) Suspend(waker Waker, sleep func()) {
	m.watching = append(m.watching, waker)
	m.sleepers++
	m.mu.Unlock()
	sleep()
	m.Enter()
	m.sleepers--
	m.stopWatching(waker)
}

// Clock is a rank's source of time, and of the goroutines that time and contexts start.
type Clock interface {
	Now() time.Time
	// AfterFunc is as time.AfterFunc. f doesn't hold the mailbox.
	AfterFunc(d time.Duration, f func()) Timer
	// AfterDone is as context.AfterFunc.
	AfterDone(ctx context.Context, f func()) (stop func() bool)
}

// Timer is as time.Timer.
type Timer interface {
	Reset(d time.Duration) bool
	Stop() bool
}

// GoRuntime is the Runtime of real time and of goroutines.
type GoRuntime struct{}

// Now implements Clock.
func (GoRuntime) Now() time.Time { return time.Now() }

// AfterFunc implements Clock.
func (GoRuntime) AfterFunc(d time.Duration, f func()) Timer { return time.AfterFunc(d, f) }

// AfterDone implements Clock.
func (GoRuntime) AfterDone(ctx context.Context, f func()) (stop func() bool) {
	return context.AfterFunc(ctx, f)
}

// NewScheduler implements Runtime.
func (GoRuntime) NewScheduler(m *Mailbox) Scheduler { return (*goScheduler)(m) }

// goScheduler moves a mailbox through the three states of the package comment.
type goScheduler Mailbox

// Concurrent implements Scheduler.
func (*goScheduler) Concurrent() bool { return true }
