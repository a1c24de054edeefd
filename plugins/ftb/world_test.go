package ftb_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
	"github.com/troupe/troupe/plugins/internal/plugintest"
)

var errOnPurpose = errors.New("on purpose")

// logged runs a world with the file publisher, and returns how many events of each name it logs. A gap counts as its length.
func logged(t *testing.T, ranks int, body worldtest.Body) map[string]int {
	path := filepath.Join(t.TempDir(), "log")
	err := worldtest.Inproc.Try(t, ranks, body,
		comm.WithPublisher(plugintest.Install(t, "troupe-ftb-file")), comm.WithVar("publisher.file.path", path))
	if err != nil && !errors.Is(err, errOnPurpose) {
		t.Fatal(err)
	}
	counts := map[string]int{}
	for event, err := range faults.ReadLog(strings.NewReader(string(must(os.ReadFile(path))))) {
		if must(event, err).Name == "FTB_TROUPE_EVENTS_DROPPED" {
			counts["dropped"] += must(strconv.Atoi(event.Payload))
		} else {
			counts[event.Name]++
		}
	}
	return counts
}

func TestABurstAsLargeAsTheJobLosesNoEvent(t *testing.T) {
	const ranks = 3000
	var unread *faults.Subscription
	var subscribing sync.Once
	counts := logged(t, ranks, func(_ context.Context, c *comm.Comm) error {
		subscribing.Do(func() { unread = must(c.Events().SubscribeChan("")) })
		return errOnPurpose
	})
	worldtest.Equal(t, "the log", counts, map[string]int{faults.ProcsDead: ranks})
	read := 0
	for range unread.Events() {
		read++
	}
	worldtest.Equal(t, "events in a channel that is read afterwards", read, ranks)
}

func TestALongerBurstLeavesARecordOfTheGap(t *testing.T) {
	const burst = 20_000
	counts := logged(t, 1, func(_ context.Context, c *comm.Comm) error {
		publish(t, c.Events(), slices.Repeat([]string{"A"}, burst)...)
		return nil
	})
	if counts["A"]+counts["dropped"] != burst || counts["dropped"] == 0 {
		t.Errorf("of %d events, the log has %v", burst, counts)
	}
}

func TestEventsThatAPublisherFailsOnLeaveARecord(t *testing.T) {
	counts := logged(t, 1, func(_ context.Context, c *comm.Comm) error {
		publish(t, c.Events(), "A", "REFUSE", "POISON", "A")
		return nil
	})
	worldtest.Equal(t, "the log", counts, map[string]int{"A": 2, "dropped": 2})
}

func TestSubscribersAreFlushedAtTheEnd(t *testing.T) {
	for _, path := range []worldtest.Path{worldtest.Inproc, worldtest.TCP} {
		var handled atomic.Int32
		err := path.Try(t, 8, func(ctx context.Context, c *comm.Comm) error {
			if c.Rank() == 0 {
				must(c.Events().Subscribe("event_name="+faults.ProcsDead, func(faults.Event) {
					time.Sleep(5 * time.Millisecond)
					handled.Add(1)
				}))
			}
			return errors.Join(coll.Barrier(ctx, c), errOnPurpose)
		})
		if !errors.Is(err, errOnPurpose) || handled.Load() != 8 {
			t.Errorf("%s: %d of 8 deaths were handled when Run returned %v", path, handled.Load(), err)
		}
	}
}

func TestAPublisherThatIsGivenUpIsAnEvent(t *testing.T) {
	logged(t, 1, func(ctx context.Context, c *comm.Comm) error {
		others := must(c.Events().SubscribeChan("event_name=" + faults.Other))
		publish(t, c.Events(), "POISON", "POISON", "POISON")
		select {
		case event := <-others.Events():
			if !strings.Contains(event.Payload, "a publisher was given up") {
				t.Errorf("got %v", event)
			}
		case <-ctx.Done():
		}
		return ctx.Err()
	})
}
