package core

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/plugins"
)

const (
	// eventsPerRank is the room that each member of a communicator adds to a subscriber's queue.
	// One failure can raise a broken link, an unreachable process and a death.
	eventsPerRank = 4
	// publisherCloseLimit is for the record of a gap, which is all that the bus leaves in a publisher's queue.
	publisherCloseLimit = time.Second
)

// publisherOptions has a publisher that is given up reported to the subscribers and the other publishers.
func (w *World) publisherOptions() plugins.Options {
	options := w.pluginOptions("publisher")
	options.OnFailure = func(cause error) {
		payload := "a publisher was given up: " + membership.Summary(cause)
		payload = strings.ToValidUTF8(payload[:min(len(payload), faults.MaxPayload)], "")
		_ = w.bus.Publish(faults.Event{Name: faults.Other, Payload: payload}) // fails only once the bus is closed
	}
	return options
}

// closeEvents gives subscribers and publishers, side by side, a bounded time for the last events.
func (w *World) closeEvents(ctx context.Context) {
	if err := w.bus.Shutdown(ctx); err != nil {
		w.logger.Warn("subscribers or publishers were too slow for the last events", "cause", err)
	}
	ctx, cancel := context.WithTimeout(ctx, publisherCloseLimit)
	defer cancel()
	var closing sync.WaitGroup
	for _, publisher := range w.publishers {
		closing.Go(func() { _ = publisher.Close(ctx) }) // it logs what it has dropped
	}
	closing.Wait()
	if dropped := w.bus.Dropped(); dropped > 0 {
		w.logger.Warn("subscribers or publishers have missed events", "dropped", dropped)
	}
}
