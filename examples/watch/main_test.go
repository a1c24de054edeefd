//go:build linux

package main

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/tool/launch"
)

// With this variable, the test binary is the program.
const programVariable = "WATCH_IS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(programVariable) != "" {
		main()
		return
	}
	m.Run()
}

func TestTheWatchersHearOfTheKilledProcess(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	var output, log strings.Builder
	status, err := launch.Run(ctx, launch.Spec{
		N: 3, Program: os.Args[0], Env: []string{programVariable + "=1", "GORACE=atexit_sleep_ms=0"}, KeepGoing: true, Stdout: &output, Stderr: &log,
	})
	want := []string{
		"greeter 0 has lost greeter 2 (AddressTerminated)",
		"greeter 0 has met greeter 1",
		"greeter 0 has met greeter 2",
		"greeter 1 has lost greeter 2 (AddressTerminated)",
		"greeter 1 has met greeter 0",
		"greeter 1 has met greeter 2",
		"greeter 2 has met greeter 0",
		"greeter 2 has met greeter 1",
	}
	got := strings.Split(strings.TrimSpace(output.String()), "\n")
	slices.Sort(got)
	if status != 0 || err != nil || !slices.Equal(got, want) {
		t.Errorf("status %d, %v, and the output:\n%s%s", status, err, output.String(), log.String())
	}
}
