package faults

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"time"
)

const queueLength = 1024

// Subscription is one subscriber's queue. It grows as needed, to 1024 events and
// what [Bus.Reserve] has added. While it is full, new events are dropped, since
// the first faults are those that explain the rest. An [EventsDropped] takes their place.
type Subscription struct {
	bus     *Bus
	filter  Filter
	handle  func(Event) // nil for delivery by channel
	dropped atomic.Uint64
	caller  atomic.Uint64 // the goroutine that has last run the callback

	// Guarded by the bus's mutex.
	queue           []entry       // for a channel, only what doesn't fit in it
	queued, settled uint64        // entries put in the queue, and those done with
	progress        chan struct{} // closed when settled grows; nil while nobody waits
	delivering      bool          // a goroutine is in the callback
	closed          bool          // no more is queued
	channel
}

// entry is an event, or a gap that ends with that event.
type entry struct {
	event Event
	lost  uint64 // how many events a gap stands for
}

// delivered returns what the subscriber gets. A gap has the stamp of its last event, which no other now has.
func (e entry) delivered() Event {
	if e.lost == 0 {
		return e.event
	}
	return Event{
		Space: Space, Name: EventsDropped, Severity: SeverityWarning, Client: "troupe", Payload: strconv.FormatUint(e.lost, 10),
		JobID: e.event.JobID, Host: e.event.Host, PID: e.event.PID, Sequence: e.event.Sequence, Time: e.event.Time,
	}
}

// Events returns the channel of a subscription made by [Bus.SubscribeChan], or
// else nil. It is closed, behind the last event, when the subscription or the bus is.
func (s *Subscription) Events() <-chan Event { return s.events }

// Dropped returns how many matching events this subscriber has missed.
func (s *Subscription) Dropped() uint64 { return s.dropped.Load() }

// Flush waits until the callback has handled the events published so far. It
// doesn't wait for the reader of a channel, or when the callback itself calls it.
func (s *Subscription) Flush(ctx context.Context) error {
	if caller := s.caller.Load(); caller != 0 && caller == goroutineID() {
		return nil
	}
	s.bus.mu.Lock()
	for target := s.queued; s.handle != nil && s.settled < min(target, s.queued); {
		if s.progress == nil {
			s.progress = make(chan struct{})
		}
		progress := s.progress
		s.bus.mu.Unlock()
		select {
		case <-progress:
		case <-ctx.Done():
			return busError("Flush", ctx.Err())
		}
		s.bus.mu.Lock()
	}
	s.bus.mu.Unlock()
	return nil
}

// Close ends the subscription. Events that are still queued, but for those in
// the channel, are dropped. A call in progress is not waited for, so the callback
// itself may call Close.
func (s *Subscription) Close() {
	s.bus.mu.Lock()
	defer s.bus.mu.Unlock()
	s.bus.subscriptions = slices.DeleteFunc(s.bus.subscriptions, func(other *Subscription) bool { return other == s })
	s.collapse()
	if s.handle != nil {
		s.queued -= uint64(len(s.queue))
		s.queue = nil
		s.announce()
	}
	s.closeQueue()
}

// The methods below expect the bus's mutex to be held, but for deliver.

func (s *Subscription) closeQueue() {
	s.closed = true
	s.wake()
}

func (s *Subscription) drop() {
	s.dropped.Add(1)
	s.bus.dropped.Add(1)
}

// collapse drops all that is queued, and leaves one gap in its place.
func (s *Subscription) collapse() {
	if len(s.queue) == 0 {
		return
	}
	var gap entry
	for _, e := range s.queue {
		if e.lost == 0 {
			s.drop()
		}
		gap = entry{e.event, gap.lost + max(e.lost, 1)}
	}
	s.queued -= uint64(len(s.queue) - 1)
	s.queue = []entry{gap}
}

// announce has Flush look again.
func (s *Subscription) announce() {
	if s.progress != nil {
		close(s.progress)
		s.progress = nil
	}
}

func (s *Subscription) enqueue(event Event) {
	s.wake() // a channel's reader may have made room
	count := len(s.queue)
	switch {
	case count+len(s.events) < queueLength+s.bus.reserved:
		s.push(entry{event: event})
	case count > 0 && s.queue[count-1].lost > 0:
		s.drop()
		s.queue[count-1] = entry{event, s.queue[count-1].lost + 1}
	default:
		s.drop()
		s.push(entry{event, 1})
	}
	s.wake()
}

func (s *Subscription) push(e entry) {
	s.queue = append(s.queue, e)
	s.queued++
}

func (s *Subscription) pop() entry {
	e := s.queue[0]
	s.queue[0] = entry{}
	s.queue = s.queue[1:]
	if len(s.queue) == 0 {
		s.queue = nil // the memory of a burst goes with it
	}
	return e
}

// wake passes on what the subscriber can take now.
func (s *Subscription) wake() {
	switch {
	case s.handle == nil:
		s.fillChannel()
	case !s.delivering && len(s.queue) > 0:
		s.delivering = true
		go s.deliver(s.pop())
	}
}

// deliver has a goroutine to itself for each event, so that a callback which
// panics or calls runtime.Goexit costs that event alone.
func (s *Subscription) deliver(e entry) {
	returned := false
	defer func() {
		_ = recover()
		if !returned && e.lost == 0 {
			s.drop()
		}
		s.bus.mu.Lock()
		defer s.bus.mu.Unlock()
		s.delivering = false
		s.settled++
		s.announce()
		s.wake()
	}()
	s.caller.Store(goroutineID())
	s.handle(e.delivered())
	returned = true
}

// goroutineID lets a callback that closes or aborts its rank, which flushes the bus,
// avoid waiting for itself. Go tells the number only in a stack trace's heading. It is 0 if unknown.
func goroutineID() (id uint64) {
	heading := make([]byte, 32)
	_, _ = fmt.Sscanf(string(heading[:runtime.Stack(heading, false)]), "goroutine %d", &id)
	return id
}

const (
	firstRefill, slowestRefill = time.Millisecond, 100 * time.Millisecond
	// abandonedAfter is how long the channel of a closed bus may stay full before the events behind it are dropped.
	abandonedAfter = time.Minute
)

// channel is the state of a subscription that has one. A Go channel can't grow,
// so a burst waits in the queue behind it. A timer moves it on: a goroutine that
// blocked on the channel would stay for ever if nobody read it.
type channel struct {
	events  chan Event // its last place is kept for a gap at the close
	ended   bool       // events is closed
	timer   *time.Timer
	timing  bool
	stalled time.Duration // how long the timer has found no room
}

func (s *Subscription) fillChannel() {
	for len(s.queue) > 0 && (len(s.events) < queueLength || s.closed && len(s.queue) == 1) {
		s.events <- s.pop().delivered()
		s.stalled = 0
	}
	switch {
	case len(s.queue) > 0 && !s.timing:
		s.timing = true
		s.timer = time.AfterFunc(min(firstRefill+s.stalled, slowestRefill), s.refill)
	case len(s.queue) == 0 && s.closed && !s.ended:
		s.ended = true
		close(s.events)
		if s.timer != nil {
			s.timer.Stop()
		}
	}
}

// refill takes the bus's mutex.
func (s *Subscription) refill() {
	s.bus.mu.Lock()
	defer s.bus.mu.Unlock()
	s.timing = false
	s.stalled += min(firstRefill+s.stalled, slowestRefill)
	if !s.closed {
		s.stalled = min(s.stalled, slowestRefill)
	} else if s.stalled > abandonedAfter {
		s.collapse()
	}
	s.fillChannel()
}
