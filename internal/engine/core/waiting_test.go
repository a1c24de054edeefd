package core_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/worldtest"
)

// cancelKeyed cancels so many keyed collectives that wait for an absent rank. It returns the bytes that each has taken.
func cancelKeyed(t *testing.T, algorithm string, calls int) int {
	t.Helper()
	c := worldtest.Inproc.New(t, 2)[0]
	ctx, cancel := context.WithCancel(worldtest.Context(t))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	requests := make([]*comm.Request, calls)
	for key := range requests {
		requests[key] = coll.Ibarrier(ctx, c, coll.Key(key), coll.Algorithm(algorithm))
	}
	if looks := (*core.Comm)(c).LooksPerPoll(); looks > 100 {
		t.Errorf("with %d calls waiting, each poll looks at %d slots", calls, looks)
	}
	cancel()
	for _, request := range requests {
		worldtest.Is(t, comm.WaitAll(request), context.Canceled)
	}
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc-before.TotalAlloc) / calls
}

func TestCancellingKeyedCollectivesIsLinear(t *testing.T) {
	for _, algorithm := range []string{"direct", "dissemination"} {
		synctest.Test(t, func(t *testing.T) { // no time passes, so no call asks the absent rank
			if few, many := cancelKeyed(t, algorithm, 1000), cancelKeyed(t, algorithm, 10_000); many > 2*few {
				t.Errorf("by %s, each of 1,000 calls takes %d bytes, but each of 10,000 takes %d", algorithm, few, many)
			}
		})
	}
}
