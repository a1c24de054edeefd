package comm_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/worldtest"
)

// countedContext counts how often the engine looks at it, as a scan of the pending calls would.
type countedContext struct {
	context.Context
	looks *atomic.Int64
}

func (c countedContext) Err() error {
	c.looks.Add(1)
	return c.Context.Err()
}

func (c countedContext) Done() <-chan struct{} {
	c.looks.Add(1)
	return c.Context.Done()
}

func TestOutstandingSendsCostEachTheSame(t *testing.T) {
	sends := 20_000 * *worldtest.Scale // most of them have no credit, and wait
	for name, want := range map[string]error{"received": nil, "cancelled": context.Canceled} {
		t.Run(name, func(t *testing.T) {
			var looks atomic.Int64
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			worldtest.TCP.Run(t, 2, func(ctx context.Context, c *comm.Comm) error {
				if c.Rank() == 0 {
					return sendMany(ctx, t, c, sends, &looks, want)
				}
				worldtest.Is(t, worldtest.Second(comm.Recv[int](ctx, c, nil, 0, 1)), nil)
				if want == nil {
					receiveMany(ctx, t, c, sends)
				}
				return worldtest.Second(comm.Recv[int](ctx, c, nil, 0, 1))
			}, comm.WithVar("slow_call", "0"))
			runtime.ReadMemStats(&after)
			bytes, steps := int(after.TotalAlloc-before.TotalAlloc)/sends, int(looks.Load())/sends
			if bytes > 6<<10 || steps > 20 {
				t.Errorf("a send costs %d bytes, and %d looks at its context", bytes, steps)
			}
		})
	}
}

func receiveMany(ctx context.Context, t *testing.T, c *comm.Comm, messages int) {
	got, requests := make([]int, messages), make([]*comm.Request, messages)
	for i := range requests {
		requests[i] = comm.Irecv(ctx, c, got[i:i+1], 0, 0)
	}
	worldtest.Is(t, comm.WaitAll(requests...), nil)
	for i := range got {
		worldtest.Equal(t, "message", got[i], i)
	}
}

// sendMany has so many sends outstanding, cancels them if it wants an error, and waits for them.
func sendMany(ctx context.Context, t *testing.T, c *comm.Comm, sends int, looks *atomic.Int64, want error) error {
	limited, cancel := context.WithCancel(ctx)
	defer cancel()
	requests := make([]*comm.Request, sends)
	for i := range requests {
		requests[i] = comm.Isend(countedContext{limited, looks}, c, []int{i}, 1, 0)
	}
	worldtest.Is(t, comm.Send[int](ctx, c, nil, 1, 1), nil)
	if want != nil {
		cancel()
	}
	for _, request := range requests {
		if _, err := request.Wait(); err != nil || request == requests[sends-1] { // the first had credit, and have gone
			worldtest.Is(t, err, want)
		}
	}
	return comm.Send[int](ctx, c, nil, 1, 1)
}
