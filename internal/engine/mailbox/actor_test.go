package mailbox_test

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/worldtest"
)

// intercepted has receiver middleware ask passes before each envelope reaches rank 1's Receive.
func intercepted(t *testing.T, passes func() bool) comm.Option {
	system := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }))
	t.Cleanup(system.Shutdown)
	spawner := func(index int) mailbox.Spawner {
		middleware := actor.WithReceiverMiddleware(func(next actor.ReceiverFunc) actor.ReceiverFunc {
			return func(ctx actor.ReceiverContext, wrapped *actor.MessageEnvelope) {
				if _, isEnvelope := wrapped.Message.(*mailbox.Envelope); !isEnvelope || index != 1 || passes() {
					next(ctx, wrapped)
				}
			}
		})
		return func(producer actor.Producer, mailbox actor.PropsOption) (*actor.PID, error) {
			return system.Root.Spawn(actor.PropsFromProducer(producer, mailbox, middleware)), nil
		}
	}
	return core.NewOption[comm.Option](func(config *core.Config) { config.System, config.Spawn = system, spawner })
}

func TestMiddlewareSeesEveryMessageAndCanLoseNone(t *testing.T) {
	for _, passes := range []bool{true, false} {
		var seen atomic.Int64
		worldtest.Inproc.Run(t, 2, func(ctx context.Context, c *comm.Comm) error {
			for i := range 100 {
				data, before := worldtest.Filled(1+i%10/9*worldtest.Long, i*(1-c.Rank())), seen.Load()
				if c.Rank() == 0 {
					worldtest.Is(t, worldtest.Second(comm.Recv[int](ctx, c, nil, 1, 0)), nil)
					worldtest.Is(t, comm.Send(ctx, c, data, 1, 0), nil)
					continue
				}
				worldtest.Is(t, comm.Send[int](ctx, c, nil, 0, 0), nil)
				if _, err := comm.Recv(ctx, c, data, 0, 0); err != nil || !worldtest.All(data, i) || seen.Load() == before {
					t.Errorf("message %d came as %d with %v, in %d envelopes", i, data[0], err, seen.Load()-before)
				}
			}
			return nil
		}, intercepted(t, func() bool { return seen.Add(1) > 0 && passes }))
	}
}

func TestMiddlewareThatPanicsFailsItsRankAlone(t *testing.T) {
	err := worldtest.Inproc.Try(t, 2, func(ctx context.Context, c *comm.Comm) error {
		_, err := comm.Sendrecv[int](ctx, c, nil, 1-c.Rank(), 1, nil, 1-c.Rank(), 0)
		worldtest.Is(t, err, faults.ErrProcFailed)
		return nil
	}, intercepted(t, func() bool { panic("oh no") }))
	worldtest.Is(t, err, faults.ErrProcFailed, "rank 1")
}
