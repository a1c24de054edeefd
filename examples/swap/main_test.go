package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe/troupe/comm"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEachNetmodCarriesItsShare(t *testing.T) {
	const ranks, messages = 3, 500
	netmods, want := []string(nil), []string{"tcp", "quic", "unix"}
	if testing.Short() { // builds no plugins
		netmods = []string{"tcp", "inproc", "tcp"}
		want = netmods
	}
	var out bytes.Buffer
	if err := run(t.Context(), &out, ranks, messages, netmods); err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	if len(lines) != len(want) {
		t.Fatalf("got %q, want a line for each of %q", lines, want)
	}
	before := 0
	for i, line := range lines {
		var netmod string
		var total int
		if _, err := fmt.Sscan(line, &netmod, &total); err != nil || netmod != want[i] || total < before+ranks*messages {
			t.Errorf("got %q, want %s and at least %d messages", line, want[i], before+ranks*messages)
		}
		before = total
	}
}

func TestAMissingNetmodIsNamed(t *testing.T) {
	err := run(t.Context(), io.Discard, 2, 10, []string{"tcp", "pigeon"})
	if err == nil || !strings.Contains(err.Error(), "pigeon") {
		t.Errorf("got %v, want an error that names the netmod", err)
	}
}

func TestALostMessageIsNoticed(t *testing.T) {
	err := comm.Run(t.Context(), 1, func(ctx context.Context, c *comm.Comm) error {
		comm.Isend(ctx, c, message(0, 1), 0, dataTag)
		comm.Isend(ctx, c, message(0, 3), 0, dataTag)
		return receive(ctx, c, 1, nil)
	})
	if err == nil || !strings.Contains(err.Error(), "message 2 from rank 0 is wrong") {
		t.Errorf("got %v, want message 2 to be missed", err)
	}
}
