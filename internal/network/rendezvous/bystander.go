package rendezvous

import (
	"sync"
	"time"

	"github.com/troupe/troupe/internal/network/auth"
)

// The order in which processes exit doesn't show which failed first: one that
// dies closes its sockets before the kernel has freed its memory, and the others
// may be gone by then. So a process tells `troupe run` whenever a call fails
// because of another rank, before the program sees that error. The process at
// fault was last affected before it failed, if ever, and its victims after that.

const (
	// reportInterval keeps a storm of errors from becoming one of reports.
	reportInterval = time.Millisecond
	// reportTime bounds a report to a launcher that has stopped reading.
	reportTime = 100 * time.Millisecond
	// drainTime bounds the wait for the end of a connection whose process has probably exited.
	drainTime = 500 * time.Millisecond
)

// reporter is the state of one process's reports.
type reporter struct {
	mu    sync.Mutex
	last  time.Time
	muted bool
}

// Affected tells `troupe run` that a call has just failed because of another rank. Under other launchers it does nothing.
func (j *Job) Affected() {
	if g, ok := j.session.(*guest); ok {
		g.reportAffected()
	}
}

// Failing says that a rank of this process fails, so that what follows from that is not taken for another's fault.
func (j *Job) Failing() {
	if g, ok := j.session.(*guest); ok {
		g.reporter.mu.Lock()
		defer g.reporter.mu.Unlock()
		g.reporter.muted = true
	}
}

func (g *guest) reportAffected() {
	if !g.supervised {
		return
	}
	r := &g.reporter
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	if r.muted || now.Sub(r.last) < reportInterval {
		return
	}
	_ = g.conn.SetWriteDeadline(now.Add(reportTime))
	r.last, r.muted = now, auth.WriteMessage(g.conn, request{Affected: now.UnixNano()}) != nil
}

// LastAffected returns when a call of a process last failed because of another rank, in Unix
// nanoseconds, or 0 if none has. The process must have exited, since this waits for its last reports.
func (r *Rendezvous) LastAffected(index int) int64 {
	for _, m := range r.holders(index) {
		m.awaitLeaving()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.affected[index]
}
