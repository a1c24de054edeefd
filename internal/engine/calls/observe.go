package calls

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/internal/callback"
)

// observationDelay is how long an ended request waits for a call of the user's to show it to the observers.
const observationDelay = time.Millisecond

// Record is what an observer sees of a call. Package comm has its documented twin.
type Record struct {
	Op          string
	Comm        string
	Rank        int
	WorldRank   int
	Peer        int
	Tag         int
	Bytes       int
	Algorithm   string
	Nonblocking bool
	Start, End  time.Time
	Err         error
	Context     context.Context
	Key         string
}

func (s *Scope) record(note *Note, name string, err error) Record {
	record := Record{
		Op: note.Op, Comm: name, Rank: s.Rank, WorldRank: s.table.config.WorldRank, Peer: note.Peer, Tag: note.Tag,
		Bytes: note.Bytes, Start: note.unusual.start, End: s.table.box.Clock.Now(), Err: err,
		Context: note.unusual.ctx, Key: note.unusual.key,
	}
	if record.Context == nil {
		record.Context = context.Background()
	}
	if note.Chosen != nil {
		record.Algorithm = note.Chosen.Name
	}
	return record
}

// observerQueue holds the nonblocking calls that have ended, until the observers
// see them. A request ends on whichever goroutine runs the mailbox, in the midst
// of the engine's work, which is no place for the user's code. So the rank's next
// call or wait shows it once it has left the mailbox, or failing that a timer does.
// Since each new request shows the earlier ones, the queue is never longer than
// the number of requests that were pending together.
type observerQueue struct {
	running atomic.Int32  // goroutines that are in an observer
	unshown atomic.Int32  // records that are queued, or being shown
	turn    chan struct{} // holds a token while a goroutine shows the queue, which keeps the order

	mu      sync.Mutex // guards the rest
	records []Record
	next    int // the first record that is yet to be shown
	timer   *time.Timer
	timing  bool
}

func (t *Table) showLater(record *Record) {
	o := &t.observer
	o.mu.Lock()
	defer o.mu.Unlock()
	o.unshown.Add(1)
	o.records = append(o.records, *record)
	switch {
	case o.timing:
	case o.timer == nil:
		o.timer = time.AfterFunc(observationDelay, t.showOverdue)
	default:
		o.timer.Reset(observationDelay)
	}
	o.timing = true
}

func (t *Table) showOverdue() {
	t.ShowQueued()
	// The timer is set again only now, so that a slow observer ties up one goroutine.
	o := &t.observer
	o.mu.Lock()
	defer o.mu.Unlock()
	o.timing = o.next < len(o.records)
	if o.timing {
		o.timer.Reset(observationDelay)
	}
}

func (o *observerQueue) take() (record Record, found bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.next == len(o.records) {
		return record, false
	}
	record, o.records[o.next] = o.records[o.next], Record{}
	o.next++
	if o.next == len(o.records) {
		o.records, o.next = o.records[:0], 0
		if cap(o.records) > maxSpare {
			o.records = nil
		}
	}
	return record, true
}

// ShowQueued returns once the observers have seen the requests that have ended. The mailbox must not be held.
func (t *Table) ShowQueued() {
	if t.observed {
		t.showQueued()
	}
}

func (t *Table) showQueued() {
	o := &t.observer
	if o.unshown.Load() == 0 || t.InCallback() {
		return
	}
	o.turn <- struct{}{}
	defer func() { <-o.turn }()
	for record, found := o.take(); found; record, found = o.take() {
		func() {
			defer o.unshown.Add(-1)
			_ = t.show(&record) // the rank's end reports a failure
		}()
	}
}

// show calls the observers. If one doesn't return, the rank fails. The mailbox must not be held.
func (t *Table) show(record *Record) (failure error) {
	for _, observe := range t.config.Observers {
		failure = cmp.Or(failure, t.showTo(observe, record))
	}
	return failure
}

func (t *Table) showTo(observe func(Record), record *Record) (failure error) {
	returned := false
	t.observer.running.Add(1)
	defer func() {
		t.observer.running.Add(-1)
		if !returned {
			failure = t.config.Host.CallbackFailed("an observer", recover())
		}
	}()
	callback.Run(func() { observe(*record) })
	returned = true
	return nil
}

// HasUnshown reports whether the observers have yet to see a request that has ended. It needs no mailbox.
func (t *Table) HasUnshown() bool { return t.observer.unshown.Load() > 0 }

// FlushObservers is ShowQueued for a rank's end, which an observer must neither hold up past ctx nor cut short.
func (t *Table) FlushObservers(ctx context.Context) {
	for t.HasUnshown() && ctx.Err() == nil { // runtime.Goexit ends a round early
		shown := make(chan struct{})
		go func() {
			defer close(shown)
			t.ShowQueued()
		}()
		select {
		case <-shown:
		case <-ctx.Done():
		}
	}
}
