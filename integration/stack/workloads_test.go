package stack

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
)

// workload is what every member does in a round. It checks its own results, with
// member.violate. A member that gets an error and no decision fails its rank.
type workload struct {
	name     string
	run      func(ctx context.Context, m *member, r *round) outcome
	timed    bool // it is an agreement, whose context the plan may end
	retries  bool // it is a Retry
	needsAll bool // it would wait for good for a member that has finished early
}

var (
	alltoall    = retried("Retry of Alltoall", alltoallStep)
	checkpoints = retried("Retry of Load and Save", checkpointStep)
	grow        = &workload{name: "Grow", run: growOnce}
	// workloads are those that any round may have.
	workloads = []*workload{
		alltoall,
		checkpoints,
		retried("Retry of rows and columns", gridStep),
		retried("Retry of Allreduce", allreduceStep),
		retried("Retry of a long Bcast", bcastStep),
		retried("Retry of a ring of messages", ringStep),
		retried("Retry of wildcards", wildcardStep),
		retried(swapRound, swapStep),
		{name: "Agree", run: agreeOnce, timed: true},
		{name: "Shrink", run: shrinkOnce, timed: true},
		{name: "wildcards with AckFailed", run: collect, needsAll: true},
	}
)

const (
	succeeded = "succeeded"
	givenUp   = "given up" // for Retry, also a step that failed although no rank had
)

// failed sorts the error of an agreement into a decision to give up, or none.
func (m *member) failed(ctx context.Context, err error) outcome {
	_, ownStep := errors.AsType[stepError](err)
	switch {
	case errors.Is(err, faults.ErrNoQuorum):
	case ownStep, errors.Is(err, faults.ErrAborted), ctx.Err() != nil && errors.Is(err, ctx.Err()):
		return outcome{decision: givenUp, err: err}
	case errors.Is(err, faults.ErrClosed) && strings.Contains(err.Error(), "this rank has failed"): // as it was told in AckFailed
	case !errors.Is(err, faults.ErrProcFailed):
		m.violate("got an error that an agreement must not give: %v", err)
	}
	return outcome{err: err}
}

// stepError tells a step's own error from one of Retry's.
type stepError struct{ error }

func (e stepError) Unwrap() error { return e.error }

type step func(ctx context.Context, m *member, r *round, c *comm.Comm) error

func retried(name string, work step) *workload {
	return &workload{name: name, timed: true, retries: true, run: func(ctx context.Context, m *member, r *round) outcome {
		return m.retry(ctx, r, work)
	}}
}

func (m *member) retry(ctx context.Context, r *round, work step) outcome {
	t := m.process.trial
	var done []int // the members of the latest attempt, if its step succeeded here
	attempts := 0
	next, err := comm.Retry(ctx, m.comm(), func(ctx context.Context, c *comm.Comm) error {
		m.current.Store(c)
		m.process.stack.AwaitThaw()
		attempts++
		numbers := m.numbers(c)
		err := work(ctx, m, r, c)
		if attempts == 1 {
			if length, is := m.suffers(r, overrun); is {
				m.sleep(length)
			}
		}
		if _, is := m.suffers(r, stepFails); is {
			err = errPlanned
		}
		m.process.stack.AwaitThaw()
		m.note("round %d: step on %v: %v", r.number, numbers, err)
		m.call.stepEnd = t.history.now()
		if err != nil {
			done = nil
			return stepError{err}
		}
		done = numbers
		return nil
	})
	m.current.Store(next)
	result := outcome{decision: succeeded}
	if err != nil {
		result = m.failed(ctx, err)
	} else if done == nil {
		m.violate("got nil from Retry, but its last step had not succeeded")
	} else {
		result.decision += fmt.Sprint(" on ", done)
	}
	if result.decision == "" {
		return result
	}
	result.decision += fmt.Sprint(", going on with ", m.numbers(next))
	// Only an abort, or a member that is already in the next round, has a reason to revoke.
	if t.history.now() < r.at+roundPeriod && !t.plan.has(abort) {
		if _, _, err := comm.Iprobe(next, next.Rank(), 0); errors.Is(err, faults.ErrRevoked) {
			m.violate("got a revoked communicator from Retry, with decision %q", result.decision)
		}
	}
	return result
}

