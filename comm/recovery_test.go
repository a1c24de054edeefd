package comm_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

func TestRevokeStopsOneCommunicatorButNotAgreeOrShrink(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		path.Run(t, 3, func(ctx context.Context, c *comm.Comm) error {
			dup, err := c.Dup(ctx)
			if err != nil {
				return err
			}
			if c.Rank() == 2 {
				dup.Revoke()
			}
			worldtest.Is(t, worldtest.Second(comm.Recv[int](ctx, dup, nil, 2, 0)), faults.ErrRevoked)
			worldtest.Is(t, comm.Send[int](ctx, dup, nil, 0, 0), faults.ErrRevoked)
			worldtest.Is(t, worldtest.Second(dup.Dup(ctx)), faults.ErrRevoked)
			worldtest.Is(t, coll.Barrier(ctx, c), nil)
			for _, dissenter := range []int{-1, 1, -1} {
				agreed, err := dup.Agree(ctx, c.Rank() != dissenter)
				worldtest.Is(t, err, nil)
				worldtest.Equal(t, "Agree", agreed, dissenter < 0)
			}
			again, err := dup.Shrink(ctx)
			worldtest.Equal(t, "Shrink", worldRanks(ctx, t, again, err), []int{0, 1, 2})
			return nil
		})
	})
}

func TestShrinkDropsFailedAndFinishedRanksEvenIfTheyAreMost(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		ranks := path.New(t, 5)
		worldtest.Together(t, ranks, func(ctx context.Context, c *comm.Comm) error {
			switch c.Rank() {
			case 0, 3:
				worldtest.Kill(c)
				return nil
			case 2:
				return c.Close(ctx)
			}
			survivors, err := c.Shrink(ctx)
			if err != nil {
				return err
			}
			worldtest.Equal(t, "IDs", []comm.MemberID{survivors.ID(0), survivors.ID(1), survivors.ID(2)}, []comm.MemberID{c.ID(1), c.ID(4), {}})
			worldtest.Until(t, "both failures are known", func() bool { return slices.Equal(c.Failed(), []int{0, 3}) })
			worldtest.Equal(t, "failed survivors", survivors.Failed(), nil)
			worldtest.Equal(t, "survivors", worldRanks(ctx, t, survivors, nil), []int{1, 4})
			return nil
		})
	})
}

func TestAgreeGoesOnWithoutARankThatLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ranks := duplicates(t, worldtest.Inproc.New(t, 3))
		worldtest.Together(t, ranks, func(ctx context.Context, c *comm.Comm) error {
			if c.Rank() == 0 {
				worldtest.Is(t, worldtest.Second(c.Agree(worldtest.Cancelled(), true)), context.Canceled)
				time.Sleep(time.Second)
				return c.Close(ctx)
			}
			worldtest.Is(t, worldtest.Second(c.Agree(ctx, true)), faults.ErrAborted)
			agreed, err := c.Agree(ctx, true)
			worldtest.Is(t, err, nil)
			worldtest.Equal(t, "Agree", agreed, true)
			return nil
		})
	})
}

func TestRanksOfOneProcessNeverSuspectEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		worldtest.Inproc.Run(t, 3, func(ctx context.Context, c *comm.Comm) error {
			if c.Rank() == 0 {
				time.Sleep(30 * time.Second)
			}
			all, err := c.Shrink(ctx)
			worldtest.Equal(t, "members", worldRanks(ctx, t, all, err), []int{0, 1, 2})
			return nil
		}, comm.WithVar("peer_timeout", "10ms"))
	})
}

func TestAWildcardWaitsAgainOnceTheFailureIsAcknowledged(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		ctx, ranks := worldtest.Context(t), path.New(t, 4)
		for _, victim := range ranks[2:] {
			waiting := comm.Irecv[int](ctx, ranks[0], nil, comm.AnySource, 0)
			worldtest.Kill(victim)
			worldtest.Is(t, comm.WaitAll(waiting), faults.ErrProcFailed, "AckFailed")
			worldtest.Is(t, worldtest.Second(comm.Recv[int](ctx, ranks[0], nil, comm.AnySource, 0)), faults.ErrProcFailed)
			ranks[0].AckFailed()
			waiting = comm.Irecv[int](ctx, ranks[0], nil, comm.AnySource, 0)
			worldtest.Is(t, comm.WaitAll(comm.Isend[int](ctx, ranks[1], nil, 0, 0), waiting), nil)
		}
		worldtest.Equal(t, "Failed", ranks[0].Failed(), []int{2, 3})
	})
}

