package calls

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/engine/p2p/match"
	"github.com/troupe/troupe/internal/engine/p2p/message"
)

const (
	// A call that has waited firstInquiry asks those it awaits, and again each time its age has doubled.
	firstInquiry      = 100 * time.Millisecond
	longestInquiryGap = 5 * time.Second
	// trimDelay after a burst, a rank gives back the pools and lanes that it grew. If the load
	// goes on, they cost a few allocations to make again.
	trimDelay = time.Minute
	// A round looks at every call. Pausing this long for each keeps the rounds to a small share of the time.
	pausePerCall = 10 * time.Microsecond
)

// watchdog is one timer for all that is due on a rank: inquiries, the log of slow calls, and trimming.
// It learns of calls only when the rank rests, so those that end sooner never read the clock.
type watchdog struct {
	timer   mailbox.Timer
	dueAt   time.Time // zero unless the timer is set
	trimAt  time.Time // zero unless a trim is planned
	pauseTo time.Time // no round comes before this
	stopped bool
}

// watch is what the watchdog knows of a call. The calls that have none are always the newest.
type watch struct {
	active    bool
	logged    bool
	since     time.Time
	inquireAt time.Duration   // its age when it next asks those it awaits
	stop      func() bool     // of what cancels a request when its context ends
	waiter    *mailbox.Waiter // nil until it has been asked where it is
}

// Resting says that no goroutine is about to poll, so the watchdog takes over.
func (t *Table) Resting() {
	t.watchNewCalls()
	t.planTrim()
}

func (t *Table) watchNewCalls() {
	if t.newest == nil || t.newest.watch.active {
		return
	}
	t.index() // so that Finish ends the watch
	now := t.box.Clock.Now()
	for k := t.newest; k != nil && !k.watch.active; k = k.inTable.previous {
		k.watch = watch{active: true, since: now, inquireAt: t.inquiryDelay()}
		if k.request != nil && k.Ctx.Done() != nil { // a blocking call's goroutine looks at its own context
			k.watch.stop = t.cancelWith(k.Ctx, k.request)
		}
	}
	t.wakeBy(now.Add(t.inquiryDelay()))
}

// cancelWith goes by way of the request, since the call may have been recycled by the time that ctx ends.
func (t *Table) cancelWith(ctx context.Context, q *Request) (stop func() bool) {
	return t.box.Clock.AfterDone(ctx, func() {
		t.box.Endpoint.Post(func() {
			if !q.finished() {
				q.progress().call.Cancel(ctx.Err())
			}
		})
	})
}

func (t *Table) slowCall() time.Duration {
	if t.box.Settings.SlowCall == 0 {
		return 100 * 365 * 24 * time.Hour
	}
	return t.box.Settings.SlowCall
}

// inquiryDelay is when a call first asks, so that the answers are there before it is logged as slow.
func (t *Table) inquiryDelay() time.Duration { return min(firstInquiry, t.slowCall()/2) }

// Retune applies a new slow_call to the calls that are already waiting.
func (t *Table) Retune() {
	if t.oldest != nil && t.oldest.watch.active {
		t.wakeBy(t.oldest.watch.since)
	}
}

// StopWatchdog is for a rank that is ending.
func (t *Table) StopWatchdog() {
	t.watchdog.stopped = true
	if t.watchdog.timer != nil {
		t.watchdog.timer.Stop()
	}
}

func (t *Table) wakeBy(deadline time.Time) {
	w := &t.watchdog
	if deadline.Before(w.pauseTo) {
		deadline = w.pauseTo
	}
	if w.stopped || !w.dueAt.IsZero() && !w.dueAt.After(deadline) {
		return
	}
	if w.timer == nil {
		wake := t.wake
		w.timer = t.box.Clock.AfterFunc(time.Hour, func() { t.box.Endpoint.Post(wake) })
	}
	w.dueAt = deadline
	w.timer.Reset(deadline.Sub(t.box.Clock.Now()))
}

func (t *Table) wake() {
	t.watchdog.dueAt = time.Time{}
	now := t.box.Clock.Now()
	var pause time.Duration
	for range t.All() {
		pause += pausePerCall
	}
	t.watchdog.pauseTo = now.Add(pause)
	t.trimIfDue(now)
	// Each round looks at every call, so calls that come due one after another have to share one.
	again := func(due time.Time) { t.wakeBy(now.Add(max(due.Sub(now), t.inquiryDelay()))) }
	var partners partners
	unmatched := sync.OnceValue(t.describeUnmatched)
	for k := range t.All() {
		w := &k.watch
		if !w.active {
			continue
		}
		age := now.Sub(w.since)
		inquires, logs := !k.Kind.IsTransfer() && age >= w.inquireAt, !w.logged && age >= t.slowCall()
		if partners == nil && (inquires || logs) {
			partners = t.partners()
		}
		if inquires {
			w.inquireAt = age + min(age, longestInquiryGap)
			direct, _ := partners.awaitedBy(k)
			k.Work.Inquire(direct)
		}
		if logs && w.active {
			w.logged = true
			if !t.waitsForWork(k) || unmatched() != "" {
				_, ultimate := partners.awaitedBy(k)
				t.logSlow(k, ultimate, age, unmatched())
			}
		}
		if w.active && !w.logged && w.waiter == nil && t.box.Settings.SlowCall > 0 {
			// The waiter is asked for its line at half time, so that the answer is there for the log.
			if half := t.slowCall() / 2; age < half {
				again(w.since.Add(half))
			} else if k.HasWaiter() {
				k.locate()
			}
		}
		if !k.Kind.IsTransfer() {
			again(w.since.Add(w.inquireAt))
		}
		if !w.logged && t.box.Settings.SlowCall > 0 {
			again(w.since.Add(t.box.Settings.SlowCall))
		}
	}
}

