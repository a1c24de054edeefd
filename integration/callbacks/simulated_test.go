package callbacks

import (
	"context"
	"errors"
	"testing"

	"github.com/troupe/troupe/bench/sim"
	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

func TestAnObserverThatFailsInTheSimulatorFailsItsRank(t *testing.T) {
	platform := sim.Platform{Hosts: 2, Cores: 1, Link: sim.Link{Bandwidth: 1e9, LatencySeconds: 1e-6}}
	for word, exit := range exits {
		for _, op := range []string{"Barrier", "Ibarrier"} {
			observer := comm.WithObserver(func(call comm.Call) {
				if call.Op == op && call.Rank == 0 {
					exit()
				}
			})
			_, err := sim.Run(t.Context(), platform, sim.Job{Ranks: 2}, func(ctx context.Context, c *comm.Comm) error {
				return errors.Join(coll.Barrier(ctx, c), comm.WaitAll(coll.Ibarrier(ctx, c)))
			}, observer)
			worldtest.Is(t, err, faults.ErrProcFailed, "on rank 0", word)
		}
	}
}
