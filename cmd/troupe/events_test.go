package main

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins/ftb"
	"github.com/troupe/troupe/plugins/ftb/file"
	"github.com/troupe/troupe/plugins/ftb/nats"
)

const sampleEventLog = "../../faults/testdata/events-v1.jsonl"

func TestEventsStatusesAndOutput(t *testing.T) {
	t.Setenv("TROUPE_PUBLISHER_FILE_PATH", sampleEventLog)
	log, err := os.ReadFile(sampleEventLog)
	if err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]struct {
		status, events int
		text           string
	}{
		"--no-follow":                         {0, 4, `job=43 host=node1 pid=912 seq=1 "step 9, \"é\"\n"`},
		"--no-follow --filter Severity=FATAL": {0, 1, faults.ProcsAborted},
		"--no-follow --format json":           {0, 4, strings.ReplaceAll(string(log), "\r", "")},
		"- --filter event_space=ftb.mpi.all":  {1, 3, "line 1"},
		"missing.jsonl":                       {2, 0, "missing.jsonl"},
		"--no-follow missing.jsonl":           {2, 0, "missing.jsonl"},
		"--filter colour=red":                 {2, 0, "colour"},
		"--format xml":                        {2, 0, "xml"},
		"--subject a":                         {2, 0, "--nats"},
		"--nats --no-follow":                  {2, 0, "past events"},
		"a b":                                 {2, 0, "at most 1"},
	} {
		var stdout, stderr bytes.Buffer
		stdin := strings.NewReader("no event\n" + string(log))
		status := execute(t.Context(), strings.Fields("events "+line), stdin, &stdout, &stderr)
		if status != want.status || strings.Count(stdout.String(), "\n") != want.events ||
			!strings.Contains(stdout.String()+stderr.String(), want.text) {
			t.Errorf("%s: status %d, stdout %q, stderr %q; want %v", line, status, &stdout, &stderr, want)
		}
	}
}

// followEvents runs the command until the test ends, and returns a check of its next line.
func followEvents(t *testing.T, args ...string) (expect func(text string)) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	output, input := io.Pipe()
	status := make(chan int, 1)
	go func() {
		defer input.Close()
		status <- execute(ctx, append([]string{"events", "--filter", "severity=fatal"}, args...), nil, input, input)
	}()
	t.Cleanup(func() {
		cancel()
		if rest, _ := io.ReadAll(output); len(rest) > 0 || <-status != 0 {
			t.Errorf("it ended badly, after printing %q", rest)
		}
	})
	lines := bufio.NewScanner(output)
	return func(text string) {
		t.Helper()
		if !lines.Scan() || !strings.Contains(lines.Text(), text) {
			t.Fatalf("got %q, want %q", lines.Text(), text)
		}
	}
}

// publishMildAndFatal publishes one event that followEvents leaves out, then one that it prints.
func publishMildAndFatal(t *testing.T, publisher ftb.Publisher, settings map[string]string, name string) {
	sink, err := publisher.Open(t.Context(), ftb.Config{Settings: settings, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer sink.Close()
	for _, severity := range []faults.Severity{faults.SeverityInfo, faults.SeverityFatal} {
		if err := sink.Publish(t.Context(), faults.Event{Space: faults.Space, Name: name, Severity: severity}); err != nil {
			t.Fatal(err)
		}
	}
}

func TestEventsFollowsAFile(t *testing.T) {
	settings := map[string]string{"path": filepath.Join(t.TempDir(), "my log")}
	publishMildAndFatal(t, file.New(), settings, "EARLIER")
	expect := followEvents(t, settings["path"])
	expect("fatal ftb.mpi.troupe EARLIER")
	publishMildAndFatal(t, file.New(), settings, "LATER")
	expect("fatal ftb.mpi.troupe LATER")
}

func TestEventsFollowsNATS(t *testing.T) {
	t.Setenv("PATH", os.Getenv("PATH")+string(filepath.ListSeparator)+"/usr/sbin") // where Debian puts it
	server := exec.CommandContext(t.Context(), "nats-server", "--addr", "127.0.0.1", "--port", "-1")
	if server.Err != nil && os.Getenv("CI") != "true" {
		t.Skip("nats-server is not installed")
	}
	log, _ := server.StderrPipe() // Start reports any failure
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	address := ""
	for lines := bufio.NewScanner(log); address == "" && lines.Scan(); {
		address = regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(lines.Text())
	}
	if address == "" {
		t.Fatal("nats-server did not start")
	}
	t.Setenv("TROUPE_PUBLISHER_NATS_SUBJECT", "site.faults")
	expect := followEvents(t, "nats://"+address)
	expect("subscribed")
	publishMildAndFatal(t, nats.New(), map[string]string{"url": address, "subject": "site.faults"}, "HELLO")
	expect("fatal ftb.mpi.troupe HELLO")
}
