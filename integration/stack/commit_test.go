package stack

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/worldtest"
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

// The newcomers are a quorum of both groups, and are cut off at each moment of the call in turn.
func TestNewcomersNeverGoOnBesideOldMembersThatHaveNotGrown(t *testing.T) {
	outcomes := map[int64]int{}
	for cutAt := time.Duration(0); cutAt < 12*time.Millisecond; cutAt += 200 * time.Microsecond {
		var oldSize, newSize atomic.Int64
		play(t, func(s *scene) {
			begin := time.Now().Add(time.Second)
			grow := func(size *atomic.Int64, side func(ctx context.Context, c *comm.Comm) (*comm.Comm, error)) worldtest.Body {
				return func(ctx context.Context, c *comm.Comm) error {
					ctx, cancel := context.WithTimeout(ctx, 4*peerTimeout)
					defer cancel()
					if grown, err := side(ctx, c); err == nil {
						size.Store(int64(grown.Size()))
					}
					return nil
				}
			}
			old := s.start(1, 32, grow(&oldSize, func(ctx context.Context, c *comm.Comm) (*comm.Comm, error) {
				port, _ := c.OpenPort(ctx, "")
				s.portName <- port
				return c.Grow(ctx, port, 0)
			}))
			newcomers := s.start(3, 32, grow(&newSize, func(ctx context.Context, c *comm.Comm) (*comm.Comm, error) {
				var port string
				if time.Sleep(time.Until(begin)); c.Rank() == 0 {
					port = <-s.portName
				}
				return c.GrowInto(ctx, port, 0)
			}))
			time.Sleep(time.Second + cutAt)
			for _, newcomer := range newcomers {
				s.network.Lose(old[0], newcomer)
				s.network.Lose(newcomer, old[0])
			}
		})
		outcomes[oldSize.Load()]++
		if oldSize.Load() == 0 && newSize.Load() != 0 {
			t.Errorf("with a cut after %v, only the newcomers have grown", cutAt)
		}
	}
	if outcomes[0] == 0 || outcomes[4] == 0 {
		t.Errorf("the cuts didn't span the call: the old member ended with these sizes, so often: %v", outcomes)
	}
}
