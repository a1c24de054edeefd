package stack

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
)

// One rank's deadline passes just as the others come. They may then have its proposal, but never get its vote.
func TestAChangeThatRetryGivesUpIsMadeOnAllOrNone(t *testing.T) {
	const size, patience = 3, 10 * time.Millisecond
	for trial := range 20 * size {
		impatient, early := trial%size, time.Duration(trial/size%4)*100*time.Microsecond
		play(t, func(s *scene) {
			s.start(size, size, func(ctx context.Context, c *comm.Comm) error {
				timeout, delay := time.Hour, patience-early
				if c.Rank() == impatient {
					timeout, delay = patience, 0
				}
				attempt, cancel := context.WithTimeout(ctx, timeout)
				defer cancel()
				c, _ = comm.Retry(attempt, c, func(ctx context.Context, c *comm.Comm) error {
					time.Sleep(delay)
					return c.Vars().SetAll(ctx, "segment", "12KiB")
				})
				own, err := c.Vars().Get("segment")
				all, gatherErr := coll.AllgatherValue(ctx, c, own)
				err = errors.Join(err, gatherErr)
				if err == nil && all[impatient] != own {
					err = fmt.Errorf("when the others came %v before rank %d's deadline, the ranks have %v", early, impatient, all)
				}
				return err
			})
		})
	}
}
