package launch

import (
	"cmp"
	"fmt"
	"syscall"
	"time"
)

// blame finds the rank that failed first, which need not be the first to exit.
// A rank whose calls have failed because of another is a bystander. When one
// exits, the job is not ended at once, since a signal would hide the status of
// the rank at fault. Only Run's goroutine uses it.
type blame struct {
	first    *ending          // the best answer so far
	settled  bool             // first is final
	patience <-chan time.Time // set while the job goes on for the sake of a better answer
	exiting  map[int]bool     // ranks that were on their way out when patience ended, so that their statuses still count
}

// judge takes the end of a rank that is no longer in j.running.
func (j *job) judge(e ending) {
	b := &j.blame
	byItself := j.deadline == nil || b.exiting[e.rank]
	delete(b.exiting, e.rank)
	if e.status != 0 && (b.first == nil || byItself && !b.settled && e.affected < b.first.affected) {
		b.first, b.settled = &e, !byItself
	}
	if e.status != 0 && byItself && j.KeepGoing {
		j.announce(e)
	}
	switch {
	case b.first == nil || b.settled || j.KeepGoing:
	case b.first.affected == 0 || len(j.running) == 0 || j.deadline != nil && len(b.exiting) == 0:
		j.settle()
	case b.patience == nil:
		// It runs from the bystander's error, so one that it got over long ago delays nothing.
		b.patience = time.After(max(cmp.Or(j.Grace, DefaultGrace), time.Second) - time.Since(time.Unix(0, e.affected)))
	}
}

// losePatience ends a job in which only bystanders have exited.
func (j *job) losePatience() {
	b := &j.blame
	if b.settled || j.deadline != nil {
		return
	}
	b.exiting = map[int]bool{}
	for rank, process := range j.running {
		if isExiting(process.Pid) {
			b.exiting[rank] = true
		}
	}
	j.end(syscall.SIGTERM)
	if len(b.exiting) == 0 {
		j.settle()
	}
}

func (j *job) settle() {
	j.blame.settled = true
	j.announce(*j.blame.first)
	j.end(syscall.SIGTERM)
}

// announce says how a rank ended, after its last output.
func (j *job) announce(e ending) {
	j.cleaning.Go(func() {
		<-e.relayed
		j.stderr.write(nil, fmt.Appendf(nil, "troupe: rank %d %s\n", e.rank, e.how))
	})
}

// status is the job's exit status.
func (b *blame) status() int {
	if b.first == nil {
		return 0
	}
	return b.first.status
}
