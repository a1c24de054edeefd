package callbacks

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"

	protoactor "github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/actor"
	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

// intercepted starts two ranks. Once armed, middleware calls before or after each message to rank 0.
func intercepted(t *testing.T, path worldtest.Path, after bool, call func(*comm.Comm)) (ranks []*comm.Comm, arm func(bool)) {
	system := protoactor.NewActorSystem(protoactor.WithLoggerFactory(func(*protoactor.ActorSystem) *slog.Logger {
		return slog.New(slog.DiscardHandler)
	}))
	var target atomic.Pointer[comm.Comm]
	middleware := protoactor.WithReceiverMiddleware(func(next protoactor.ReceiverFunc) protoactor.ReceiverFunc {
		return func(self protoactor.ReceiverContext, envelope *protoactor.MessageEnvelope) {
			if after {
				next(self, envelope)
			}
			if c := target.Load(); c != nil && actor.PID(c).Equal(self.Self()) {
				call(c)
			}
			if !after {
				next(self, envelope)
			}
		}
	})
	ranks = path.New(t, 2, actor.Register(system).Under(system.Root, middleware))
	return ranks, func(armed bool) {
		if target.Store(nil); armed {
			target.Store(ranks[0])
		}
	}
}

func TestMiddlewareMayCallGettersButNotWait(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		var pending *comm.Request
		var calls atomic.Int32
		ranks, arm := intercepted(t, path, false, func(c *comm.Comm) {
			calls.Add(1)
			callGetters(t, c)
			callWaiters(t, c, pending)
		})
		pending = pendingReceive(worldtest.Context(t), ranks[0])
		arm(true)
		defer arm(false)
		worldtest.Together(t, ranks, func(ctx context.Context, c *comm.Comm) error {
			return worldtest.Second(comm.Sendrecv(ctx, c, []int{0}, 1-c.Rank(), 0, []int{1}, 1-c.Rank(), 0))
		})
		if calls.Load() == 0 {
			t.Error("the middleware never ran")
		}
	})
}

func TestMiddlewareThatFailsFailsItsRankAlone(t *testing.T) {
	eachExit(t, func(t *testing.T, path worldtest.Path, _ string, exit func()) {
		for _, after := range []bool{false, true} {
			ctx := worldtest.Context(t)
			ranks, arm := intercepted(t, path, after, func(*comm.Comm) { exit() })
			arm(true)
			left := make(chan struct{})
			go func() {
				defer close(left)
				_, _ = ranks[0].Split(ctx, 0, 0) // it fails, or its goroutine ends
			}()
			_, err := ranks[1].Split(ctx, 0, 0)
			<-left
			// A collective over shared memory may need no actor message, and this is one.
			err = errors.Join(err, comm.Send(ctx, ranks[1], []int{0}, 0, 0))
			worldtest.Is(t, errors.Join(err, worldtest.Second(comm.Recv(ctx, ranks[1], []int{0}, 0, neverSent))), faults.ErrProcFailed)
			survivors, err := ranks[1].Shrink(ctx)
			if err != nil {
				t.Fatal(err)
			}
			worldtest.Is(t, errors.Join(coll.Barrier(ctx, survivors), survivors.Close(ctx)), nil)
		}
	})
}