// waitsForWork reports whether a call is a receive that nothing has been sent to, as a server's or a worker's is
// for hours. One that names its sender may as well be part of a deadlock, which whoever sets slow_call wants to hear of.
func (t *Table) waitsForWork(k *Call) bool {
	receive, ok := k.Work.(interface{ Unmatched() bool })
	return k.Kind == Receive && ok && receive.Unmatched() && (k.Note.Peer == match.Any || !t.box.Settings.SlowCallIsSet())
}

func (t *Table) describeUnmatched() string {
	if t.config.Unmatched == nil {
		return ""
	}
	return t.config.Unmatched()
}

func (t *Table) logSlow(k *Call, awaited []int, age time.Duration, unmatched string) {
	logger := t.config.Logger
	if t.box.Settings.SlowCallIsSet() {
		logger = cmp.Or(t.config.AskedFor, logger)
	}
	attrs := []slog.Attr{
		slog.String("op", k.Note.Op), slog.String("communicator", k.Scope.Name), slog.Int("rank", k.Scope.Rank),
		slog.Int("tag", k.Note.Tag), slog.Any("awaits", awaited), slog.Duration("waited", age.Round(time.Millisecond)),
		slog.Int("world_rank", t.config.WorldRank),
	}
	if position, _ := k.Waiter(); position.At.File != "" {
		attrs = append(attrs, slog.String("at", position.At.String()))
	}
	if unmatched != "" {
		attrs = append(attrs, slog.String("unmatched", unmatched))
	}
	logger.LogAttrs(context.Background(), slog.LevelWarn, "slow call", attrs...)
}

// InquireAll has each call ask those it awaits, without waiting for the watchdog.
func (t *Table) InquireAll() {
	partners := t.partners()
	for k := range t.All() {
		if !k.Kind.IsTransfer() {
			direct, _ := partners.awaitedBy(k)
			k.Work.Inquire(direct)
		}
	}
	t.box.Engine.Report()
}

// partners has the ranks that the engine's pending operations wait for, by their owners.
type partners map[message.Owner][]int

func (t *Table) partners() partners {
	all := partners{}
	for op := range t.box.Engine.Pending() {
		if op.Partner != nil {
			all[op.Owner] = append(all[op.Owner], op.Partner.Rank)
		}
	}
	return all
}

func (all partners) awaitedBy(k *Call) (direct, ultimate []int) {
	var own []int
	if owner, owns := k.Work.(message.Owner); owns {
		own = slices.Compact(slices.Sorted(slices.Values(all[owner])))
	}
	return k.Work.Awaits(own)
}

// Pending is a call that has not ended.
type Pending struct {
	Call             *Call // valid while the mailbox is held
	Op               string
	Scope            *Scope
	Tag              int
	Direct, Ultimate []int // see Work.Awaits
	Waited           time.Duration
}

// ListPending describes the pending calls, oldest first.
func (t *Table) ListPending() (pending []Pending) {
	t.watchNewCalls()
	partners, now := t.partners(), t.box.Clock.Now()
	for k := range t.All() {
		p := Pending{Call: k, Op: k.Note.Op, Scope: k.Scope, Tag: match.Any, Waited: now.Sub(k.watch.since)}
		p.Direct, p.Ultimate = partners.awaitedBy(k)
		if k.Kind.IsTransfer() {
			p.Tag = k.Note.Tag
		}
		pending = append(pending, p)
	}
	return pending
}

// planTrim has the rank trimmed later, if it holds much that it isn't using.
func (t *Table) planTrim() {
	w := &t.watchdog
	if w.trimAt.IsZero() && (t.spare.Oversized() || t.config.Host.Oversized()) {
		w.trimAt = t.box.Clock.Now().Add(trimDelay)
		t.wakeBy(w.trimAt)
	}
}

func (t *Table) trimIfDue(now time.Time) {
	switch w := &t.watchdog; {
	case w.trimAt.IsZero():
		t.planTrim()
	case now.Before(w.trimAt):
		t.wakeBy(w.trimAt)
	default:
		w.trimAt = time.Time{}
		t.spare.Trim()
		t.requests.blank, t.requests.left = nil, 0
		t.config.Host.Trim()
		t.wakeBy(now.Add(trimDelay)) // keys that expire may widen a lane again, with no waiter to notice
	}
}
