package sim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/comm/trace"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/core"
)

// Job describes a run of a program, for [Run].
type Job struct {
	Ranks int
	// Seed orders whatever happens at the same virtual time, and decides which
	// of a killed rank's last messages arrive.
	Seed  uint64
	Kills []Kill
	// Trace, if set, is given the timeline of every call and computation, as
	// package trace writes it, also when the run fails.
	Trace io.Writer
}

// Kill crashes a rank at a virtual time, unless its body has returned by then.
// From then on the body's context is cancelled and its calls fail.
type Kill struct {
	Rank int
	At   time.Duration
}

// Outcome is how a simulated run went.
type Outcome struct {
	Time  time.Duration // the latest of the ranks'
	Ranks []RankOutcome
}

// RankOutcome is how one rank ended.
type RankOutcome struct {
	Time   time.Duration // when its body returned, or it was killed or stopped
	Killed bool          // by one of the job's Kills
	Err    error
}

// Run is [comm.Run] on a simulated platform. The ranks run one at a time, and
// virtual time passes only while they wait for the network or are in [Compute].
// Equal arguments give equal outcomes and traces, if the body is deterministic.
//
// Run returns the errors of the ranks that failed by themselves, joined. If the
// ranks that are left all wait for each other, it stops them and adds a [*Deadlock].
// A message for which the platform has no route stops them with faults.ErrArgument.
//
// The simulator sees only calls of Troupe and of this package. Timers, sleeps and
// contexts' deadlines follow the real clock, and a deadlock doesn't wait for them.
// A body that waits for another rank by other means, such as a channel, hangs
// the run. Goroutines that a body starts are not scheduled: if two of one rank
// are found in Troupe at once, the run stops with faults.ErrArgument.
func Run(ctx context.Context, platform Platform, job Job, body func(context.Context, *comm.Comm) error, opts ...comm.Option) (Outcome, error) {
	if err := job.check(&platform); err != nil {
		return Outcome{}, err
	}
	if body == nil {
		return Outcome{}, badArgument("the body is nil")
	}
	recorder := trace.Recorder{Limit: math.MaxInt}
	if job.Trace != nil {
		opts = append([]comm.Option{comm.WithObserver(recorder.Observe)}, opts...)
	}
	w := newWorld(platform, job)
	comms, err := core.Start(ctx, "Run", job.Ranks, w.adapt(core.NewConfig(opts)))
	if err != nil {
		return Outcome{}, err
	}
	for rank, t := range w.tasks {
		t.start(ctx, comms[rank], body)
	}
	w.run(ctx)

	var outcome Outcome
	var failures []error
	for _, t := range w.tasks {
		outcome.Time, outcome.Ranks = max(outcome.Time, t.outcome.Time), append(outcome.Ranks, t.outcome)
		if !t.crashed.Load() {
			failures = append(failures, t.outcome.Err)
		}
	}
	failures = append(failures, w.stopped)
	if job.Trace != nil {
		if err := recorder.WriteJSON(job.Trace); err != nil {
			failures = append(failures, fmt.Errorf("writing the trace: %w", err))
		}
	}
	return outcome, errors.Join(failures...)
}

func (j *Job) check(platform *Platform) error {
	if err := platform.fit(j.Ranks); err != nil {
		return err
	}
	for _, kill := range j.Kills {
		if kill.Rank < 0 || kill.Rank >= j.Ranks || kill.At < 0 {
			return badArgument("can't kill rank %d of %d at %v", kill.Rank, j.Ranks, kill.At)
		}
	}
	return nil
}

// Compute declares that the rank whose body was given ctx computes for d. Its
// nonblocking calls advance meanwhile. It fails if ctx has ended or the rank is
// killed. Outside a simulation it takes no time. An operator or an observer must not call it.
func Compute(ctx context.Context, d time.Duration) error {
	if d < 0 {
		return badArgument("can't compute for %v", d)
	}
	if t := taskOf(ctx); t != nil && ctx.Err() == nil {
		t.compute(d)
	}
	return ctx.Err()
}

// ComputeFlops is [Compute] for as long as the rank's core takes
// for so many floating-point operations.
func ComputeFlops(ctx context.Context, flops float64) error {
	t := taskOf(ctx)
	switch {
	case !(flops >= 0):
		return badArgument("can't compute %g operations", flops)
	case t == nil:
		return ctx.Err()
	}
	speed := t.world.platform.speedOf(t.rank)
	if speed == 0 {
		return badArgument("the platform gives no speed for the cores of rank %d", t.rank)
	}
	return Compute(ctx, duration(flops/speed))
}

// Now returns the virtual time of the simulation that ctx comes from, which
// starts at the Unix epoch. Outside a simulation it is time.Now.
func Now(ctx context.Context) time.Time {
	if t := taskOf(ctx); t != nil {
		return t.world.date()
	}
	return time.Now()
}

var (
	errKilled  = errors.New("the simulator killed it")
	errStopped = errors.New("the simulation was stopped")
)

func errGoroutines(rank int) error {
	return fmt.Errorf("%w: several goroutines of rank %d use Troupe at once, which isn't simulated; use nonblocking calls",
		faults.ErrArgument, rank)
}
