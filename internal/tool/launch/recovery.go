package launch

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/network/rendezvous"
)

// recovery follows a job that goes on without some of its ranks. Only Run's goroutine uses it.
type recovery struct {
	failures []ending
	queue    []notice         // the expelled whose grace is running, soonest first
	due      <-chan time.Time // set while there are any
}

// notice is when an expelled rank is killed.
type notice struct {
	rendezvous.Expulsion
	until time.Time
}

// giveNotice lets a rank that the job has expelled exit by itself. One that is stopped or hangs never would.
func (j *job) giveNotice(e rendezvous.Expulsion) {
	r, grace := &j.recovery, cmp.Or(j.Grace, DefaultGrace)
	r.queue = append(r.queue, notice{e, time.Now().Add(grace)})
	if r.due == nil {
		r.due = time.After(grace)
	}
}

func (j *job) killExpelled() {
	r := &j.recovery
	next := r.queue[0]
	r.queue, r.due = r.queue[1:], nil
	if len(r.queue) > 0 {
		r.due = time.After(time.Until(r.queue[0].until))
	}
	if process := j.running[next.Index]; process != nil {
		j.cleaning.Go(func() { j.stderr.write(nil, fmt.Appendf(nil, "troupe: killing rank %d: %s\n", next.Index, next.Cause)) })
		signalRank(process, os.Kill)
	}
}

func (r *recovery) note(e ending) {
	if e.status != 0 {
		r.failures = append(r.failures, e)
	}
}

// finalStatus leaves out the failures that a job which was to keep going has recovered from.
func (j *job) finalStatus() int {
	if !j.KeepGoing || j.deadline != nil {
		return j.blame.status()
	}
	failed := map[int]bool{}
	for _, e := range j.recovery.failures {
		failed[e.rank] = true
	}
	left := slices.DeleteFunc(j.recovery.failures, func(e ending) bool {
		return j.launcher.RecoveredFrom(e.rank, func(rank int) bool { return !failed[rank] })
	})
	if len(left) == 0 {
		return 0
	}
	return slices.MinFunc(left, func(a, b ending) int { return cmp.Compare(a.affected, b.affected) }).status
}
