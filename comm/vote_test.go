package comm_test

import (
	"context"
	"errors"
	"testing"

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
