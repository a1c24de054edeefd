package comm_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/worldtest"
)

// A vote lists the ranks that are gone, at three bytes each.
func TestVotesLongerThanHalfARingArrive(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs 12,000 ranks")
	}
	ranks := worldtest.Shm.New(t, 12_000, comm.WithVar("shm_ring", "64KiB"))
	for _, c := range ranks[2:] {
		worldtest.Kill(c)
	}
	worldtest.Together(t, ranks[:2], func(ctx context.Context, c *comm.Comm) error {
		exchange := func() error { // two of these leave each ring's writer in its middle
			return worldtest.Second(comm.Sendrecv(ctx, c, make([]byte, 16<<10), 1-c.Rank(), 0, make([]byte, 16<<10), 1-c.Rank(), 0))
		}
		return errors.Join(exchange(), exchange(), worldtest.Second(c.Agree(ctx, true)))
	})
}

func TestAgreeOnAThousandRanksWithOneLateTakesLittleMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("it measures only memory, and takes seconds")
	}
	const size = 1000
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	worldtest.Inproc.Run(t, size, func(ctx context.Context, c *comm.Comm) error {
		if c.Rank() == size/2 {
			time.Sleep(300 * time.Millisecond)
		}
		ok, err := c.Agree(ctx, c.Rank() != size/2)
		if ok {
			t.Errorf("rank %d missed the late rank's vote", c.Rank())
		}
		return err
	})
	runtime.ReadMemStats(&after)
	if taken := after.TotalAlloc - before.TotalAlloc; taken > 200<<20 {
		t.Errorf("the job allocated %d MiB", taken>>20)
	} else {
		t.Logf("the job allocated %d MiB", taken>>20)
	}
}
