package faults_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe/troupe/faults"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func publish(bus *faults.Bus, names ...string) {
	for _, name := range names {
		must(0, bus.Publish(faults.Event{Name: name}))
	}
}

func TestPublishStampsEvents(t *testing.T) {
	bus := faults.NewBus("job")
	events := must(bus.SubscribeChan("")).Events()
	publish(bus, faults.ProcsAborted, faults.Resources, "MINE")
	for i, severity := range []faults.Severity{"fatal", "error", "info"} {
		e := <-events
		if e.Severity != severity || e.Sequence != uint64(i+1) || e.Space != faults.Space || e.JobID != "job" ||
			e.PID != os.Getpid() || e.Host != must(os.Hostname()) || e.Time.IsZero() {
			t.Errorf("event %d is %v", i, e)
		}
	}
	bus.Close()
	_, open := <-events
	if err := bus.Publish(faults.Event{Name: "LATE"}); open || !errors.Is(err, faults.ErrClosed) {
		t.Errorf("after Close the channel is open: %v, and Publish gives %v", open, err)
	}
}

func TestPublishRefusesBadEvents(t *testing.T) {
	for _, event := range []faults.Event{
		{}, {Name: "two words"}, {Name: "A", Space: "a..b"}, {Name: "A", Space: "a.>"}, {Name: "A", Severity: "grave"},
		{Name: "A", Payload: "\xff"}, {Name: "A", Payload: strings.Repeat("x", faults.MaxPayload+1)},
	} {
		if err := faults.NewBus("job").Publish(event); !errors.Is(err, faults.ErrArgument) {
			t.Errorf("%v gave %v", event, err)
		}
	}
}

func TestSlowSubscribersDropAndDelayNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bus, release, handled := faults.NewBus("job"), make(chan bool), 0
		slow := must(bus.Subscribe("", func(e faults.Event) {
			<-release
			if e.Name != faults.EventsDropped {
				handled++
			}
		}))
		unread := must(bus.SubscribeChan(""))
		publish(bus, slices.Repeat([]string{"A"}, 3000)...)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := bus.Flush(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Flush gave %v", err)
		}
		bus.Close()
		close(release)
		must(0, bus.Flush(t.Context()))
		if handled < 1024 || handled+int(slow.Dropped()) != 3000 || unread.Dropped() != 3000-1024 ||
			bus.Dropped() != slow.Dropped()+unread.Dropped() {
			t.Errorf("handled %d; dropped %d, %d and %d in all", handled, slow.Dropped(), unread.Dropped(), bus.Dropped())
		}
	})
}

func TestCallbackMayPanicExitOrUnsubscribe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bus := faults.NewBus("job")
		var seen []string
		var s *faults.Subscription
		s = must(bus.Subscribe("", func(e faults.Event) {
			time.Sleep(time.Second)
			switch seen = append(seen, e.Name); e.Name {
			case "PANIC":
				panic("boom")
			case "EXIT":
				runtime.Goexit()
			case "CLOSE":
				s.Close()
			}
		}))
		publish(bus, "PANIC", "EXIT", "CLOSE", "UNSEEN")
		must(0, s.Flush(t.Context()))
		if !slices.Equal(seen, []string{"PANIC", "EXIT", "CLOSE"}) || s.Dropped() != 3 {
			t.Errorf("saw %v and dropped %d", seen, s.Dropped())
		}
	})
}

func TestConcurrentEventsArriveInSequence(t *testing.T) {
	bus, last := faults.NewBus("job"), uint64(0)
	must(bus.Subscribe("", func(e faults.Event) {
		if last++; e.Sequence != last {
			t.Errorf("event %d came in place %d", e.Sequence, last)
		}
	}))
	var publishers sync.WaitGroup
	for range 8 {
		publishers.Go(func() { publish(bus, slices.Repeat([]string{"A"}, 100)...) })
	}
	publishers.Wait()
	if must(0, bus.Flush(t.Context())); last != 800 {
		t.Errorf("%d events arrived", last)
	}
}

func ExampleBus_Subscribe() {
	bus := faults.NewBus("train-42")
	defer bus.Close()
	_, _ = bus.Subscribe("event_space=ftb.mpi.all, severity=error", func(e faults.Event) {
		fmt.Println(e.Name, e.Payload)
	})
	_ = bus.Publish(faults.Event{Space: "ftb.app.trainer", Name: "CHECKPOINT"})
	_ = bus.Publish(faults.Event{Name: faults.ProcsDead, Payload: faults.RankPayload("train-42", 3)})
	_ = bus.Flush(context.Background())
	// Output: FTB_MPI_PROCS_DEAD [id: {train-42:{3}}]
}
