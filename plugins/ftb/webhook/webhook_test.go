package webhook_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins/ftb"
	"github.com/troupe/troupe/plugins/ftb/ftbtest"
	"github.com/troupe/troupe/plugins/ftb/webhook"
	"github.com/troupe/troupe/plugins/internal/plugintest"
)

func TestMain(m *testing.M) {
	if plugintest.Role() != "" {
		ftb.Serve(webhook.New())
	}
	goleak.VerifyTestMain(m)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestInProcess(t *testing.T) { ftbtest.Run(t, webhook.New(), destination(t)) }

func TestAsPlugin(t *testing.T) {
	ftbtest.RunExecutable(t, plugintest.Install(t, "troupe-ftb-webhook"), destination(t))
}

func open(t *testing.T, settings map[string]string) (ftb.Sink, error) {
	config := ftb.Config{Settings: must(webhook.New().Resolve(settings)), Logger: slog.New(slog.DiscardHandler)}
	sink, err := webhook.New().Open(t.Context(), config)
	if err == nil {
		t.Cleanup(func() { sink.Close() })
	}
	return sink, err
}

func event(payload string) faults.Event {
	return faults.Event{Space: faults.Space, Name: faults.Other, Severity: faults.SeverityError, Payload: payload}
}

func destination(t *testing.T) ftbtest.Destination {
	arrived := make(chan faults.Event, 1000)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var cloud struct {
			SpecVersion, ID, Source, Type string
			Data                          faults.Event
		}
		err := json.NewDecoder(r.Body).Decode(&cloud)
		if err != nil || cloud.SpecVersion != "1.0" || cloud.ID == "" || cloud.Type != cloud.Data.Space+"."+cloud.Data.Name ||
			!strings.HasPrefix(cloud.Source, "/troupe/job%201%2F") || r.Header.Get("Authorization") != "Bearer sesame" ||
			!strings.HasPrefix(r.Header.Get("Content-Type"), "application/cloudevents+json") {
			t.Errorf("got %+v with %v: %v", cloud, r.Header, err)
		}
		arrived <- cloud.Data
	}))
	t.Cleanup(server.Close)
	return ftbtest.Destination{
		Settings: map[string]string{"url": server.URL, "token": "sesame"},
		Next: func(ctx context.Context) (faults.Event, error) {
			select {
			case event := <-arrived:
				return event, nil
			case <-ctx.Done():
				return faults.Event{}, ctx.Err()
			}
		},
	}
}

func TestRetriesAreBounded(t *testing.T) {
	for _, test := range []struct {
		statuses  []int
		delivered bool
	}{
		{[]int{503, 429, 204}, true}, {[]int{500, 500, 500}, false}, {[]int{401}, false}, {[]int{302}, false},
	} {
		var tries atomic.Int64
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(test.statuses[min(int(tries.Add(1)), len(test.statuses))-1])
		}))
		err := must(open(t, map[string]string{"url": server.URL, "attempts": "3"})).Publish(t.Context(), event(""))
		server.Close()
		if (err == nil) != test.delivered || int(tries.Load()) != len(test.statuses) {
			t.Errorf("%v: %d tries, then %v", test.statuses, tries.Load(), err)
		}
	}
}

func TestErrorsKeepSecrets(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	defer server.Close()
	sink := must(open(t, map[string]string{"url": server.URL + "/sesame", "attempts": "1", "timeout": "20ms"}))
	if err := sink.Publish(t.Context(), event("")); err == nil || strings.Contains(err.Error(), "sesame") {
		t.Errorf("a silent server gave %v", err)
	}
	for _, settings := range []map[string]string{
		{}, {"url": "127.0.0.1/sesame"}, {"url": server.URL, "token": "sesame\r\nX: y"},
		{"url": server.URL, "attempts": "0"}, {"url": server.URL, "timeout": "5"},
	} {
		if _, err := open(t, settings); !errors.Is(err, faults.ErrArgument) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%v gave %v", settings, err)
		}
	}
}
