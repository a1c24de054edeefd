package faults_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/faults"
)

// account checks that events and gaps tell of each sequence number once, in order, and returns how many were missed.
func account(t *testing.T, events []faults.Event, published int) (missed uint64) {
	t.Helper()
	var last uint64
	for _, e := range events {
		count := uint64(1)
		if e.Name == faults.EventsDropped {
			count = must(strconv.ParseUint(e.Payload, 10, 64))
			missed += count
		}
		last += count
		if e.Sequence != last {
			t.Fatalf("%v comes where sequence %d is due", e, last)
		}
	}
	if last != uint64(published) {
		t.Errorf("%d of %d events are accounted for", last, published)
	}
	return missed
}

func TestEveryEventIsDeliveredOrInAGap(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			bus, reserved, pace := faults.NewBus("job"), random.IntN(2)*3000, time.Duration(random.IntN(4000))*time.Microsecond
			bus.Reserve(reserved)
			var handled, read []faults.Event
			callback := must(bus.Subscribe("event_name=A", func(e faults.Event) {
				time.Sleep(pace)
				handled = append(handled, e)
			}))
			channel := must(bus.SubscribeChan("event_name=A"))
			go func() {
				for e := range channel.Events() {
					time.Sleep(pace)
					read = append(read, e)
				}
			}()
			published := 0
			for range 1 + random.IntN(3) {
				time.Sleep(time.Duration(random.IntN(2000)) * time.Millisecond)
				burst := random.IntN(2500)
				publish(bus, slices.Repeat([]string{"A"}, burst)...)
				published += burst
			}
			must(0, bus.Shutdown(t.Context())) // however long it takes, at this pace
			time.Sleep(time.Hour)
			synctest.Wait()
			if account(t, handled, published) != callback.Dropped() || account(t, read, published) != channel.Dropped() {
				t.Errorf("seed %d: the gaps differ from the counts, %d and %d", seed, callback.Dropped(), channel.Dropped())
			}
			if published <= 1024+reserved && bus.Dropped() > 0 {
				t.Errorf("seed %d: %d of %d events were dropped, with room for all", seed, bus.Dropped(), published)
			}
		})
	}
}

func TestAnAbandonedChannelEndsWithAGap(t *testing.T) {
	for _, abandon := range []func(*faults.Subscription){(*faults.Subscription).Close, func(*faults.Subscription) { time.Sleep(time.Hour) }} {
		synctest.Test(t, func(t *testing.T) {
			bus := faults.NewBus("job")
			bus.Reserve(5000)
			s := must(bus.SubscribeChan(""))
			publish(bus, slices.Repeat([]string{"A"}, 3000)...)
			bus.Close()
			abandon(s)
			var read []faults.Event
			for e := range s.Events() {
				read = append(read, e)
			}
			s.Close()
			if missed := account(t, read, 3000); missed != 3000-1024 || s.Dropped() != missed {
				t.Errorf("the gap has %d events, and Dropped is %d", missed, s.Dropped())
			}
		})
	}
}

func TestShutdownGivesUpOnAStuckCallback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bus, release, began := faults.NewBus("job"), make(chan struct{}), time.Now()
		var handled []faults.Event
		s := must(bus.Subscribe("", func(e faults.Event) {
			<-release
			handled = append(handled, e)
		}))
		publish(bus, "A", "B", "C")
		if err := bus.Shutdown(t.Context()); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) > 6*time.Second || s.Dropped() != 2 {
			t.Errorf("Shutdown gave %v after %v, with %d dropped", err, time.Since(began), s.Dropped())
		}
		close(release)
		must(0, s.Flush(t.Context()))
		account(t, handled, 3)
	})
}
