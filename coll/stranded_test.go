package coll_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

// The member that stays away may have seen the end in another call, and gone on to Agree.
func TestACollectiveEndsWhenOneMemberHasEndedAndAnotherStaysAway(t *testing.T) {
	for class, end := range map[error]func(*comm.Comm){
		faults.ErrProcFailed: worldtest.Kill,
		faults.ErrClosed:     func(c *comm.Comm) { worldtest.Is(t, c.Close(context.Background()), nil) },
	} {
		for _, call := range []worldtest.Body{
			summing(1), summing(worldtest.Long, coll.Algorithm("ring")),
			func(ctx context.Context, c *comm.Comm) error { return coll.Barrier(ctx, c) },
			func(ctx context.Context, c *comm.Comm) error { return worldtest.Second(c.Split(ctx, 0, 0)) },
		} {
			synctest.Test(t, func(t *testing.T) {
				ctx, ranks := worldtest.Context(t), worldtest.Inproc.New(t, 4)
				end(ranks[2])
				worldtest.Is(t, call(ctx, ranks[0]), class, "rank 2")
			})
		}
	}
}

func TestAKeyedCollectiveNeedNotExpireWhenAMemberHasFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, ranks := worldtest.Context(t), worldtest.Inproc.New(t, 4)
		worldtest.Kill(ranks[2])
		worldtest.Is(t, summing(1, coll.Key(1), coll.Algorithm("recursive-doubling"))(ctx, ranks[0]), faults.ErrProcFailed, "rank 2")
	})
}

func TestALateRankCompletesACollectiveThatAnotherWasFreeToLeave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		worldtest.Inproc.Run(t, 3, func(ctx context.Context, c *comm.Comm) error {
			if c.Rank() == 1 {
				time.Sleep(10 * time.Second)
			}
			return coll.Gather(ctx, c, make([]int, 3), []int{c.Rank()}, 0)
		})
	})
}

// That is what t.Fatal does.
func TestAnOperatorThatEndsItsGoroutineBlocksNobody(t *testing.T) {
	exits := coll.NewOp(func(a, _ int) int {
		runtime.Goexit()
		return a
	}, coll.Commutative())
	for _, algorithm := range []string{"direct", "binomial"} {
		for _, form := range []string{"blocking", "Done", "Wait"} {
			synctest.Test(t, func(t *testing.T) {
				err := worldtest.Inproc.Try(t, 2, func(ctx context.Context, c *comm.Comm) error {
					time.Sleep(time.Duration(c.Rank()) * time.Second)
					if form == "blocking" {
						return coll.Reduce(ctx, c, []int{0}, []int{1}, exits, 0, coll.Algorithm(algorithm))
					}
					request := coll.Ireduce(ctx, c, []int{0}, []int{1}, exits, 0, coll.Algorithm(algorithm))
					if form == "Done" {
						<-request.Done()
					}
					return comm.WaitAll(request)
				})
				if err == nil {
					t.Errorf("%s, %s: the root has a result", algorithm, form)
				}
			})
		}
	}
}