// value is what one member has for another in a round. No two are alike, so a stray message shows.
func value(r *round, from, to int) int { return r.choice<<10 | from<<5 | to }

func (m *member) expect(what string, got, want int) {
	if got != want {
		m.violate("got %#x from %s, and not %#x", got, what, want)
	}
}

func allreduceStep(ctx context.Context, m *member, r *round, c *comm.Comm) error {
	sum, want := []int{value(r, m.number, 0)}, 0
	if err := coll.Allreduce(ctx, c, sum, sum, coll.Sum); err != nil {
		return err
	}
	for _, number := range m.numbers(c) {
		want += value(r, number, 0)
	}
	m.expect("Allreduce", sum[0], want)
	return nil
}

func alltoallStep(ctx context.Context, m *member, r *round, c *comm.Comm) error {
	numbers := m.numbers(c)
	in, out := make([]int, c.Size()), make([]int, c.Size())
	for rank, number := range numbers {
		out[rank] = value(r, m.number, number)
	}
	if err := coll.Alltoall(ctx, c, in, out); err != nil {
		return err
	}
	for rank, number := range numbers {
		m.expect("Alltoall", in[rank], value(r, number, m.number))
	}
	return nil
}

// gridStep waits in derived communicators, where a member that has left the step for a failure elsewhere is missed.
func gridStep(ctx context.Context, m *member, r *round, c *comm.Comm) error {
	row, err := c.Split(ctx, c.Rank()/2, 0)
	if err != nil {
		return err
	}
	column, err := c.Split(ctx, c.Rank()%2, 0)
	if err == nil {
		err = allreduceStep(ctx, m, r, row)
	}
	if err == nil {
		err = allreduceStep(ctx, m, r, column)
	}
	if err != nil {
		return err // Retry closes both
	}
	return errors.Join(row.Close(ctx), column.Close(ctx))
}

// bcastStep sends more than the smaller of the network's buffers holds, so that faults cut frames.
func bcastStep(ctx context.Context, m *member, r *round, c *comm.Comm) error {
	root := r.choice % c.Size()
	data, want := make([]int, 1200), make([]int, 1200)
	for i, first := 0, value(r, m.numbers(c)[root], 0); i < len(want); i++ {
		want[i] = first + i
	}
	if c.Rank() == root {
		copy(data, want)
	}
	err := coll.Bcast(ctx, c, data, root)
	if err == nil && !slices.Equal(data, want) {
		m.violate("got wrong data from Bcast")
	}
	return err
}

func ringStep(ctx context.Context, m *member, r *round, c *comm.Comm) error {
	numbers, left, right := m.numbers(c), (c.Rank()+c.Size()-1)%c.Size(), (c.Rank()+1)%c.Size()
	in := make([]int, 1)
	for lap := range 2 { // under one tag, so that their order counts
		out := []int{value(r, m.number, lap)}
		if _, err := comm.Sendrecv(ctx, c, in, left, r.number, out, right, r.number); err != nil {
			return err
		}
		m.expect("Sendrecv", in[0], value(r, numbers[left], lap))
	}
	return nil
}

func wildcardStep(ctx context.Context, m *member, r *round, c *comm.Comm) error {
	// A wildcard would wait for good for a member that has finished, but a collective notices.
	if err := allreduceStep(ctx, m, r, c); err != nil {
		return err
	}
	root := r.choice % c.Size()
	if c.Rank() != root {
		return comm.Ssend(ctx, c, []int{value(r, m.number, 0)}, root, r.number)
	}
	heard := map[int]bool{root: true}
	for len(heard) < c.Size() {
		if err := m.receiveAny(ctx, r, c, heard); err != nil {
			return err
		}
	}
	return nil
}

func (m *member) receiveAny(ctx context.Context, r *round, c *comm.Comm, heard map[int]bool) error {
	in := make([]int, 1)
	status, err := comm.Recv(ctx, c, in, comm.AnySource, r.number)
	if err != nil {
		return err
	}
	if heard[status.Source] {
		m.violate("got the message of rank %d twice", status.Source)
	}
	heard[status.Source] = true
	m.expect("a wildcard", in[0], value(r, m.numbers(c)[status.Source], 0))
	return nil
}

const swapRound = "Retry of SwapNetmod"

