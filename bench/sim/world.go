package sim

import (
	"context"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/network/transport"
)

const (
	// pollTime is what Iprobe takes, so that a loop around it lets time pass.
	pollTime = time.Microsecond
	// After inquirySeconds in which no call has ended, the ranks ask those they await, as real ones do.
	inquirySeconds = 0.1
)

// world runs a job's tasks, one at a time, and moves time on when all are asleep.
type world struct {
	platform  Platform
	tasks     []*task
	observers []func(calls.Record) // the user's

	clock      atomic.Int64 // a time.Duration
	progressed atomic.Bool  // a call, a computation or a body has ended

	// These belong to the goroutine of Run.
	agenda       agenda
	courier      *courier
	lastProgress float64
	inquired     bool // since the last progress
	exhausted    bool // and nothing else was under way then
	stopped      error

	// Taking turns orders everything in a body that keeps the rules. The lock is for one that doesn't.
	mu      sync.Mutex
	yielded sync.Cond
	running *task
	living  int
	news    news
}

// news is what the ranks have asked for since the world last looked.
type news struct {
	ready   []*task
	parcels []transport.Parcel
	pauses  []pause
	misuse  error
}

type pause struct {
	length time.Duration
	end    func()
}

func newWorld(platform Platform, job Job) *world {
	w := &world{platform: platform, living: job.Ranks}
	w.yielded.L, w.agenda.random = &w.mu, rand.New(rand.NewPCG(job.Seed, 0))
	w.courier = newCourier(&platform, job.Ranks, &w.agenda, func(rank int) bool { return w.tasks[rank].crashed.Load() })
	for rank := range job.Ranks {
		w.tasks = append(w.tasks, newTask(w, rank))
	}
	for _, kill := range job.Kills {
		w.agenda.at(kill.At.Seconds(), func() { w.tasks[kill.Rank].crash(errKilled, true) })
	}
	return w
}

func (w *world) elapsed() time.Duration { return time.Duration(w.clock.Load()) }
func (w *world) date() time.Time        { return time.Unix(0, w.clock.Load()).UTC() }

// adapt puts a configuration's ranks in this world.
func (w *world) adapt(config core.Config) core.Config {
	w.observers = slices.Clip(config.Observers)
	config.Launched, config.Observers = false, append(w.observers, w.observe)
	config.Platform = virtual{w}
	return config
}

func (w *world) observe(call calls.Record) {
	if call.Op == "Iprobe" {
		w.tasks[call.WorldRank].pause(pollTime)
	} else {
		w.progressed.Store(true)
	}
}

func (w *world) carry(parcel transport.Parcel) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.news.parcels = append(w.news.parcels, parcel)
}

// run returns when every task has finished.
func (w *world) run(ctx context.Context) {
	w.agenda.ringUntil(0)
	for w.takeNews() {
		switch {
		case w.stopped == nil && ctx.Err() != nil:
			w.stop(ctx.Err())
		case w.agenda.step():
		case len(w.courier.flowing) > 0 || len(w.agenda.later) > 0:
			w.advance()
		case !w.exhausted:
			w.exhausted = true
			w.inquire()
		case w.stopped == nil:
			w.stop(w.deadlock())
		default:
			w.rouse()
		}
	}
}

// takeNews reports whether any task is left.
func (w *world) takeNews() bool {
	w.mu.Lock()
	for _, t := range w.news.ready {
		w.agenda.turns = append(w.agenda.turns, t.resume)
	}
	for _, p := range w.news.pauses {
		w.agenda.at(w.courier.now+p.length.Seconds(), p.end)
	}
	unrouted := w.courier.sendAll(w.news.parcels)
	clear(w.news.parcels)
	misuse, living := w.news.misuse, w.living
	w.news = news{ready: w.news.ready[:0], parcels: w.news.parcels[:0], pauses: w.news.pauses[:0]}
	w.mu.Unlock()
	if misuse != nil { // it replaces a deadlock, which it may have feigned
		w.stop(misuse)
	} else if unrouted != nil && w.stopped == nil {
		w.stop(unrouted)
	}
	if w.progressed.Swap(false) {
		w.lastProgress, w.inquired, w.exhausted = w.courier.now, false, false
	}
	return living > 0
}

// advance moves time on to whatever happens next.
func (w *world) advance() {
	inquireAt := math.Inf(1)
	if !w.inquired {
		inquireAt = w.lastProgress + inquirySeconds
	}
	w.courier.travel(min(w.agenda.nextAlarm(), inquireAt))
	now := w.courier.now
	w.clock.Store(int64(duration(now)))
	w.agenda.ringUntil(now + w.courier.instant())
	if now >= inquireAt {
		w.inquire()
	}
}

// inquire finds the waits that only a question would end, such as in collectives that don't match.
func (w *world) inquire() {
	w.inquired = true
	for _, t := range w.tasks {
		t.comm.Inquire()
	}
}

func (w *world) deadlock() *Deadlock {
	d := &Deadlock{At: duration(w.lastProgress)}
	for _, t := range w.tasks {
		for _, wait := range t.comm.Waits() {
			d.Waits = append(d.Waits, Wait(wait))
		}
	}
	return d
}

// stop crashes every rank.
func (w *world) stop(cause error) {
	w.stopped = cause
	for _, t := range w.tasks {
		t.crash(errStopped, false)
	}
}

// rouse wakes the goroutines of a stopped run that have missed a wake-up by running out of turn.
func (w *world) rouse() {
	runtime.Gosched()
	for _, t := range w.tasks {
		t.Ready()
	}
}
