package comm_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

func hasEnded(request *comm.Request) bool {
	select {
	case <-request.Done():
		return true
	default:
		return false
	}
}

func TestRequestsAdvanceWithNobodyPolling(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		ended := make(chan comm.Call, 100)
		ctx, ranks := worldtest.Context(t), path.New(t, 2, comm.WithObserver(func(call comm.Call) { ended <- call }))
		worldtest.Together(t, ranks, func(ctx context.Context, c *comm.Comm) error { return coll.Barrier(ctx, c) })
		<-ended
		<-ended
		got, sums := make([]int64, worldtest.Long), [][]int64{worldtest.Filled(worldtest.Long, 1), worldtest.Filled(worldtest.Long, 2)}
		doomed, cancel := context.WithCancel(ctx)
		comm.Irecv(doomed, ranks[0], make([]int, 1), 1, 9)
		comm.Isend(ctx, ranks[0], worldtest.Filled(worldtest.Long, 5), 1, 0)
		comm.Irecv(ctx, ranks[1], got, 0, 0)
		for rank, sum := range sums {
			coll.Iallreduce(ctx, ranks[rank], sum, sum, coll.Sum, coll.Algorithm("ring"))
		}
		cancel()
		for range 5 {
			select {
			case call := <-ended:
				if (call.Tag == 9) != (call.Err != nil) {
					t.Errorf("a call ended as %+v", call)
				}
			case <-ctx.Done():
				t.Fatal("still pending:", ranks[0].Pending(), ranks[1].Pending())
			}
		}
		if !worldtest.All(got, 5) || !worldtest.All(sums[0], 3) || !worldtest.All(sums[1], 3) {
			t.Error("the results are wrong")
		}
	})
}

func TestASynchronousSendEndsWithItsMatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, ranks := worldtest.Context(t), worldtest.Inproc.New(t, 2)
		sent := comm.Issend(ctx, ranks[0], []int{1}, 1, 0)
		worldtest.Is(t, worldtest.Second(comm.Probe(ctx, ranks[1], 0, 0)), nil)
		if time.Sleep(time.Second); hasEnded(sent) {
			t.Error("it ended before a receive had started")
		}
		worldtest.Is(t, worldtest.Second(comm.Recv(ctx, ranks[1], make([]int, 1), 0, 0)), nil)
		if synctest.Wait(); !hasEnded(sent) {
			t.Error("it didn't end with the match")
		}
	})
}

func TestWaitIsRepeatableFromAnyGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, ranks := worldtest.Context(t), worldtest.Inproc.New(t, 2)
		for _, class := range []error{nil, faults.ErrTruncated, nil} {
			request := comm.Irecv(ctx, ranks[1], make([]int, 2), comm.AnySource, comm.AnyTag)
			var waiters sync.WaitGroup
			wait := func() {
				status, err := request.Wait()
				if worldtest.Is(t, err, class); err == nil {
					worldtest.Equal(t, "status", status, comm.Status{Source: 0, Tag: 6, Count: 1})
				}
			}
			for range 4 {
				waiters.Go(wait)
			}
			synctest.Wait()
			data := []int{1}
			if class != nil {
				data = []int{1, 2, 3}
			}
			worldtest.Is(t, comm.Send(ctx, ranks[0], data, 1, 6), nil)
			waiters.Wait()
			wait()
		}
	})
}

func TestWaitAllWaitsOnAfterAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, ranks, got := worldtest.Context(t), worldtest.Inproc.New(t, 2), make([]int, 1)
		brief, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		time.AfterFunc(2*time.Second, func() { comm.Isend(ctx, ranks[1], []int{7}, 0, 1) })
		err := comm.WaitAll(comm.Isend(ctx, ranks[0], got, 5, 0), nil, comm.Irecv(ctx, ranks[0], got, 1, 1), comm.Irecv[int](brief, ranks[1], nil, 0, 0))
		worldtest.Is(t, err, faults.ErrArgument)
		worldtest.Is(t, err, context.DeadlineExceeded)
		worldtest.Equal(t, "received", got[0], 7)
	})
}

func TestWaitAnyReturnsRequestsAsTheyEnd(t *testing.T) {
	for name, receivers := range map[string][]int{"of one rank": {0, 0, 0}, "of several": {0, 1, 0}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, ranks := worldtest.Context(t), worldtest.Inproc.New(t, 3)
				var requests []*comm.Request
				for tag, to := range receivers {
					requests = append(requests, comm.Irecv[int](ctx, ranks[to], nil, 2, tag))
					time.AfterFunc(time.Duration(3-tag)*time.Second, func() { comm.Isend[int](ctx, ranks[2], nil, to, tag) })
				}
				for want := 2; want >= -1; want-- {
					index, status, err := comm.WaitAny(requests...)
					if index != want || status.Tag != max(want, 0) || err != nil {
						t.Fatalf("got request %d with %+v and %v, want request %d", index, status, err, want)
					}
					requests[max(index, 0)] = nil
				}
			})
		})
	}
}
