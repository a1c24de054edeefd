package sim

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/transport"
)

// virtual is a world as the engine's core.Platform: one more network, clock and scheduler.
// Its timers never fire. The world does their work when nothing else happens: see world.inquire.
type virtual struct{ world *world }

func (v virtual) Carrier() transport.Carrier { return v.world.carry }

func (v virtual) HostOf(member *membership.Member) string {
	return strconv.Itoa(v.world.platform.HostOf(member.ID.Rank))
}

func (virtual) SharesMemory() bool { return false }

func (virtual) CanMeet() error {
	return fmt.Errorf("%w: a simulated world can't meet another", faults.ErrArgument)
}

// Draining ignores the body's context, whose deadline is in real time.
func (v virtual) Draining(_ context.Context, rank int) context.Context {
	return v.world.tasks[rank].life
}

func (v virtual) Grace(_ context.Context, rank int) (context.Context, context.CancelFunc) {
	return context.WithCancel(v.world.tasks[rank].life)
}

func (v virtual) Now() time.Time { return v.world.date() }

func (virtual) AfterFunc(time.Duration, func()) mailbox.Timer { return stoppedTimer{} }

func (virtual) AfterDone(context.Context, func()) (stop func() bool) { return stoppedTimer{}.Stop }

type stoppedTimer struct{}

func (stoppedTimer) Reset(time.Duration) bool { return false }
func (stoppedTimer) Stop() bool               { return false }

func (v virtual) NewScheduler(m *mailbox.Mailbox) mailbox.Scheduler {
	return &turns{v.world.tasks[m.Endpoint.Self.ID.Rank], m}
}

// turns is the mailbox.Scheduler that runs a mailbox only in its task's turns.
type turns struct {
	task *task
	box  *mailbox.Mailbox
}

func (t *turns) Notify()          { t.task.Ready() }
func (t *turns) Wake()            { t.task.Ready() }
func (t *turns) Concurrent() bool { return false }

func (t *turns) Await(ctx context.Context, s *mailbox.Signal, condition mailbox.Condition) error {
	for !s.Raised && (condition == nil || !condition.Met()) {
		if err := ctx.Err(); err != nil {
			return err
		}
		idle := !t.box.Poll() && t.box.Endpoint.Sleep()
		if idle {
			t.box.Suspend(t, t.task.Suspend)
		}
	}
	return nil
}
