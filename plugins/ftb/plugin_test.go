package ftb_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins"
	"github.com/troupe/troupe/plugins/ftb"
	"github.com/troupe/troupe/plugins/ftb/file"
	"github.com/troupe/troupe/plugins/internal/plugintest"
)

func TestMain(m *testing.M) {
	if plugintest.Role() == "" {
		goleak.VerifyTestMain(m)
	}
	publisher := file.New()
	publisher.NoTimeout = strings.Contains(plugintest.Role(), "unlimited")
	publisher.Open = func(ctx context.Context, config ftb.Config) (ftb.Sink, error) {
		sink, err := file.New().Open(ctx, config)
		return obedient{sink, config.Settings["path"]}, err
	}
	ftb.Serve(publisher)
}

// obedient takes some events as orders.
type obedient struct {
	ftb.Sink
	path string
}

func (o obedient) Publish(ctx context.Context, event faults.Event) error {
	switch event.Name {
	case "POISON":
		panic("boom")
	case "REFUSE":
		return errors.New("refused")
	case "HANG":
		<-ctx.Done()
		return ctx.Err()
	case "DIE_ONCE":
		if os.Mkdir(o.path+event.Payload, 0o700) == nil {
			_ = must(os.FindProcess(os.Getpid())).Kill()
			select {}
		}
	}
	return o.Sink.Publish(ctx, event)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// load returns a publisher, and a way to read the payloads that it has written.
func load(t *testing.T, bus *faults.Bus, filter string) (*ftb.Plugin, func() []string, error) {
	path := filepath.Join(t.TempDir(), "log")
	plugin, err := ftb.Load(t.Context(), plugintest.Install(t, "troupe-ftb-file"), bus, plugins.Options{
		Settings: func(string) map[string]string { return map[string]string{"path": path, "filter": filter} },
	})
	return plugin, func() (payloads []string) {
		for event, err := range faults.ReadLog(strings.NewReader(string(must(os.ReadFile(path))))) {
			payloads = append(payloads, must(event, err).Payload)
		}
		return payloads
	}, err
}

// publish gives each event its index as a payload.
func publish(t *testing.T, bus *faults.Bus, names ...string) {
	for i, name := range names {
		if err := bus.Publish(faults.Event{Name: name, Payload: strconv.Itoa(i)}); err != nil {
			t.Fatal(err)
		}
	}
}

func TestDelivery(t *testing.T) {
	for name, test := range map[string]struct {
		filter, events, want string
		dropped              uint64
	}{
		"filtered":           {"Severity = FATAL", "A " + faults.ProcsAborted + " B", "1", 0},
		"through restarts":   {"", "A DIE_ONCE B DIE_ONCE DIE_ONCE C", "0 1 2 3 4 5", 0},
		"past a refusal":     {"", "A REFUSE B", "0 2", 1},
		"past a fatal event": {"", "A POISON B", "0 2", 1},
	} {
		t.Run(name, func(t *testing.T) {
			bus := faults.NewBus("job")
			plugin, written, err := load(t, bus, test.filter)
			if err != nil {
				t.Fatal(err)
			}
			publish(t, bus, strings.Fields(test.events)...)
			if err := bus.Flush(t.Context()); err != nil {
				t.Error(err)
			}
			if got := written(); !slices.Equal(got, strings.Fields(test.want)) || plugin.Dropped() != test.dropped {
				t.Errorf("wrote %v and dropped %d", got, plugin.Dropped())
			}
			if err := plugin.Close(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestStuckPublisherDelaysNoOtherAndCountsItsDrops(t *testing.T) {
	bus := faults.NewBus("job")
	stuck, _, err := load(t, bus, "")
	must(stuck, err)
	other, written, err := load(t, bus, "event_name=last")
	must(other, err)
	publish(t, bus, append(slices.Repeat([]string{"HANG"}, 2000), "LAST")...)
	if err := other.Close(t.Context()); err != nil || !slices.Equal(written(), []string{"2000"}) {
		t.Errorf("the other wrote %v, %v", written(), err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := stuck.Close(ctx); !errors.Is(err, context.DeadlineExceeded) || stuck.Dropped() != 2001 {
		t.Errorf("Close gave %v, with %d dropped", err, stuck.Dropped())
	}
}

func TestOnlyAPublisherWithNoTimeoutOutlastsTheLimit(t *testing.T) {
	for name, dropped := range map[string]uint64{"troupe-ftb-file": 1, "troupe-ftb-unlimited": 0} {
		bus := faults.NewBus("job")
		settings := map[string]string{"path": filepath.Join(t.TempDir(), "log")}
		options := plugins.Options{Settings: func(string) map[string]string { return settings }}
		plugin := must(ftb.LoadWithLimit(t.Context(), plugintest.Install(t, name), bus, options, 0))
		publish(t, bus, "A")
		if err := plugin.Close(t.Context()); err != nil || plugin.Dropped() != dropped {
			t.Errorf("%s: Close gave %v, with %d dropped", name, err, plugin.Dropped())
		}
	}
}

func TestEventIDsTellEventsApart(t *testing.T) {
	now := time.Now()
	seen := map[string]faults.Event{}
	for _, event := range []faults.Event{
		{}, {JobID: "a/b"}, {JobID: "a", Host: "b/"}, {JobID: "a/b", Host: "\r\nü "}, {PID: 1}, {Sequence: 1},
		{Severity: faults.SeverityFatal}, {Client: "c"}, {Payload: "p"}, {Space: "s"},
		{Time: now}, {Time: now.Add(1)}, {Time: now, Name: faults.EventsDropped},
	} {
		id := ftb.EventID(event)
		if other, taken := seen[id]; taken || strings.ContainsFunc(id, func(r rune) bool { return r <= ' ' || r > '~' }) {
			t.Errorf("%v has the id %q, which before was that of %v", event, id, other)
		}
		seen[id] = event
	}
}

func TestBadFilterIsRefused(t *testing.T) {
	if _, _, err := load(t, faults.NewBus("job"), "colour=red"); !errors.Is(err, faults.ErrArgument) {
		t.Errorf("got %v", err)
	}
}
