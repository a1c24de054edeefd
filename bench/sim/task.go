package sim

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/core"
)

// task is a rank's goroutine, which runs only when the world gives it a turn.
type task struct {
	world *world
	rank  int
	comm  *core.Comm

	life    context.Context // while it lasts, the rank delivers its last messages
	endLife context.CancelFunc
	cancel  context.CancelFunc // the body's context
	crashed atomic.Bool

	// Under world.mu.
	resumed    sync.Cond
	turns      uint64
	asleep     bool
	queued     bool  // its next turn is on the agenda
	alerted    bool  // there was work for it while it wasn't asleep
	crashCause error // what it is to crash with, at its next turn
	returned   bool
	finished   bool
	outcome    RankOutcome
}

type taskKey struct{}

func taskOf(ctx context.Context) *task {
	t, _ := ctx.Value(taskKey{}).(*task)
	return t
}

func newTask(w *world, rank int) *task {
	t := &task{world: w, rank: rank, asleep: true}
	t.resumed.L = &w.mu
	t.life, t.endLife = context.WithCancel(context.Background())
	return t
}

func (t *task) start(ctx context.Context, c *core.Comm, body func(context.Context, *comm.Comm) error) {
	ctx, t.cancel = context.WithCancel(context.WithValue(ctx, taskKey{}, t))
	t.comm = c
	t.Ready()
	go func() {
		t.world.mu.Lock()
		t.awaitTurn(0)
		c.Drive(ctx, func(ctx context.Context, c *core.Comm) error {
			defer t.noteReturn()
			if t.crashed.Load() {
				return nil // Drive reports the crash
			}
			return body(ctx, (*comm.Comm)(c))
		}, t.finish)
	}()
}

func (t *task) noteReturn() {
	w := t.world
	w.mu.Lock()
	defer w.mu.Unlock()
	t.returned, t.outcome.Time = true, w.elapsed()
	w.progressed.Store(true)
}

func (t *task) finish(err error) {
	t.cancel()
	t.endLife()
	w := t.world
	w.mu.Lock()
	defer w.mu.Unlock()
	t.outcome.Err, t.finished = err, true
	w.living--
	t.turns++ // for any goroutine that the body has left waiting
	t.resumed.Broadcast()
	t.yield()
}

// Ready gives the task a turn soon, or keeps its next Suspend from sleeping.
func (t *task) Ready() {
	w := t.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if !t.asleep {
		t.alerted = true
	} else if !t.queued {
		t.queued, w.news.ready = true, append(w.news.ready, t)
	}
}

// Suspend ends the task's turn, and returns at its next.
func (t *task) Suspend() {
	w := t.world
	w.mu.Lock()
	if t.alerted || t.finished {
		t.alerted = false
		w.mu.Unlock()
		return
	}
	if w.running != t {
		w.news.misuse = errGoroutines(t.rank)
	}
	t.asleep = true
	t.yield()
	t.awaitTurn(t.turns)
}

// yield ends the task's turn, with world.mu held.
func (t *task) yield() {
	if t.world.running == t {
		t.world.running = nil
		t.world.yielded.Signal()
	}
}

// awaitTurn is called with world.mu held, and releases it.
func (t *task) awaitTurn(last uint64) {
	for t.turns == last {
		t.resumed.Wait()
	}
	crashCause := t.crashCause
	t.crashCause = nil
	t.world.mu.Unlock()
	if crashCause == nil {
		return
	}
	t.endLife()
	if !t.comm.Ending() {
		t.comm.Kill(t.life, crashCause)
	}
	t.cancel()
}

// resume gives the task a turn, and returns when that is over.
func (t *task) resume() {
	w := t.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if t.finished {
		return
	}
	t.asleep, t.queued, w.running = false, false, t
	t.turns++
	t.resumed.Broadcast()
	for w.running != nil {
		w.yielded.Wait()
	}
}

// crash ends the rank at this instant. One whose body has returned only stops
// delivering its last messages, and only if the whole run is being stopped.
func (t *task) crash(cause error, chosen bool) {
	w := t.world
	w.mu.Lock()
	if !t.returned && !t.crashed.Swap(true) {
		t.crashCause, t.outcome.Killed = cause, chosen
	}
	w.mu.Unlock()
	if !chosen {
		t.endLife()
	}
	t.Ready()
}

func (t *task) compute(d time.Duration) {
	w := t.world
	call := calls.Record{Op: "Compute", Rank: t.rank, WorldRank: t.rank, Peer: faults.None, Tag: faults.None, Start: w.date()}
	t.comm.CancelExpired()
	t.pause(d)
	call.End = w.date()
	w.progressed.Store(true)
	for _, observe := range w.observers {
		observe(call)
	}
}

// pause lets virtual time pass, and runs the mailbox meanwhile as the dispatcher would.
func (t *task) pause(d time.Duration) {
	var over atomic.Bool
	w := t.world
	w.mu.Lock()
	w.news.pauses = append(w.news.pauses, pause{d, func() {
		over.Store(true)
		t.Ready()
	}})
	w.mu.Unlock()
	for t.comm.Dispatch(); !over.Load() && !t.crashed.Load(); t.comm.Dispatch() {
		t.Suspend()
	}
}
