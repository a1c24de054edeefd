package nats_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"iter"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins/ftb"
	"github.com/troupe/troupe/plugins/ftb/ftbtest"
	"github.com/troupe/troupe/plugins/ftb/nats"
	"github.com/troupe/troupe/plugins/internal/plugintest"
)

func TestMain(m *testing.M) {
	if plugintest.Role() != "" {
		ftb.Serve(nats.New())
	}
	goleak.VerifyTestMain(m)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestInProcess(t *testing.T) { ftbtest.Run(t, nats.New(), destination(t)) }

func TestAsPlugin(t *testing.T) {
	ftbtest.RunExecutable(t, plugintest.Install(t, "troupe-ftb-nats"), destination(t))
}

func open(t *testing.T, settings map[string]string) (ftb.Sink, error) {
	config := ftb.Config{Settings: must(nats.New().Resolve(settings)), Logger: slog.New(slog.DiscardHandler)}
	sink, err := nats.New().Open(t.Context(), config)
	if err == nil {
		t.Cleanup(func() { sink.Close() })
	}
	return sink, err
}

func event(payload string) faults.Event {
	return faults.Event{Space: faults.Space, Name: faults.Other, Severity: faults.SeverityError, Payload: payload}
}

// startServer runs a real NATS server on loopback. Port "-1" is any free one.
func startServer(t *testing.T, port, configuration string) (address string, stop func()) {
	program, err := exec.LookPath("nats-server")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/nats-server") // Debian's, outside a user's PATH
	}
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip("nats-server is not installed")
	}
	file := filepath.Join(t.TempDir(), "nats.conf")
	must(0, os.WriteFile(file, []byte("server_name: test\n"+configuration), 0o600))
	server := exec.Command(program, "--addr", "127.0.0.1", "--port", port, "--config", file)
	log := must(server.StderrPipe())
	must(0, server.Start())
	stop = sync.OnceFunc(func() { _ = server.Process.Kill(); _ = server.Wait() })
	t.Cleanup(stop)
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if _, address, found := strings.Cut(lines.Text(), "Listening for client connections on "); found {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return address, stop
		}
	}
	t.Fatal("nats-server did not start")
	return "", nil
}

func destination(t *testing.T) ftbtest.Destination {
	address, _ := startServer(t, "-1", `authorization { token: "sesame" }`)
	settings := map[string]string{"url": "nats://sesame@" + address, "subject": "site.faults"}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	next, stop := iter.Pull2(must(nats.Follow(ctx, settings)))
	t.Cleanup(func() { cancel(); stop() })
	return ftbtest.Destination{Settings: settings, Next: func(context.Context) (faults.Event, error) {
		event, err, _ := next()
		return event, errors.Join(err, ctx.Err())
	}}
}

func TestPublishWaitsOutARestartOfTheServer(t *testing.T) {
	address, stop := startServer(t, "-1", "")
	sink := must(open(t, map[string]string{"url": address}))
	stop()
	result := make(chan error, 1)
	go func() { result <- sink.Publish(t.Context(), event("")) }()
	select {
	case err := <-result:
		t.Fatalf("with no server, Publish returned %v", err)
	case <-time.After(50 * time.Millisecond):
	}
	startServer(t, strings.TrimPrefix(address, "127.0.0.1:"), "")
	if err := <-result; err != nil {
		t.Error(err)
	}
}

func TestRefusalsAreErrorsThatKeepSecrets(t *testing.T) {
	address, _ := startServer(t, "-1", `authorization { users: [{user: u, password: sesame, permissions: {publish: "other.>"}}] }`)
	sink := must(open(t, map[string]string{"url": "u:sesame@" + address}))
	for range 2 {
		if err := sink.Publish(t.Context(), event("")); err == nil || !strings.Contains(err.Error(), "permissions") {
			t.Errorf("without permission: %v", err)
		}
	}
	for _, settings := range []map[string]string{
		{"url": "u:sesame2@" + address}, {"url": "nats://127.0.0.1:1/sesame@" + address}, {"url": "u:sesame@" + address, "timeout": "3"},
		{"url": "u:sesame@" + address + "x"},
		{"url": "u:sesame@" + address, "subject": "a.>"}, {"url": "u:sesame@" + address, "subject": "a b"},
	} {
		if _, err := open(t, settings); err == nil || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%v gave %v", settings, err)
		}
	}
}
