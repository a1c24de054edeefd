package faults

import (
	"context"
	"slices"
	"sync/atomic"
)

const queueLength = 1024

// Subscription is one subscriber's queue of up to 1024 events. While it is
// full, new events are dropped: the first faults are those that explain the rest.
type Subscription struct {
	bus     *Bus
	filter  Filter
	handle  func(Event) // nil for delivery by channel
	queue   chan Event
	dropped atomic.Uint64

	// Guarded by the bus's mutex.
	queued, settled uint64        // events given to the callback's queue, and those done with
	progress        chan struct{} // closed when settled grows; nil while nobody waits
	delivering      bool
	closed          bool
}

// Events returns the channel of a subscription made by [Bus.SubscribeChan], or
// else nil. It is closed when the subscription or the bus is.
func (s *Subscription) Events() <-chan Event {
	if s.handle != nil {
		return nil
	}
	return s.queue
}

// Dropped returns how many matching events this subscriber has missed.
func (s *Subscription) Dropped() uint64 { return s.dropped.Load() }

// Flush waits until the callback has handled the events published so far. An
// event in a subscriber's channel counts as delivered.
func (s *Subscription) Flush(ctx context.Context) error {
	s.bus.mu.Lock()
	for target := s.queued; s.settled < target; {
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

// Close ends the subscription. Events still queued for a callback are dropped,
// and a call in progress is not waited for, so the callback itself may call Close.
func (s *Subscription) Close() {
	s.bus.mu.Lock()
	defer s.bus.mu.Unlock()
	s.bus.subscriptions = slices.DeleteFunc(s.bus.subscriptions, func(other *Subscription) bool { return other == s })
	s.closeQueue()
	if s.handle != nil {
		for range s.queue {
			s.drop()
			s.settle()
		}
	}
}

func (s *Subscription) closeQueue() {
	if !s.closed {
		s.closed = true
		close(s.queue)
	}
}

func (s *Subscription) drop() {
	s.dropped.Add(1)
	s.bus.dropped.Add(1)
}

func (s *Subscription) settle() {
	s.settled++
	if s.progress != nil {
		close(s.progress)
		s.progress = nil
	}
}

func (s *Subscription) enqueue(event Event) {
	select {
	case s.queue <- event:
	default:
		s.drop()
		return
	}
	if s.handle != nil {
		s.queued++
		s.wake()
	}
}

func (s *Subscription) wake() {
	if !s.delivering && len(s.queue) > 0 {
		s.delivering = true
		go s.deliver(<-s.queue)
	}
}

// deliver has a goroutine to itself for each event, so that a callback which
// panics or calls runtime.Goexit costs that event alone.
func (s *Subscription) deliver(event Event) {
	returned := false
	defer func() {
		if !returned {
			_ = recover()
			s.drop()
		}
		s.bus.mu.Lock()
		defer s.bus.mu.Unlock()
		s.delivering = false
		s.settle()
		s.wake()
	}()
	s.handle(event)
	returned = true
}
