package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/rendezvous"
	"github.com/troupe/troupe/plugins/ftb"
	"github.com/troupe/troupe/plugins/ftb/file"
)

// The test binary is the program or the publisher, when it is started under their names.
const programName, publisherName = "resilient.exe", "troupe-ftb-file.exe"

func TestMain(m *testing.M) {
	switch filepath.Base(os.Args[0]) {
	case programName:
		main()
	case publisherName:
		ftb.Serve(file.New())
	default:
		m.Run()
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// launch runs four ranks, of which only the lost one may fail, and returns their lines, sorted, and their events.
func launch(t *testing.T, lost int) (lines []string, events []faults.Event) {
	t.Helper()
	const ranks = 4
	dir := t.TempDir()
	program, publisher, logPath := filepath.Join(dir, programName), filepath.Join(dir, publisherName), filepath.Join(dir, "events")
	self, err := os.Executable()
	check(t, err)
	check(t, os.Symlink(self, program))
	check(t, os.Symlink(self, publisher))
	launcher, err := rendezvous.Supervise(ranks)
	check(t, err)
	defer launcher.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	outputs := make([]string, ranks)
	var job sync.WaitGroup
	for rank := range ranks {
		job.Go(func() {
			cmd := exec.CommandContext(ctx, program, "-lose", fmt.Sprint(lost))
			cmd.Env = append(launcher.Environ(rank), "TROUPE_PUBLISHERS="+publisher, "TROUPE_PUBLISHER_FILE_PATH="+logPath)
			cmd.WaitDelay = 5 * time.Second
			output, err := cmd.CombinedOutput()
			launcher.Exited(rank, "exited", err != nil)
			if outputs[rank] = string(output); (err != nil) != (rank == lost) {
				t.Errorf("rank %d ended with %v, and wrote:\n%s", rank, err, output)
			}
		})
	}
	job.Wait()
	text, err := os.ReadFile(logPath)
	check(t, err)
	for event, err := range faults.ReadLog(bytes.NewReader(text)) {
		check(t, err)
		events = append(events, event)
	}
	return slices.Sorted(strings.Lines(strings.Join(outputs, ""))), events
}

func TestALostRankChangesNothing(t *testing.T) {
	undisturbed, events := launch(t, -1)
	if len(undisturbed) != 1 || !strings.HasPrefix(undisturbed[0], "4 ranks reached the answer") || len(events) > 0 {
		t.Fatalf("an undisturbed run printed %q, with the events %v", undisturbed, events)
	}
	for _, lost := range []int{0, 2} {
		lines, events := launch(t, lost)
		if want := []string{undisturbed[0], "a replacement is rank 3 of 4 from step 51\n"}; !slices.Equal(lines, want) {
			t.Errorf("without rank %d the run printed %q, want %q", lost, lines, want)
		}
		var deaths, replacements int
		for _, event := range events {
			switch event.Name {
			case faults.ProcsDead, faults.ProcsUnreachable:
				if deaths++; event.Payload != faults.RankPayload(event.JobID, lost) {
					t.Errorf("rank %d was lost, but the log has %v", lost, event)
				}
			case "REPLACED":
				replacements++
			}
		}
		if deaths != 3 || replacements != 1 {
			t.Errorf("want the death from each of 3 survivors and 1 replacement, but the log has %v", events)
		}
	}
}