func TestRetryRepeatsAStepUntilTheSurvivorsHaveDoneIt(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		worldtest.Together(t, path.New(t, 5), func(ctx context.Context, world *comm.Comm) error {
			var sum int
			c, err := comm.Retry(ctx, world, func(ctx context.Context, c *comm.Comm) (err error) {
				if c.Rank() == 0 && c.Size() > 3 {
					worldtest.Kill(c)
				}
				sum, err = coll.AllreduceValue(ctx, c, world.Rank(), coll.Sum)
				return err
			})
			if world.Rank() < 2 {
				worldtest.Is(t, err, faults.ErrProcFailed)
				return nil
			}
			worldtest.Equal(t, "sum", sum, 2+3+4)
			worldtest.Equal(t, "survivors", worldRanks(ctx, t, c, err), []int{2, 3, 4})
			return nil
		})
	})
}

func TestRetryDoesNotRepeatAStepThatFailsByItself(t *testing.T) {
	worldtest.Inproc.Run(t, 3, func(ctx context.Context, c *comm.Comm) error {
		steps := 0
		c, err := comm.Retry(ctx, c, func(ctx context.Context, c *comm.Comm) error {
			if steps++; c.Rank() == 1 {
				return io.EOF
			}
			return coll.Barrier(ctx, c)
		})
		if want := []error{faults.ErrAborted, io.EOF}[c.Rank()%2]; !errors.Is(err, want) || steps != 1 {
			t.Errorf("rank %d got %v after %d steps, want %v after one", c.Rank(), err, steps, want)
		}
		if _, ours := errors.AsType[*faults.Error](err); !ours {
			t.Errorf("rank %d got a %T", c.Rank(), err)
		}
		return coll.Barrier(ctx, c)
	})
}

func TestAnEndRaisesOneEventUnlessItIsClean(t *testing.T) {
	for event, end := range map[string]func(*comm.Comm){
		"":                  func(c *comm.Comm) { c.Revoke() },
		faults.ProcsDead:    worldtest.Kill,
		faults.ProcsAborted: func(c *comm.Comm) { c.Abort(io.EOF); c.Abort(io.EOF) },
	} {
		t.Run(cmp.Or(event, "clean"), func(t *testing.T) {
			worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
				ranks := path.New(t, 3)
				events, err := ranks[1].Events().SubscribeChan("")
				if err != nil {
					t.Fatal(err)
				}
				worldtest.Together(t, ranks, func(ctx context.Context, c *comm.Comm) error {
					worldtest.Is(t, coll.Barrier(ctx, c, coll.Algorithm("dissemination")), nil)
					worldtest.Is(t, worldtest.Second(c.Agree(ctx, true)), nil)
					if c.Rank() == 1 {
						end(c)
					}
					if _, err := comm.Recv[int](ctx, c, nil, 1, 0); err == nil {
						t.Error("a message came from nowhere")
					}
					return c.Close(ctx)
				})
				var got, want []string
				for raised := range events.Events() {
					got = append(got, raised.Name+" "+raised.Payload)
				}
				if id := ranks[0].ID(1); event != "" {
					want = []string{event + " " + faults.RankPayload(id.Job, id.Rank)}
				}
				worldtest.Equal(t, "events", got, want)
			})
		})
	}
}

func TestASurvivorsProcessRaisesOneEventForAFailure(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		ranks := path.New(t, 3)
		events, err := ranks[0].Events().SubscribeChan("")
		if err != nil {
			t.Fatal(err)
		}
		id := ranks[0].ID(2)
		worldtest.Kill(ranks[2])
		worldtest.Together(t, ranks[:2], func(ctx context.Context, c *comm.Comm) error {
			worldtest.Is(t, worldtest.Second(comm.Recv[int](ctx, c, nil, 2, 0)), faults.ErrProcFailed)
			return c.Close(ctx)
		})
		var got []string
		for raised := range events.Events() {
			got = append(got, raised.Name+" "+raised.Payload)
		}
		worldtest.Equal(t, "events", got, []string{faults.ProcsDead + " " + faults.RankPayload(id.Job, id.Rank)})
	})
}
