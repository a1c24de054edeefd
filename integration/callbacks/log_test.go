package callbacks

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/worldtest"
)

// hook is a log handler that calls a function from each of its methods.
type hook func(message string)

func (h hook) Enabled(context.Context, slog.Level) bool { h(""); return true }
func (h hook) WithAttrs([]slog.Attr) slog.Handler       { h(""); return h }
func (h hook) WithGroup(string) slog.Handler            { h(""); return h }
func (h hook) Handle(_ context.Context, r slog.Record) error {
	h(r.Message)
	return nil
}

func logTo(h hook) []comm.Option {
	return []comm.Option{comm.WithLogger(slog.New(h)), comm.WithVar("slow_call", "1ms")}
}

// slowBarrier has rank 0 wait, which is logged, until a channel is closed.
func slowBarrier(ctx context.Context, c *comm.Comm, logged <-chan struct{}) error {
	if c.Rank() == 1 {
		<-logged
	}
	return coll.Barrier(ctx, c)
}

func TestALogHandlerThatBlocksFailsOrCallsTroupeDelaysNoRank(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		for _, exit := range exits {
			var ranks atomic.Pointer[[]*comm.Comm]
			var first atomic.Bool
			logged, release := make(chan struct{}), make(chan struct{})
			started := path.New(t, 2, logTo(func(message string) {
				if message == "slow call" && ranks.Load() != nil && !first.Swap(true) {
					callGetters(t, (*ranks.Load())[0])
					close(logged)
					<-release
					exit()
				}
			})...)
			ranks.Store(&started)
			worldtest.Together(t, started, func(ctx context.Context, c *comm.Comm) error {
				return errors.Join(slowBarrier(ctx, c, logged), coll.Barrier(ctx, c))
			})
			close(release)
		}
	})
}

func TestTheWorldsEndWaitsForTheLogButNotForEver(t *testing.T) {
	for _, delay := range []time.Duration{100 * time.Millisecond, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			var handled atomic.Bool
			logged, began := make(chan struct{}), time.Now()
			worldtest.Inproc.Run(t, 2, func(ctx context.Context, c *comm.Comm) error { return slowBarrier(ctx, c, logged) },
				logTo(func(message string) {
					if message == "slow call" {
						close(logged)
						time.Sleep(delay)
						handled.Store(true)
					}
				})...)
			if took := time.Since(began); handled.Load() != (delay < time.Second) || took > 2*time.Second {
				t.Errorf("with a handler that takes %v, Run took %v, and handled is %v", delay, took, handled.Load())
			}
			time.Sleep(delay)
		})
	}
}
