package faults

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	shutdownRound    = 5 * time.Second
	shutdownProgress = 100 // events in a round
)

// Bus carries events to subscribers within a process. It is safe for
// concurrent use, and runs a goroutine only while a callback has events to handle.
type Bus struct {
	jobID, host string
	pid         int
	dropped     atomic.Uint64

	mu            sync.Mutex // also guards each subscription
	sequence      uint64
	reserved      int
	subscriptions []*Subscription
	closed        bool
}

// NewBus returns a bus whose events carry the given job id.
func NewBus(jobID string) *Bus {
	host, _ := os.Hostname() // an event without a host is still worth sending
	return &Bus{jobID: jobID, host: host, pid: os.Getpid()}
}

// Publish stamps the event and queues it for each subscriber that wants it. It
// never blocks. An empty Space or Client becomes Troupe's, and an empty
// Severity becomes that of the name: info, unless the name is one of Troupe's.
func (b *Bus) Publish(event Event) error {
	event.Space = cmp.Or(event.Space, Space)
	event.Client = cmp.Or(event.Client, "troupe")
	event.Severity = cmp.Or(event.Severity, defaultSeverity(event.Name))
	if err := event.validate(); err != nil {
		return busError("Publish", err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return busError("Publish", errBusClosed())
	}
	b.sequence++
	event.JobID, event.Host, event.PID = b.jobID, b.host, b.pid
	event.Sequence, event.Time = b.sequence, time.Now().UTC()
	for _, s := range b.subscriptions {
		if s.filter.Match(event) {
			s.enqueue(event)
		}
	}
	return nil
}

// Subscribe calls handle with each later event that matches the subscription
// string (see [ParseFilter]), in order, one at a time, on a goroutine of the
// bus's. If handle panics or calls runtime.Goexit, its event counts as dropped.
func (b *Bus) Subscribe(subscription string, handle func(Event)) (*Subscription, error) {
	if handle == nil {
		return nil, busError("Subscribe", fmt.Errorf("%w: nil callback", ErrArgument))
	}
	return b.subscribe(subscription, handle)
}

// SubscribeChan is like Subscribe, but the events wait in [Subscription.Events].
func (b *Bus) SubscribeChan(subscription string) (*Subscription, error) {
	return b.subscribe(subscription, nil)
}

func (b *Bus) subscribe(subscription string, handle func(Event)) (*Subscription, error) {
	filter, err := ParseFilter(subscription)
	if err != nil {
		return nil, busError("Subscribe", err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, busError("Subscribe", errBusClosed())
	}
	s := &Subscription{bus: b, filter: filter, handle: handle}
	if handle == nil {
		s.events = make(chan Event, queueLength+1)
	}
	b.subscriptions = append(b.subscriptions, s)
	return s, nil
}

// Reserve lets each subscriber's queue grow by at least so many events beyond
// 1024. It allocates nothing. A world reserves four for each rank.
func (b *Bus) Reserve(events int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reserved = max(b.reserved, events)
}

// Flush waits until every callback has handled the events published so far.
func (b *Bus) Flush(ctx context.Context) error {
	b.mu.Lock()
	subscriptions := slices.Clone(b.subscriptions)
	b.mu.Unlock()
	for _, s := range subscriptions {
		if err := s.Flush(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Dropped returns how many events all subscribers, past and present, have missed.
func (b *Bus) Dropped() uint64 { return b.dropped.Load() }

// Close refuses further events and closes the subscribers' channels. It doesn't
// wait: events already queued are still delivered, and Flush waits for them.
func (b *Bus) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	for _, s := range b.subscriptions {
		s.closeQueue()
	}
}

// Shutdown flushes and closes the bus. It waits within ctx, for 5 seconds, and again
// as long as each such time has shortened the queues by 100 events. Then it drops what
// callbacks have yet to handle, queues an [EventsDropped] in its place, and returns an error.
func (b *Bus) Shutdown(ctx context.Context) error {
	for {
		before := b.backlog()
		err := b.flushAndClose(ctx)
		if err == nil {
			return nil
		}
		if ctx.Err() != nil || before-b.backlog() < shutdownProgress {
			b.dropBacklog()
			return err
		}
	}
}

func (b *Bus) flushAndClose(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, shutdownRound)
	defer cancel()
	_ = b.Flush(ctx) // callbacks may publish meanwhile, so the second one decides
	b.Close()
	return b.Flush(ctx)
}

// backlog returns how many events wait for callbacks.
func (b *Bus) backlog() (events int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range b.subscriptions {
		if s.handle != nil {
			events += len(s.queue)
		}
	}
	return events
}

func (b *Bus) dropBacklog() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range b.subscriptions {
		if s.handle != nil {
			s.collapse()
		}
	}
}

func errBusClosed() error { return fmt.Errorf("the event bus is %w", ErrClosed) }

func busError(op string, err error) error {
	return &Error{Op: op, Rank: None, Peer: None, Tag: None, Err: err}
}
