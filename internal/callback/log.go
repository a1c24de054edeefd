package callback

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// Log stands between Troupe and a slog.Handler. Logging only queues the record.
// Every method of the handler, Enabled included, runs on a goroutine that does
// nothing else, holds no lock, and exists only while records wait. So a handler
// that blocks, panics or calls runtime.Goexit costs nothing but records.
//
// A record's attributes are read later, so they must not change once logged.
type Log struct {
	root view
	// quietUpTo is a level that the handler has lately refused. Records up to it
	// may fill only half of the queue, so that they can't crowd out the wanted ones.
	quietUpTo atomic.Int64

	mu      sync.Mutex // guards the rest
	limit   int
	waiting []entry
	failed  int           // records that the handler failed on, and has not been told of
	idle    chan struct{} // closed once nothing waits; nil while no goroutine is draining
}

type entry struct {
	ctx    context.Context
	view   *view // nil for a gap
	record slog.Record
	lost   int // how many records a gap stands for
}

// view is the queue's slog.Handler, with the attributes and groups of one logger.
type view struct {
	log    *Log
	parent *view
	derive func(slog.Handler) slog.Handler
	target slog.Handler // made on first use, by the draining goroutine
}

const noLevel = -1 << 62

// NewLog returns a queue of up to limit records in front of a handler.
func NewLog(handler slog.Handler, limit int) *Log {
	l := &Log{limit: limit}
	l.root = view{log: l, target: handler}
	l.quietUpTo.Store(noLevel)
	return l
}

// Logger returns a logger that writes to the queue.
func (l *Log) Logger() *slog.Logger { return slog.New(&l.root) }

// Grow makes room for so many more records. It allocates nothing.
func (l *Log) Grow(records int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.limit += records
}

// Flush returns when no record waits, or after a time. The rest are still handled later.
func (l *Log) Flush(limit time.Duration) {
	l.mu.Lock()
	idle := l.idle
	l.mu.Unlock()
	if idle == nil {
		return
	}
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-idle:
	case <-timer.C:
	}
}

func (l *Log) add(e entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	count := len(l.waiting)
	switch {
	case count >= l.limit/2 && int64(e.record.Level) <= l.quietUpTo.Load():
		return
	case count < l.limit:
		l.waiting = append(l.waiting, e)
	case l.waiting[count-1].view == nil:
		l.waiting[count-1].lost++
	default:
		l.waiting = append(l.waiting, entry{lost: 1})
	}
	if l.idle == nil {
		l.idle = make(chan struct{})
		go l.drain()
	}
}

// next takes the oldest entry. If there is none, the draining goroutine must end.
func (l *Log) next() (e entry, found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failed > 0 {
		e.lost, l.failed = l.failed, 0
		return e, true
	}
	if len(l.waiting) == 0 {
		close(l.idle)
		l.waiting, l.idle = nil, nil
		return e, false
	}
	e, l.waiting[0] = l.waiting[0], entry{}
	l.waiting = l.waiting[1:]
	return e, true
}

// drain hands the entries to the handler. If that ends the goroutine, another takes over.
func (l *Log) drain() {
	var e entry
	found := true
	defer func() {
		if !found {
			return
		}
		_ = recover() // there is nowhere to report it but the handler itself
		if e.view != nil {
			l.noteLoss()
		}
		go l.drain()
	}()
	for e, found = l.next(); found; e, found = l.next() {
		l.handle(e)
	}
}

// noteLoss has a gap take the place of the record that the handler has just failed on.
func (l *Log) noteLoss() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failed++
}

func (l *Log) handle(e entry) {
	if e.view == nil {
		e.ctx, e.view = context.Background(), &l.root
		e.record = slog.NewRecord(time.Now(), slog.LevelWarn, "log records were dropped, since the handler was too slow or failed", 0)
		e.record.AddAttrs(slog.Int("dropped", e.lost))
	}
	handler, level := e.view.handler(), int64(e.record.Level)
	if !handler.Enabled(e.ctx, e.record.Level) {
		l.quietUpTo.Store(max(level, l.quietUpTo.Load()))
		return
	}
	l.quietUpTo.Store(min(level-1, l.quietUpTo.Load()))
	_ = handler.Handle(e.ctx, e.record) // slog.Logger ignores this error too
}

func (v *view) handler() slog.Handler {
	if v.target == nil {
		v.target = v.derive(v.parent.handler())
	}
	return v.target
}

// Enabled implements slog.Handler. The real handler is asked when the record's turn comes.
func (v *view) Enabled(context.Context, slog.Level) bool { return true }

// Handle implements slog.Handler.
func (v *view) Handle(ctx context.Context, record slog.Record) error {
	v.log.add(entry{ctx: ctx, view: v, record: record.Clone()})
	return nil
}

// WithAttrs implements slog.Handler.
func (v *view) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &view{log: v.log, parent: v, derive: func(h slog.Handler) slog.Handler { return h.WithAttrs(attrs) }}
}

// WithGroup implements slog.Handler.
func (v *view) WithGroup(name string) slog.Handler {
	return &view{log: v.log, parent: v, derive: func(h slog.Handler) slog.Handler { return h.WithGroup(name) }}
}
