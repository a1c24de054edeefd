package core

import (
	"errors"
	"fmt"
	"slices"

	"github.com/troupe/troupe/internal/engine/collective"
	"github.com/troupe/troupe/internal/network/membership"
)

// mostClosedAudits is for how many closed communicators a process still takes other processes' reports.
const mostClosedAudits = 256

// finalAudit merges, in one process, the reports of the members that have closed a communicator.
//
// A rank that closes with calls that nobody has compared adds its report here, and
// sends it to the processes of the ranks on either side of it. It waits for nobody.
// Of two neighbours, the later to close finds the other's report. If they close at
// once, a report arrives after its reader's Close, and the mismatch is the error of
// that rank's end. At least one gets it in time, since a rank that ends has its
// own report in place, and then waits until the other processes have its notices.
//
// It is guarded by World.mu.
type finalAudit struct {
	id     familyID
	merged *collective.Report
	closer *Rank  // the latest of this process to close
	name   string // of the communicator there
	found  bool   // a rank has been given a mismatch
}

// closedAudits is a world's part of the final audits. It is guarded by World.mu.
type closedAudits struct {
	latest []*finalAudit   // those for which other processes may yet report, oldest first
	late   map[*Rank]error // what was found after the rank had closed
}

// add merges a report, and returns the mismatch that shows for the first time, if any.
func (f *finalAudit) add(report *collective.Report) (mismatch error) {
	if f.merged == nil {
		f.merged = report
	} else {
		f.merged.Merge(report)
	}
	if f.found || f.closer == nil {
		return nil
	}
	mismatch = f.merged.Mismatch()
	f.found = mismatch != nil
	return mismatch
}

func (f *family) finalAudit() *finalAudit {
	if f.audit == nil {
		f.audit = &finalAudit{id: f.id}
	}
	return f.audit
}

// closeCollectives frees what c has for its collectives, and files its last report.
// It must come before c leaves its family.
func (c *Comm) closeCollectives() {
	report := c.collectives.Close()
	// After a revocation or a failure, the members know that their calls have gone wrong.
	if report != nil && len(c.members) > 1 && !c.scope.Revoked && c.self.cause == nil {
		c.fileReport(report)
	}
}

func (c *Comm) fileReport(report *collective.Report) {
	w, rank, size := c.self.world, c.context.Rank, len(c.members)
	if len(c.processes) > 1 {
		neighbours := []*membership.Process{c.members[(rank+1)%size].Process, c.members[(rank+size-1)%size].Process}
		w.node.Monitor.Tell(slices.Compact(neighbours), membership.Notice{Context: c.family.id.context, Group: c.family.id.group, Report: report.Encode()})
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	final, closed := c.family.finalAudit(), &w.closedAudits
	if final.closer == nil && len(c.processes) > 1 {
		closed.latest = append(closed.latest[max(0, len(closed.latest)-mostClosedAudits+1):], final)
	}
	final.closer, final.name = c.self, c.scope.Name
	c.mismatchAtClose = final.add(report)
	if c.mismatchAtClose != nil && (c.self.ending != nil || errors.Is(c.scope.Unusable, errRankDone)) {
		closed.keep(final, c.mismatchAtClose) // no Close of c will return it
	}
}

func (a *closedAudits) keep(final *finalAudit, mismatch error) {
	if a.late == nil {
		a.late = map[*Rank]error{}
	}
	if a.late[final.closer] == nil {
		a.late[final.closer] = fmt.Errorf("communicator %q: %w", final.name, mismatch)
	}
}

// reported takes the report of a member in another process.
func (w *World) reported(notice *membership.Notice) {
	report, err := collective.DecodeReport(notice.Report)
	if err != nil {
		w.logger.Warn("a peer's last collectives can't be compared", "cause", err)
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	id, closed := familyID{notice.Context, notice.Group}, &w.closedAudits
	var final *finalAudit
	if f := w.families[id]; f != nil {
		final = f.finalAudit()
	} else if at := slices.IndexFunc(closed.latest, func(f *finalAudit) bool { return f.id == id }); at >= 0 {
		final = closed.latest[at]
	} else {
		return // this process's members had nothing left to compare
	}
	mismatch := final.add(report)
	if mismatch != nil {
		closed.keep(final, mismatch)
	}
}

// lateMismatch returns a mismatch that no call of the rank has reported, or nil. The
// rank asks when it has closed everything, and the other processes have its reports.
func (r *Rank) lateMismatch() error {
	r.world.mu.Lock()
	defer r.world.mu.Unlock()
	return r.world.closedAudits.late[r]
}
