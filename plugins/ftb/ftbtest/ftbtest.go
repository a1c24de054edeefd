// Package ftbtest checks that a publisher keeps its contract. It imports only
// faults and the plugins folder.
package ftbtest

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins"
	"github.com/troupe/troupe/plugins/ftb"
)

const patience = 30 * time.Second // only so that a hang becomes a failure

// Destination is where the publisher under test delivers. It must start empty.
type Destination struct {
	// Settings point the publisher at it.
	Settings map[string]string
	// Next returns the next event to have arrived, waiting for one until ctx ends.
	Next func(ctx context.Context) (faults.Event, error)
}

// Run tests a publisher in this process.
func Run(t *testing.T, publisher ftb.Publisher, destination Destination) {
	t.Helper()
	settings, err := publisher.Resolve(destination.Settings)
	if err != nil {
		t.Fatal(err)
	}
	check(t, destination, func(ctx context.Context, bus *faults.Bus) (func() error, error) {
		sink, err := publisher.Open(ctx, ftb.Config{Settings: settings, Logger: logger(t)})
		if err != nil {
			return nil, err
		}
		subscription, err := bus.Subscribe(settings["filter"], func(event faults.Event) {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			if err := sink.Publish(ctx, event); err != nil {
				t.Errorf("publishing %v: %v", event, err)
			}
		})
		return func() error {
			defer subscription.Close()
			return errors.Join(subscription.Flush(t.Context()), sink.Close())
		}, err
	})
}

// RunExecutable tests the plugin with the given name or path.
func RunExecutable(t *testing.T, nameOrPath string, destination Destination) {
	t.Helper()
	check(t, destination, func(ctx context.Context, bus *faults.Bus) (func() error, error) {
		plugin, err := ftb.Load(ctx, nameOrPath, bus, plugins.Options{
			Settings: func(string) map[string]string { return destination.Settings },
			Logger:   logger(t),
		})
		return func() error {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			err := errors.Join(plugin.Flush(ctx), plugin.Close(ctx))
			if dropped := plugin.Dropped(); dropped > 0 {
				t.Errorf("%d events were dropped", dropped)
			}
			return err
		}, err
	})
}

func logger(t *testing.T) *slog.Logger { return slog.New(slog.NewTextHandler(t.Output(), nil)) }

// check opens the publisher twice, as a restart does, and expects every event, unchanged and in order.
func check(t *testing.T, destination Destination, open func(context.Context, *faults.Bus) (stop func() error, err error)) {
	t.Helper()
	bus := faults.NewBus("job 1/ü")
	defer bus.Close()
	published, err := bus.SubscribeChan("")
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		stop, err := open(ctx, bus)
		cancel() // which must not harm the sink
		if err != nil {
			t.Fatal(err)
		}
		for _, event := range samples() {
			if err := bus.Publish(event); err != nil {
				t.Error(err)
			}
		}
		if err := stop(); err != nil {
			t.Fatal(err)
		}
	}
	bus.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for want := range published.Events() {
		got, err := destination.Next(ctx)
		if err != nil {
			t.Fatalf("waiting for %v: %v", want, err)
		}
		if got.Time.Equal(want.Time) {
			got.Time = want.Time
		}
		if got != want {
			t.Fatalf("got  %#v\nwant %#v", got, want)
		}
	}
}

func samples() []faults.Event {
	events := []faults.Event{
		{Name: faults.ProcsCommError},
		{Name: faults.ProcsAborted, Payload: faults.RankPayload("job", 0)},
		{Name: "Awkward-text", Space: "ftb.app.test", Client: "ftbtest", Payload: "\"a\",b\r\n\x00<i>\\ %s é \u2028 😀"},
		{Name: "LONGEST", Severity: faults.SeverityWarning, Payload: strings.Repeat("\x01", faults.MaxPayload)},
	}
	for rank := range 50 {
		events = append(events, faults.Event{Name: faults.ProcsDead, Payload: faults.RankPayload("job", rank)})
	}
	return events
}
