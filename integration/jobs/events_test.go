//go:build linux

package jobs

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/integration/internal/crew"
)

// eventLog is the file to which a job's publishers append.
type eventLog struct {
	t    *testing.T
	path string
}

func newEventLog(t *testing.T) eventLog { return eventLog{t, filepath.Join(t.TempDir(), "events")} }

func (l eventLog) settings() []string {
	return []string{"TROUPE_PUBLISHERS=file", "TROUPE_PUBLISHER_FILE_PATH=" + l.path}
}

func (l eventLog) read() (events []faults.Event) {
	l.t.Helper()
	file, err := os.Open(l.path)
	check(l.t, err)
	defer file.Close()
	for event, err := range faults.ReadLog(file) {
		check(l.t, err)
		events = append(events, event)
	}
	return events
}

func (l eventLog) wantNone() {
	l.t.Helper()
	if events := l.read(); len(events) > 0 {
		l.t.Errorf("there are events: %v", events)
	}
}

func TestCleanShutdownRaisesNoEvent(t *testing.T) {
	eachNetmod(t, func(t *testing.T, netmod string) {
		log := newEventLog(t)
		job := startJob(t, 3, byLauncher, append(log.settings(), netmod)...)
		job.do("drill 1").want("[0 1 2] after 10 rounds")
		job.only(1).finish() // one goes well before the others, which go at once
		job.only(0, 2).do("recv 1").want(faults.ErrClosed.Error())
		job.only(0, 2).finish()
		log.wantNone()
	})
}

func TestSwapRaisesNoEvent(t *testing.T) {
	log := newEventLog(t)
	job := startJob(t, 3, byLauncher, log.settings()...)
	for _, netmod := range []string{"tcp", "quic", program(crew.TCPPlugin), "shm", "quic"} {
		job.do("swap " + netmod).want("ok")
		job.do("sum 100000").want("3")
	}
	job.finish()
	log.wantNone()
}

func TestEachSurvivorPublishesADeathOnce(t *testing.T) {
	eachNetmod(t, func(t *testing.T, netmod string) {
		log := newEventLog(t)
		job := startJob(t, 3, byLauncher, append(log.settings(), netmod)...)
		payload, survivors := faults.RankPayload(job.do("job").answer(), 1), job.only(0, 2)
		job.do("drill 1").want("[0 1 2] after 10 rounds")
		job.only(1).signal(syscall.SIGKILL)
		survivors.do("recv 1").want(failed)
		survivors.do("sum").want(failed, aborted)
		survivors.do("shrink").want("[0 2]")
		survivors.finish()

		names := map[int][]string{}
		for _, event := range log.read() {
			if names[event.PID] = append(names[event.PID], event.Name); event.Payload != payload {
				t.Errorf("%v is not about %s", event, payload)
			}
		}
		for _, p := range survivors.processes {
			// A link may break first. Then the launcher and the kernel race to bring the news.
			seen := names[p.Pid]
			if len(seen) > 0 && seen[0] == faults.ProcsCommError {
				seen = seen[1:]
			}
			if !slices.Equal(seen, []string{faults.ProcsDead}) && !slices.Equal(seen, []string{faults.ProcsUnreachable}) {
				t.Errorf("a survivor published %v", names[p.Pid])
			}
		}
	})
}

func TestAbortIsInTheLogWhenItReturns(t *testing.T) {
	eachNetmod(t, func(t *testing.T, netmod string) {
		log := newEventLog(t)
		job := startJob(t, 3, byLauncher, append(log.settings(), netmod)...)
		payload, others := faults.RankPayload(job.do("job").answer(), 1), job.only(0, 2)
		job.do("sum 1 ring").want("3")
		logged := func() (names []string) {
			for _, event := range log.read() {
				if names = append(names, event.Name); event.Payload != payload {
					t.Errorf("%v is about another rank", event)
				}
			}
			return slices.Sorted(slices.Values(names))
		}
		job.only(1).do("abort").want("ok")
		if names := logged(); !slices.Contains(names, faults.ProcsAborted) {
			t.Fatalf("the events are %v", names)
		}
		others.do("sum").want(revoked, failed, aborted)
		others.do("shrink").want("[0 2]")
		job.finish()
		if names := logged(); !slices.Equal(names, []string{faults.ProcsAborted, faults.ProcsDead, faults.ProcsDead}) {
			t.Errorf("the events are %v, want the abort and a death from each survivor", names)
		}
	})
}
