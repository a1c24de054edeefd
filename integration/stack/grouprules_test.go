package stack

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/service"
)

// This file holds a group to its rules, which a violation names by number:
//
//  1. Views agree.
//  2. There is one group.
//  3. Nobody exits.
//  4. Leaving fails no call.
//  5. Deadlines are hard.
//  6. A member costs only its own share.
//  7. The group owns View.Comm.
//  8. Versions mix.

func isAny(err error, classes ...error) bool {
	return slices.ContainsFunc(classes, func(class error) bool { return errors.Is(err, class) })
}

func namesOf(view service.View) (names []string) {
	for _, m := range view.Members {
		names = append(names, m.Meta["name"])
	}
	return names
}

func shared(a, b []comm.MemberID) []comm.MemberID {
	return slices.DeleteFunc(slices.Clone(a), func(id comm.MemberID) bool { return !slices.Contains(b, id) })
}

func (r *replica) judgeView(last, view service.View) {
	t, ids := r.trial, idsOf(view)
	if view.Epoch <= last.Epoch {
		r.violate(1, "epoch %d follows %d", view.Epoch, last.Epoch)
	}
	if view.Serving != (len(ids) >= t.plan.min) || (view.Comm == nil) != (len(ids) == 0) {
		r.violate(2, "epoch %d has %d members, but Serving is %v and Comm %v", view.Epoch, len(ids), view.Serving, view.Comm != nil)
	}
	if len(ids) == 0 {
		if r.stay.Err() == nil && r.isSpared() && t.history.now() > groupsFrom {
			r.violate(6, "it is healthy, but has lost its group")
		}
		return
	}
	if c := view.Comm; !slices.Equal(c.Group().Members(), ids) || ids[c.Rank()] != view.Self.ID || view.Self.Meta["name"] != r.name {
		r.violate(7, "epoch %d has %v, but it is %v and rank %d of %v", view.Epoch, ids, view.Self, c.Rank(), c.Group().Members())
	}
	if last.Epoch > 0 && last.Self.ID != view.Self.ID {
		t.history.count(rejoins)
	} else if kept := shared(idsOf(last), ids); last.Epoch > 0 && (len(kept) == 0 || !slices.Equal(kept, ids[:len(kept)])) {
		r.violate(3, "as the same member, it has gone from %v to %v", idsOf(last), ids)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, other := range t.views[view.Epoch] { // groups that have not met count their epochs apart
		if len(shared(other, ids)) > 0 && !slices.Equal(other, ids) {
			r.violate(1, "epoch %d has %v here, and %v elsewhere", view.Epoch, ids, other)
		}
	}
	t.views[view.Epoch] = append(t.views[view.Epoch], ids)
}

// isSpared reports whether the plan does this replica no harm, and leaves it a quorum.
func (r *replica) isSpared() bool { return r.trial.spares(r.index) }

func (t *groupTrial) spares(host int) (spared bool) {
	t.locked(func() { spared = t.plan.style == graceful && !t.abandoned || t.plan.style == lone && host != 0 })
	return spared
}

func (r *replica) judgeCall(c *made) {
	t := r.trial
	if took := t.history.now() - c.began; took > c.timeout && !t.wasFrozen(r.index, c.began) {
		r.violate(5, "%s had %v, and took %v", c.Call, c.timeout, took)
	}
	steady := c.before.Epoch == c.after.Epoch
	var answered []comm.MemberID
	for _, reply := range c.replies {
		if slices.Contains(answered, reply.From.ID) {
			r.violate(6, "%s has two replies from %v", c.Call, reply.From)
		}
		answered = append(answered, reply.From.ID)
		if steady && !c.before.Serving && !errors.Is(reply.Err, faults.ErrNoQuorum) && c.timeout > 1 && r.stay.Err() == nil {
			r.violate(2, "%s gave %v in a view that isn't serving", c.Call, reply.Err)
		}
		if reply.Err == nil {
			r.judgeAnswer(c, reply)
		} else {
			r.judgeError(c, reply)
		}
	}
	// A member that is on its way out no longer asks those that have left since.
	if asked := idsOf(c.before); c.toAll && steady && len(asked) > 0 && t.history.now() > groupsFrom && r.isSpared() && r.stay.Err() == nil {
		if len(answered) != len(asked) || len(shared(answered, asked)) != len(asked) {
			r.violate(6, "%s has replies from %v, in a view of %v", c.Call, answered, asked)
		}
	}
}

func (r *replica) judgeAnswer(c *made, reply service.Reply[response]) {
	got := reply.Value
	if c.Task != answers || got.Call != c.Call || got.By != reply.From.Meta["name"] || got.Caller != r.name {
		r.violate(6, "%s, with task %d, got %+v from %v", c.Call, c.Task, got, reply.From)
	}
	if got.Left <= 0 || got.Left > c.timeout || got.Trace != c.trace {
		r.violate(5, "%s had %v and trace %v, but its handler %+v", c.Call, c.timeout, c.trace, got)
	}
	by := r.trial.started()[slices.IndexFunc(r.trial.started(), func(other *replica) bool { return other.name == got.By })]
	if (got.Added == 1) != (r.newer && by.newer) {
		r.violate(8, "the new field of %s came to %s as %d", c.Call, got.By, got.Added)
	}
}

func (r *replica) judgeError(c *made, reply service.Reply[response]) {
	t, err, name := r.trial, reply.Err, reply.From.Meta["name"]
	healthy := r.isSpared() && (t.plan.style == graceful || reply.From.Meta["host"] != "0")
	switch {
	case c.Task != answers && strings.Contains(err.Error(), "as asked"):
		if t.runs(c.Call, name) != 1 {
			r.violate(6, "%s has the error of a handler that has not run: %v", c.Call, err)
		}
	case c.Task == awaitsCancel && errors.Is(err, context.Canceled), c.timeout < ample && errors.Is(err, context.DeadlineExceeded):
	case errors.Is(err, faults.ErrNoQuorum) && (!c.before.Serving || c.before.Epoch != c.after.Epoch):
	case c.began < groupsFrom && isAny(err, faults.ErrClosed): // groups that were founded apart are merging
	case healthy && t.plan.style == graceful:
		r.violate(4, "%s has failed at %s: %v", c.Call, name, err)
	case healthy, !isAny(err, context.DeadlineExceeded, context.Canceled, faults.ErrProcFailed, faults.ErrClosed, faults.ErrNoQuorum):
		r.violate(6, "%s has failed at %s: %v", c.Call, name, err)
	}
}

func (r *replica) judgeLeave(self comm.MemberID, began, limit time.Duration, err error) {
	t := r.trial
	if r.killed() {
		return
	}
	t.history.note(r.name, "has left: %v", err)
	took := t.history.now() - began
	if took > limit+2*time.Second && !t.wasFrozen(r.index, began) || err != nil && (took < limit || r.isSpared()) {
		r.violate(4, "Leave had %v, took %v, and gave %v", limit, took, err)
	}
	if view := r.group.Load().View(); len(view.Members) > 0 {
		r.violate(4, "it has left, but has the view %v", namesOf(view))
	}
	for _, other := range t.running() {
		if g := other.group.Load(); g != nil && t.plan.style == graceful && r.isSpared() && slices.Contains(idsOf(g.View()), self) {
			r.violate(4, "it has left, but is in the view of %s", other.name)
		}
	}
	listener, err := r.stack.Listen(context.Background(), ":7400")
	if err == nil {
		listener.Close()
	} else if !t.plan.has(noDescriptors) {
		r.violate(4, "its port is not free: %v", err)
	}
}

// watchForTwoGroups finds a replica that goes on serving a view from which the others have dropped it.
func (t *groupTrial) watchForTwoGroups() {
	outSince := map[*replica]time.Duration{}
	for 2*t.plan.min > t.plan.hosts && t.pause(peerTimeout/8) {
		serving := map[*replica]service.View{}
		for _, r := range t.running() {
			if g := r.group.Load(); g != nil && g.View().Serving {
				serving[r] = g.View()
			}
		}
		now, stillOut := t.history.now(), map[*replica]time.Duration{}
		var troubled time.Duration
		t.locked(func() { troubled = t.troubled })
		for r, own := range serving {
			for other, theirs := range serving {
				if theirs.Epoch < own.Epoch || slices.Contains(idsOf(theirs), own.Self.ID) || t.wasFrozen(r.index, now) {
					continue
				}
				since, known := outSince[r]
				if !known {
					since = now
				}
				stillOut[r] = since
				if now-max(since, troubled) > 2*longerTimeout {
					r.violate(2, "since %v it serves %v, while %s serves %v", since, namesOf(own), other.name, namesOf(theirs))
					return
				}
			}
		}
		outSince = stillOut
	}
}

// awaitOneGroup requires the replicas that are left to have one view, in which a collective works, and to keep it.
func (t *groupTrial) awaitOneGroup() {
	if t.plan.style != graceful {
		time.Sleep(2 * longerTimeout)
	}
	running := t.running()
	if len(running) < t.plan.min {
		return
	}
	epoch := func() (common uint64) {
		for _, r := range running {
			g := r.group.Load()
			if g == nil || len(g.View().Members) != len(running) || r.worked.Load() != g.View().Epoch || common != 0 && common != r.worked.Load() {
				return 0
			}
			common = r.worked.Load()
		}
		return common
	}
	for deadline := t.history.now() + mergeTime; epoch() == 0; time.Sleep(peerTimeout / 16) {
		if t.history.now() > deadline {
			t.history.violate("rule 2: at %v the %d replicas are not one group", t.history.now(), len(running))
			return
		}
	}
	agreed := epoch()
	time.Sleep(peerTimeout / 2)
	if epoch() != agreed {
		t.history.violate("rule 1: at %v epoch %d has ended for no reason", t.history.now(), agreed)
	}
}
