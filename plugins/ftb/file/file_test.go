package file_test

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins/ftb"
	"github.com/troupe/troupe/plugins/ftb/file"
	"github.com/troupe/troupe/plugins/ftb/ftbtest"
	"github.com/troupe/troupe/plugins/internal/plugintest"
)

func TestMain(m *testing.M) {
	if plugintest.Role() != "" {
		ftb.Serve(file.New())
	}
	goleak.VerifyTestMain(m)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestInProcess(t *testing.T) { ftbtest.Run(t, file.New(), destination(t)) }

func TestAsPlugin(t *testing.T) {
	ftbtest.RunExecutable(t, plugintest.Install(t, "troupe-ftb-file"), destination(t))
}

func open(t *testing.T, settings map[string]string) (ftb.Sink, error) {
	config := ftb.Config{Settings: must(file.New().Resolve(settings)), Logger: slog.New(slog.DiscardHandler)}
	sink, err := file.New().Open(t.Context(), config)
	if err == nil {
		t.Cleanup(func() { sink.Close() })
	}
	return sink, err
}

func event(payload string) faults.Event {
	return faults.Event{Space: faults.Space, Name: faults.Other, Severity: faults.SeverityError, Payload: payload}
}

func follow(t *testing.T, path string) func() (faults.Event, error) {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	next, stop := iter.Pull2(file.Follow(ctx, path))
	t.Cleanup(func() { cancel(); stop() })
	return func() (faults.Event, error) {
		event, err, _ := next()
		return event, errors.Join(err, ctx.Err())
	}
}

func destination(t *testing.T) ftbtest.Destination {
	path := filepath.Join(t.TempDir(), "my events.jsonl")
	next := follow(t, path)
	return ftbtest.Destination{
		Settings: map[string]string{"path": path},
		Next:     func(context.Context) (faults.Event, error) { return next() },
	}
}

func TestManyWritersKeepLinesWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	var writers sync.WaitGroup
	for range 8 {
		sink := must(open(t, map[string]string{"path": path}))
		writers.Go(func() {
			for range 200 {
				must(0, sink.Publish(t.Context(), event(strings.Repeat("x", faults.MaxPayload))))
			}
		})
	}
	writers.Wait()
	count := 0
	for event, err := range faults.ReadLog(strings.NewReader(string(must(os.ReadFile(path))))) {
		must(event, err)
		count++
	}
	if count != 1600 {
		t.Errorf("read %d events", count)
	}
}

func TestFollowPassesATornLineRotationAndTruncation(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	must(0, os.WriteFile(path, []byte(`{"version":1,"spa`), 0o600))
	sink, next := must(open(t, map[string]string{"path": path})), follow(t, path)
	expect := func(payload string) {
		t.Helper()
		if got, err := next(); got.Payload != payload || err != nil {
			t.Fatalf("got %v, %v; want %s", got, err, payload)
		}
	}
	must(0, sink.Publish(t.Context(), event("after the tear")))
	if _, err := next(); !errors.Is(err, faults.ErrArgument) {
		t.Fatalf("the torn line gave %v", err)
	}
	expect("after the tear")
	must(0, sink.Publish(t.Context(), event("before rotation")))
	must(0, os.Rename(path, path+".1"))
	must(0, sink.Publish(t.Context(), event("after rotation")))
	expect("before rotation")
	expect("after rotation")
	must(0, os.Truncate(path, 0))
	must(0, sink.Publish(t.Context(), event("cut")))
	expect("cut")
}

func TestMissingPathsAreErrors(t *testing.T) {
	path := filepath.Join(t.TempDir(), "absent", "log")
	_, opened := open(t, map[string]string{"path": path})
	if _, followed := follow(t, path)(); !errors.Is(opened, fs.ErrNotExist) || !errors.Is(followed, fs.ErrNotExist) {
		t.Errorf("Open gave %v and Follow gave %v", opened, followed)
	}
}
