package stack

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/coll/checkpoint"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
)

var errPlanned = errors.New("the plan says so")

// member is one rank's program. It branches only on decisions, so that its calls pair with the others'.
type member struct {
	process *process
	number  int
	name    string
	current atomic.Pointer[comm.Comm]
	aborted atomic.Bool
	call    *call // the round that it is in; its own goroutine's
	store   *checkpoint.Store[[]int]
}

func (m *member) run(ctx context.Context, c *comm.Comm) (err error) {
	t := m.process.trial
	m.current.Store(c)
	defer func() {
		if reason := recover(); reason != nil {
			t.history.violate("%s panicked: %v", m.name, reason)
			panic(reason) // for Run, which adds the stack to the history
		}
		if err != nil {
			t.history.noteGone(m.number)
		}
	}()
	rounds := t.plan.rounds
	if m.process.isGuest() {
		rounds = rounds[slices.IndexFunc(rounds, func(r round) bool { return r.workload == grow }):]
	}
	for i := range rounds {
		r := &rounds[i]
		m.sleep(r.at - t.history.now())
		if length, is := m.suffers(r, late); is {
			m.sleep(length)
		}
		if _, is := m.suffers(r, rankFails); is || m.dead() {
			return errPlanned
		}
		if _, is := m.suffers(r, rankFinishes); is {
			return nil
		}
		result := m.play(ctx, r)
		switch {
		case errors.Is(result.err, faults.ErrNoQuorum) && r.workload.timed:
			if _, err := m.comm().Agree(ctx, true); !errors.Is(err, faults.ErrNoQuorum) {
				m.violate("got %v from an Agree after ErrNoQuorum", err)
			}
			return result.err
		case result.err != nil && (result.decision == "" || r.workload == grow && m.process.isGuest()):
			return result.err
		}
	}
	return nil
}

// play runs a round's workload, and records it.
func (m *member) play(ctx context.Context, r *round) outcome {
	h := m.process.trial.history
	c := &call{member: m, round: r, start: h.now(), expiry: forGood}
	limit, limited := m.suffers(r, deadline)
	if _, ended := m.suffers(r, endedContext); ended {
		limit, limited = 0, true
	}
	if limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
		c.expiry = c.start + limit
	}
	m.call = c
	h.update(func() { h.calls = append(h.calls, c) })
	m.note("round %d: %s on %v", r.number, r.workload.name, m.numbers(m.comm()))
	result := r.workload.run(ctx, m, r)
	m.process.stack.AwaitThaw()
	m.note("round %d: decision %q, error %v", r.number, result.decision, result.err)
	if m.dead() {
		result = outcome{err: errPlanned}
	}
	h.update(func() { c.end, c.returned, c.outcome = h.now(), true, result })
	return result
}

// suffers reports whether the member has a mishap of this kind in the round, and counts it.
func (m *member) suffers(r *round, kind string) (length time.Duration, is bool) {
	for _, mishap := range r.mishaps {
		if mishap.kind == kind && mishap.member == m.number && !m.dead() {
			m.process.trial.history.count(kind)
			m.note("round %d: %s (%v)", r.number, kind, mishap.length)
			return mishap.length, true
		}
	}
	return 0, false
}

func (m *member) comm() *comm.Comm { return m.current.Load() }

// moveTo goes on with a successor, and closes the old communicator.
func (m *member) moveTo(successor *comm.Comm) {
	m.process.stack.AwaitThaw()
	if err := m.current.Swap(successor).Close(m.process.life); err != nil {
		m.note("Close: %v", err)
	}
}

// sleep ignores a round's context, as a computation does.
func (m *member) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-m.process.life.Done():
	}
	m.process.stack.AwaitThaw()
}

// abort fails the rank from another goroutine, whatever it is doing.
func (m *member) abort() {
	t := m.process.trial
	m.aborted.Store(true)
	t.history.noteGone(m.number)
	if c := m.comm(); c != nil {
		t.tasks.Go(func() { c.Abort(errPlanned) })
	}
}

func (m *member) dead() bool { return m.aborted.Load() || m.process.killed() }

func (m *member) note(format string, arguments ...any) {
	if !m.dead() {
		m.process.trial.history.note(m.name, format, arguments...)
	}
}

func (m *member) violate(format string, arguments ...any) {
	if !m.dead() {
		m.process.trial.history.violate("%s in round %d %s", m.name, m.call.round.number, fmt.Sprintf(format, arguments...))
	}
}

// numbers returns the plan's number for each rank of c.
func (m *member) numbers(c *comm.Comm) []int {
	plan, ownJob := m.process.trial.plan, *m.process.job.Load()
	numbers := make([]int, c.Size())
	for rank := range numbers {
		id := c.ID(rank)
		numbers[rank] = id.Rank
		if isGuest := (id.Job == ownJob) == m.process.isGuest(); isGuest {
			numbers[rank] += plan.firstMember(plan.hosts)
		}
	}
	return numbers
}
