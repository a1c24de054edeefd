package comm_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

// Most receives simply get the next message. In each window here something else happens at a random point.
func TestWindowsOfReceivesMatchInOrderWhateverInterruptsThem(t *testing.T) {
	const senders, windows, longest = 2, 300, 20_000
	type planned struct{ from, tag, length, room int }
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		path.Run(t, senders+1, func(ctx context.Context, c *comm.Comm) error {
			random := rand.New(rand.NewPCG(1, 2)) // the same plan on every rank
			for window := range windows {
				plan, from := make([]planned, 1+random.IntN(80)), 1
				rarely := func() bool { return random.IntN(2*len(plan)) == 0 }
				for i := range plan {
					if rarely() {
						from = 1 + random.IntN(senders)
					}
					p := planned{from, random.IntN(3), 1 + random.IntN(4), 4}
					if rarely() {
						p.length, p.room = longest, longest
					} else if rarely() {
						p.length = p.room + 1
					}
					plan[i] = p
				}
				blocking, backward := random.IntN(2*len(plan)), random.IntN(2) == 0
				stamp := func(i int) int32 { return int32(window<<8 | i) }
				requests, buffers := make([]*comm.Request, len(plan)), make([][]int32, len(plan))
				check := func(i int, got comm.Status, err error) {
					if p := plan[i]; p.length > p.room {
						worldtest.Equal(t, "truncated", errors.Is(err, faults.ErrTruncated), true)
					} else if want := (comm.Status{Source: p.from, Tag: p.tag, Count: p.length}); err != nil || got != want || buffers[i][0] != stamp(i) {
						t.Errorf("message %d of window %d: got %+v, %#x and %v, want %+v", i, window, got, buffers[i][0], err, want)
					}
				}
				for i, p := range plan {
					switch buffers[i] = make([]int32, max(p.length, p.room)); {
					case c.Rank() == p.from:
						buffers[i][0] = stamp(i)
						requests[i] = comm.Isend(ctx, c, buffers[i][:p.length], 0, p.tag)
					case c.Rank() == 0 && i == blocking:
						got, err := comm.Recv(ctx, c, buffers[i][:p.room], p.from, p.tag)
						check(i, got, err)
					case c.Rank() == 0:
						requests[i] = comm.Irecv(ctx, c, buffers[i][:p.room], p.from, []int{p.tag, comm.AnyTag}[i%2])
					}
				}
				if c.Rank() != 0 {
					_, err := comm.Recv[int32](ctx, c, nil, 0, 0)
					if err = errors.Join(err, comm.WaitAll(requests...)); err != nil {
						return err
					}
					continue
				}
				if backward {
					_ = comm.WaitAll(requests...) // each is checked next
				}
				for i, request := range requests {
					if got, err := request.Wait(); request != nil {
						check(i, got, err)
					}
				}
				for to := 1; to <= senders; to++ {
					if err := comm.Send[int32](ctx, c, nil, to, 0); err != nil {
						return err
					}
				}
			}
			return nil
		})
	})
}
