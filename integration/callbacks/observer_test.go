package callbacks

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

func TestAnObserverMayCallGettersButNotWait(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		var ranks []*comm.Comm
		var pending [2]*comm.Request
		var seen [2]atomic.Int32
		ranks = path.New(t, 2, comm.WithObserver(func(call comm.Call) {
			if call.Tag == 1 {
				callGetters(t, ranks[0])
				callGetters(t, ranks[1])
				callWaiters(t, ranks[call.Rank], pending[call.Rank])
				seen[call.Rank].Add(1)
			}
		}))
		worldtest.Together(t, ranks, func(ctx context.Context, c *comm.Comm) error {
			pending[c.Rank()] = pendingReceive(context.WithoutCancel(ctx), c)
			request := comm.Irecv(ctx, c, []int{0}, 1-c.Rank(), 1)
			err := errors.Join(comm.Send(ctx, c, []int{1}, 1-c.Rank(), 1), comm.WaitAll(request))
			worldtest.Equal(t, "calls observed by the time that they return", seen[c.Rank()].Load(), 2)
			return err
		})
	})
}

func TestAnObserverThatFailsWhileItsRankComputesFailsThatRank(t *testing.T) {
	eachExit(t, func(t *testing.T, path worldtest.Path, word string, exit func()) {
		failed := make(chan struct{})
		err := path.Try(t, 2, func(ctx context.Context, c *comm.Comm) error {
			if c.Rank() == 0 {
				comm.Irecv(ctx, c, []int{0}, 1, 1)
				err := comm.Send(ctx, c, []int{0}, 1, 0)
				<-failed
				return err
			}
			defer close(failed)
			_, err := comm.Recv(ctx, c, []int{0}, 0, 0)
			err = errors.Join(err, comm.Send(ctx, c, []int{0}, 0, 1))
			worldtest.Is(t, worldtest.Second(comm.Recv(ctx, c, []int{0}, 0, neverSent)), faults.ErrProcFailed, word)
			return err
		}, comm.WithObserver(func(call comm.Call) {
			if call.Op == "Irecv" {
				exit()
			}
		}))
		worldtest.Is(t, err, faults.ErrProcFailed, "on rank 0", "an observer", word)
	})
}

func TestAnObserverThatFailsAtItsRanksEndIsReported(t *testing.T) {
	eachExit(t, func(t *testing.T, path worldtest.Path, word string, exit func()) {
		err := path.Try(t, 2, func(ctx context.Context, c *comm.Comm) error {
			pendingReceive(ctx, c)
			pendingReceive(ctx, c)
			return nil
		}, comm.WithObserver(func(comm.Call) { exit() }))
		worldtest.Is(t, err, faults.ErrProcFailed, "on rank 0", "on rank 1", word)
	})
}

// failsAlone makes a call of rank 0's on a goroutine that nothing guards, and checks that the rank has failed.
func failsAlone(t *testing.T, ranks []*comm.Comm, word string, call func(ctx context.Context) error) {
	ctx := worldtest.Context(t)
	var caller sync.WaitGroup
	caller.Go(func() {
		if call(ctx) == nil {
			t.Error("the call has returned nil")
		}
	})
	caller.Wait()
	worldtest.Is(t, coll.Barrier(ctx, ranks[1]), faults.ErrProcFailed, word)
}

func TestAnObserverThatFailsInABlockingCallSparesTheHost(t *testing.T) {
	eachExit(t, func(t *testing.T, path worldtest.Path, word string, exit func()) {
		ranks := path.New(t, 2, comm.WithObserver(func(call comm.Call) {
			if call.Op == "Send" {
				exit()
			}
		}))
		failsAlone(t, ranks, word, func(ctx context.Context) error { return comm.Send(ctx, ranks[0], []int{1}, 1, 0) })
	})
}

func TestAnErrorHandlerThatFailsSparesTheHost(t *testing.T) {
	eachExit(t, func(t *testing.T, path worldtest.Path, word string, exit func()) {
		ranks := path.New(t, 2)
		ranks[0].SetErrorHandler(func(*comm.Comm, error) { exit() })
		failsAlone(t, ranks, word, func(ctx context.Context) error { return comm.WaitAll(comm.Irecv(ctx, ranks[0], []int{1}, 7, 0)) })
	})
}

func TestAnErrorHandlerWhoseOwnCallsFailDoesNotOverflowTheStack(t *testing.T) {
	worldtest.Inproc.Run(t, 1, func(ctx context.Context, c *comm.Comm) error {
		calls := 0
		c.SetErrorHandler(func(c *comm.Comm, _ error) {
			calls++
			worldtest.Is(t, comm.Send(ctx, c, []int{1}, 7, 0), faults.ErrArgument, "no rank 7")
		})
		worldtest.Is(t, comm.Send(ctx, c, []int{1}, 7, 0), faults.ErrArgument)
		worldtest.Equal(t, "calls of the handler", calls, 4)
		return coll.Barrier(ctx, c)
	})
}