func swapStep(ctx context.Context, m *member, r *round, c *comm.Comm) error {
	target := []string{linkedName, "tcp", "auto"}[r.choice%3]
	switch err := c.SwapNetmod(ctx, target); {
	case err != nil && m.process.trial.plan.has(noDescriptors) && strings.Contains(err.Error(), syscall.EMFILE.Error()):
		// A member can't listen, so all stay on the old netmod. The others get only the text of its error.
	case err != nil:
		return err
	case c.Rank() == 0:
		m.process.trial.history.count(swaps)
	}
	return allreduceStep(ctx, m, r, c)
}

// collect has a root hear from every member or of its failure, with nothing but wildcards to find that out.
func collect(ctx context.Context, m *member, r *round) outcome {
	c := m.comm()
	root := r.choice % c.Size()
	if c.Rank() != root {
		m.note("Send: %v", comm.Send(ctx, c, []int{value(r, m.number, 0)}, root, r.number))
		return outcome{}
	}
	for heard := map[int]bool{root: true}; ; {
		c.AckFailed()
		silent := slices.DeleteFunc(c.Failed(), func(rank int) bool { return heard[rank] })
		if len(heard)+len(silent) == c.Size() {
			return outcome{}
		}
		// A member that has gone on to the next round may revoke c.
		err := m.receiveAny(ctx, r, c, heard)
		if err != nil && !errors.Is(err, faults.ErrProcFailed) {
			m.note("Recv: %v", err)
			return outcome{}
		}
	}
}

func agreeOnce(ctx context.Context, m *member, r *round) outcome {
	dissenter := r.choice % (2 * len(m.process.trial.members)) // half the time, nobody
	ok, err := m.comm().Agree(ctx, m.number != dissenter)
	switch {
	case err != nil:
		return m.failed(ctx, err)
	case ok && m.number == dissenter && m.process.trial.plan.harmless():
		m.violate("got true from Agree, though it had said false")
	case !ok && !slices.Contains(m.numbers(m.comm()), dissenter):
		m.violate("got false from Agree, though nobody had said so")
	}
	return outcome{decision: fmt.Sprint(ok)}
}

func shrinkOnce(ctx context.Context, m *member, _ *round) outcome {
	before := m.numbers(m.comm())
	survivors, err := m.comm().Shrink(ctx)
	if err != nil {
		return m.failed(ctx, err)
	}
	after := m.numbers(survivors)
	kept := slices.DeleteFunc(slices.Clone(before), func(number int) bool { return !slices.Contains(after, number) })
	if !slices.Equal(kept, after) || after[survivors.Rank()] != m.number {
		m.violate("shrank %v to %v, as rank %d", before, after, survivors.Rank())
	}
	m.moveTo(survivors)
	return outcome{decision: fmt.Sprint("going on with ", after)}
}

// growOnce takes the guests in. If that fails, the hosts go on without them.
func growOnce(ctx context.Context, m *member, _ *round) outcome {
	t, c := m.process.trial, m.comm()
	limit := 2 * peerTimeout // the other side may be dead
	if len(t.plan.faults) == 0 && !t.plan.has(rankFails, rankFinishes) {
		limit = patience / 2 // it is at worst late
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	side, port := c.Grow, ""
	if m.process.isGuest() {
		side = c.GrowInto
	}
	if c.Rank() == 0 {
		port = m.sharePort(ctx)
	}
	grown, err := side(ctx, port, 0)
	switch {
	case errors.Is(err, faults.ErrNoQuorum):
		return outcome{err: err}
	case err != nil:
		return outcome{decision: "not grown", tentative: true, err: err}
	case grown.Rank() == 0:
		t.history.count(growths)
	}
	m.moveTo(grown)
	return outcome{decision: fmt.Sprint(succeeded, ", going on with ", m.numbers(grown))}
}

// sharePort returns the port's name at either root. Without one it is empty, which fails the root's whole group.
func (m *member) sharePort(ctx context.Context) (port string) {
	names := m.process.trial.portName
	if m.process.isGuest() {
		select {
		case port = <-names:
		case <-ctx.Done():
		}
		m.process.stack.AwaitThaw()
		return port
	}
	port, err := m.comm().OpenPort(ctx, "")
	m.note("OpenPort: %v", err)
	select {
	case names <- port:
	default: // a split job has two roots, which the rules report
	}
	return port
}
