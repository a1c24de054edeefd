package faults_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/troupe/troupe/faults"
)

const stored = `{"version":1,"space":"ftb.mpi.troupe","name":"FTB_MPI_PROCS_DEAD","severity":"error","client":"troupe",` +
	`"payload":"[id: {j:{3}}]","job_id":"j","host":"w.1","pid":7,"sequence":2,"time":"2026-01-02T03:04:05.000000006Z"}`

func sample() (event faults.Event) {
	must(0, json.Unmarshal([]byte(stored), &event))
	return event
}

func TestStoredFormIsStable(t *testing.T) {
	if got := string(must(json.Marshal(sample()))); got != stored {
		t.Errorf("got %s", got)
	}
}

// The file stands for logs that users have kept: never regenerate it.
func TestReadsLogOfVersion1(t *testing.T) {
	log := must(os.ReadFile("testdata/events-v1.jsonl"))
	var events []faults.Event
	for event, err := range faults.ReadLog(bytes.NewReader(log)) {
		events = append(events, must(event, err))
	}
	want := faults.Event{
		Space: "ftb.app.solver", Name: "CHECKPOINT", Severity: faults.SeverityInfo, Client: "solver", Payload: "step 9, \"é\"\n",
		JobID: "43", Host: "node1", PID: 912, Sequence: 1, Time: time.Date(2026, 1, 2, 3, 5, 0, 0, time.UTC),
	}
	if len(events) != 4 || events[3] != want {
		t.Errorf("read %v", events)
	}
}

// The file publisher of that commit wrote the file, while its examples/resilient lost a rank under troupe run.
func TestTheFirstReleasesLogOpensWhole(t *testing.T) {
	log := must(os.ReadFile("testdata/release-5e2ce0a.jsonl"))
	var again bytes.Buffer
	for event, err := range faults.ReadLog(bytes.NewReader(log)) {
		must(0, json.NewEncoder(&again).Encode(must(event, err)))
	}
	if again.Len() == 0 || again.String() != string(log) {
		t.Errorf("it is read as\n%s", &again)
	}
}

func TestFilter(t *testing.T) {
	for subscription, want := range map[string]bool{
		"": true, " All\r\n": true, "event_space=all": true, "event_space=ftb.all": true,
		"event_space=FTB.all.troupe": true, "event_space=ftb.mpi.all,": true,
		"event_space=ftb.mpi": false, "event_space=ftb.app.all": false, "event_space=ftb.mpi.troupe.x": false,
		"Severity = ERROR , jobid=J, host_name=w.1, client_name=troupe, event_name=ftb_mpi_procs_dead": true,
		"severity=fatal": false, "jobid=k": false, "host_name=w": false, "client_name=x": false, "event_name=x": false,
	} {
		if got := must(faults.ParseFilter(subscription)).Match(sample()); got != want {
			t.Errorf("%q matches: %v", subscription, got)
		}
	}
	for _, bad := range []string{
		"colour=red", "jobid=a,JOBID=a", "severity", "severity=grave", "jobid=a severity=error", "event_space=ftb.*", "event_name=*",
	} {
		if _, err := faults.ParseFilter(bad); !errors.Is(err, faults.ErrArgument) {
			t.Errorf("%q gave %v", bad, err)
		}
	}
}

func TestReadLogGoesOnAfterBadLines(t *testing.T) {
	log := "\uFEFF" + stored + "\r\n\n{\n" + strings.Repeat("x", 100_000) + "\n" + `{"version":2,"name":5}` + "\n{}\n" + stored
	want := []string{"", "line 3", "line 4", "version 2", "no version", ""}
	for event, err := range faults.ReadLog(strings.NewReader(log)) {
		if want[0] == "" && event != sample() ||
			want[0] != "" && (!errors.Is(err, faults.ErrArgument) || !strings.Contains(err.Error(), want[0])) {
			t.Errorf("got %v, %v; want %q", event, err, want[0])
		}
		want = want[1:]
	}
	if len(want) > 0 {
		t.Errorf("never got %q", want)
	}
}

func FuzzParseFilter(f *testing.F) {
	f.Add("event_space=ftb.all.troupe, severity=error")
	f.Fuzz(func(t *testing.T, subscription string) {
		filter, err := faults.ParseFilter(subscription)
		padded, paddedErr := faults.ParseFilter(" " + strings.ReplaceAll(subscription, ",", " , "))
		if filter.Match(sample()) != padded.Match(sample()) || (err == nil) != (paddedErr == nil) {
			t.Errorf("spaces changed the meaning: %v, %v", err, paddedErr)
		}
	})
}

func FuzzReadLog(f *testing.F) {
	f.Add([]byte(stored + "\n" + stored))
	f.Fuzz(func(t *testing.T, log []byte) {
		for event, err := range faults.ReadLog(bytes.NewReader(log)) {
			if err != nil && !errors.Is(err, faults.ErrArgument) || strings.ContainsFunc(event.String(), unicode.IsControl) {
				t.Errorf("got %q, %v", event, err)
			}
		}
	})
}
