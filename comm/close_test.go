package comm_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

// dropLong starts long sends, and drops their requests.
func dropLong(ctx context.Context, c *comm.Comm, to, messages int) {
	for i := range messages {
		comm.Isend(ctx, c, worldtest.Filled(worldtest.Long, i), to, 0)
	}
}

// awaitClose returns once a peer has begun to close c. The peer never sends with this tag.
func awaitClose(ctx context.Context, t *testing.T, c *comm.Comm, peer int) {
	t.Helper()
	worldtest.Is(t, worldtest.Second(comm.Recv[int](ctx, c, nil, peer, 999)), faults.ErrClosed)
}

// closeLater closes c on another goroutine, and returns a function that waits for the outcome.
func closeLater(ctx context.Context, c *comm.Comm) func() error {
	outcome := make(chan error, 1)
	go func() { outcome <- c.Close(ctx) }()
	return func() error { return <-outcome }
}

// eachKindOfClose runs a test on ranks that end when they are closed, and on communicators whose ranks live on.
func eachKindOfClose(t *testing.T, n int, test func(t *testing.T, ctx context.Context, ranks []*comm.Comm)) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		t.Run("last", func(t *testing.T) { test(t, worldtest.Context(t), path.New(t, n)) })
		t.Run("derived", func(t *testing.T) { test(t, worldtest.Context(t), duplicates(t, path.New(t, n))) })
	})
}

func TestDroppedSendsReachAReceiverThatComesAfterTheBodyHasReturned(t *testing.T) {
	for _, load := range []struct{ messages, length int }{{1, worldtest.Long}, {10_000, 1}} {
		worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
			path.Run(t, 2, func(ctx context.Context, c *comm.Comm) error {
				if c.Rank() == 0 {
					for i := range load.messages {
						comm.Isend(ctx, c, worldtest.Filled(load.length, i), 1, 0)
					}
					return nil
				}
				awaitClose(ctx, t, c, 0)
				got := make([]int64, load.length)
				for i := range load.messages {
					if _, err := comm.Recv(ctx, c, got, []int{0, comm.AnySource}[i%2], 0); err != nil || !worldtest.All(got, i) {
						return fmt.Errorf("message %d of %d came as %d: %w", i, load.messages, got[0], err)
					}
				}
				worldtest.Is(t, worldtest.Second(comm.Recv(ctx, c, got, 0, 0)), faults.ErrClosed)
				return nil
			})
		})
	}
}

func TestCloseWaitsForDroppedSends(t *testing.T) {
	eachKindOfClose(t, 2, func(t *testing.T, ctx context.Context, ranks []*comm.Comm) {
		dropLong(ctx, ranks[0], 1, 1)
		comm.Issend(ctx, ranks[0], []int{7}, 1, 1)
		closed := closeLater(ctx, ranks[0])
		awaitClose(ctx, t, ranks[1], 0)
		worldtest.Is(t, comm.Send(ctx, ranks[0], []int{1}, 1, 0), faults.ErrClosed)
		short, _, err := comm.RecvAlloc[int](ctx, ranks[1], 0, 1)
		long, _, errLong := comm.RecvAlloc[int64](ctx, ranks[1], 0, 0)
		worldtest.Is(t, errors.Join(err, errLong, closed()), nil)
		worldtest.Equal(t, "received", append(short, len(long)), []int{7, worldtest.Long})
	})
}

func TestTheEndCountsTheSendsThatWereRefused(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		err := path.Try(t, 2, func(ctx context.Context, c *comm.Comm) error {
			if c.Rank() == 0 {
				dropLong(ctx, c, 1, 4)
				return nil
			}
			awaitClose(ctx, t, c, 0)
			return comm.WaitAll(comm.Discard(ctx, c, 0, 0))
		})
		worldtest.Is(t, err, faults.ErrClosed, "3 messages were not delivered", "Isend")
	})
}

func TestCloseGivesUpWithItsContext(t *testing.T) {
	eachKindOfClose(t, 2, func(t *testing.T, ctx context.Context, ranks []*comm.Comm) {
		dropLong(ctx, ranks[0], 1, 2)
		worldtest.Is(t, comm.Send(ctx, ranks[0], []int64{5}, 1, 0), nil)
		worldtest.Is(t, ranks[0].Close(worldtest.Cancelled()), context.Canceled, "2 messages were not delivered")
		for range 2 { // the short message is not mistaken for one of them
			if _, _, err := comm.RecvAlloc[int64](ctx, ranks[1], 0, 0); err == nil {
				t.Error("a receive has skipped a lost message")
			}
		}
		got, _, err := comm.RecvAlloc[int64](ctx, ranks[1], 0, 0)
		worldtest.Is(t, err, nil)
		worldtest.Equal(t, "received", got, []int64{5})
	})
}

func TestAReceiverDoesNotTakeMessagesThatWereGivenUpForTheEndOfThem(t *testing.T) {
	for _, watching := range []bool{false, true} {
		eachKindOfClose(t, 2, func(t *testing.T, ctx context.Context, ranks []*comm.Comm) {
			brief, cancel := context.WithCancel(ctx)
			dropLong(ctx, ranks[0], 1, 1)
			closed := closeLater(brief, ranks[0])
			if watching {
				awaitClose(ctx, t, ranks[1], 0)
			}
			cancel()
			worldtest.Is(t, closed(), context.Canceled, "1 message was not delivered")
			_, _, err := comm.RecvAlloc[int64](ctx, ranks[1], 0, 0)
			if !errors.Is(err, faults.ErrAborted) && !errors.Is(err, faults.ErrProcFailed) {
				t.Errorf("the receiver got %v", err)
			}
		})
	}
}

func TestARankWhoseContextEndsBeforeItsSendsHasFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := comm.Run(ctx, 2, func(ctx context.Context, c *comm.Comm) error {
			if c.Rank() == 0 {
				dropLong(ctx, c, 1, 2)
				return nil
			}
			time.Sleep(time.Minute)
			worldtest.Is(t, worldtest.Second(comm.Probe(t.Context(), c, 0, 0)), faults.ErrProcFailed, "2 messages")
			return nil
		}, comm.WithNetmod("inproc"))
		worldtest.Is(t, err, context.DeadlineExceeded, "2 messages were not delivered")
	})
}

func TestRanksThatEndWithSendsToEachOtherDoNotDeadlock(t *testing.T) {
	for _, n := range []int{1, 2, 4} {
		eachKindOfClose(t, n, func(t *testing.T, ctx context.Context, ranks []*comm.Comm) {
			for _, c := range ranks {
				dropLong(ctx, c, (c.Rank()+1)%n, 2)
			}
			for _, err := range worldtest.Errors(ctx, ranks, func(ctx context.Context, c *comm.Comm) error { return c.Close(ctx) }) {
				worldtest.Is(t, err, faults.ErrClosed, "2 messages were not delivered")
			}
			worldtest.Is(t, ctx.Err(), nil)
		})
	}
}

func TestRanksThatEndWithCallsOnDifferentCommunicatorsDoNotDeadlock(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		err := path.Try(t, 2, func(ctx context.Context, c *comm.Comm) error {
			dup, err := c.Dup(ctx)
			if err != nil {
				return err
			}
			comms := []*comm.Comm{c, dup}
			coll.Ibarrier(ctx, comms[c.Rank()])
			dropLong(ctx, comms[1-c.Rank()], 1-c.Rank(), 1)
			return nil
		})
		worldtest.Is(t, err, faults.ErrClosed, "1 message was not delivered", "1 nonblocking collective failed")
		if errors.Is(err, context.DeadlineExceeded) {
			t.Error(err)
		}
	})
}

func TestCloseCountsEarlierFailuresThatNoWaitHasReturned(t *testing.T) {
	eachKindOfClose(t, 2, func(t *testing.T, ctx context.Context, ranks []*comm.Comm) {
		c := ranks[0]
		expired, cancel := context.WithTimeout(ctx, 0)
		defer cancel()
		worldtest.Is(t, ranks[1].Close(ctx), nil)
		<-comm.Issend(ctx, c, []int{1}, 1, 0).Done()
		comm.Isend(ctx, c, []int{1}, 2, 0)
		comm.Isend(expired, c, []int{1}, 0, 0)
		seen := comm.Issend(ctx, c, []int{1}, 1, 0)
		<-seen.Done()
		worldtest.Is(t, comm.WaitAll(seen, seen), faults.ErrClosed)
		err := c.Close(ctx)
		for _, class := range []error{faults.ErrClosed, faults.ErrArgument, context.DeadlineExceeded} {
			worldtest.Is(t, err, class, "3 messages were not delivered")
		}
	})
}

func TestCloseReportsSendsToAFailedRankUnlessTheProgramKnowsOfIt(t *testing.T) {
	for name, learn := range map[string]func(ctx context.Context, c *comm.Comm){
		"not at all": nil,
		"Recv":       func(ctx context.Context, c *comm.Comm) { _, _ = comm.Recv[int](ctx, c, nil, 1, 0) },
		"Barrier":    func(ctx context.Context, c *comm.Comm) { _ = coll.Barrier(ctx, c) },
		"Failed":     func(_ context.Context, c *comm.Comm) { c.Failed() },
		"AckFailed":  func(_ context.Context, c *comm.Comm) { c.AckFailed() },
		"Shrink": func(ctx context.Context, c *comm.Comm) {
			survivors, err := c.Shrink(ctx)
			worldtest.Is(t, errors.Join(err, survivors.Close(ctx)), nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
				ctx, ranks := worldtest.Context(t), path.New(t, 2)
				sent := comm.Issend(ctx, ranks[0], []int{1}, 1, 0)
				worldtest.Kill(ranks[1])
				<-sent.Done()
				if learn == nil {
					worldtest.Is(t, ranks[0].Close(ctx), faults.ErrProcFailed, "1 message was not delivered")
					return
				}
				learn(ctx, ranks[0])
				worldtest.Is(t, ranks[0].Close(ctx), nil)
			})
		})
	}
}

func TestCloseIsSilentAboutWhatTheProgramHasGivenUp(t *testing.T) {
	for name, giveUp := range map[string]func(ctx context.Context, c *comm.Comm){
		"receives": func(ctx context.Context, c *comm.Comm) {
			comm.Discard(ctx, c, 1, 0)
			comm.Irecv(ctx, c, make([]int, 1), comm.AnySource, 0)
		},
		"cancelled": func(ctx context.Context, c *comm.Comm) {
			ctx, cancel := context.WithCancel(ctx)
			dropLong(ctx, c, 1, 2)
			coll.Ibarrier(ctx, c)
			cancel()
			dropLong(ctx, c, 1, 1)
		},
		"revoked": func(ctx context.Context, c *comm.Comm) {
			dropLong(ctx, c, 1, 2)
			coll.Ibarrier(ctx, c)
			c.Revoke()
			dropLong(ctx, c, 1, 1)
		},
		"a short message that is never received": func(ctx context.Context, c *comm.Comm) { comm.Isend(ctx, c, []int{1}, 1, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			eachKindOfClose(t, 2, func(t *testing.T, ctx context.Context, ranks []*comm.Comm) {
				giveUp(ctx, ranks[0])
				worldtest.Is(t, errors.Join(ranks[0].Close(ctx), ranks[1].Close(ctx)), nil)
			})
		})
	}
}

func TestAFailureEndsTheWaitOfClose(t *testing.T) {
	for victim := range 2 {
		eachKindOfClose(t, 2, func(t *testing.T, ctx context.Context, ranks []*comm.Comm) {
			dropLong(ctx, ranks[0], 1, 1)
			closed := closeLater(ctx, ranks[0])
			awaitClose(ctx, t, ranks[1], 0)
			worldtest.Kill(ranks[victim])
			worldtest.Is(t, closed(), faults.ErrProcFailed)
		})
	}
}

func TestCloseWaitsForADroppedCollective(t *testing.T) {
	eachKindOfClose(t, 3, func(t *testing.T, ctx context.Context, ranks []*comm.Comm) {
		coll.Ibcast(ctx, ranks[0], worldtest.Filled(worldtest.Long, 3), 0)
		closed := closeLater(ctx, ranks[0])
		worldtest.Is(t, comm.Ssend(ctx, ranks[1], []int{1}, 0, 0), faults.ErrClosed) // so it has begun to close
		worldtest.Together(t, ranks[1:], func(ctx context.Context, c *comm.Comm) error {
			got := make([]int64, worldtest.Long)
			err := comm.WaitAll(coll.Ibcast(ctx, c, got, 0))
			if err == nil && !worldtest.All(got, 3) {
				t.Error("the broadcast is damaged")
			}
			return err
		})
		worldtest.Is(t, closed(), nil)
	})
}

func TestSendsToAClosedCommunicatorFailByTheEndOfTheCredit(t *testing.T) {
	const credit, cost = 64 << 10, 256 + 8
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		path.Run(t, 8, func(ctx context.Context, c *comm.Comm) error {
			dup, err := c.Dup(ctx)
			if err != nil {
				return err
			}
			if c.Rank() == 3 {
				worldtest.Is(t, dup.Close(ctx), nil)
			}
			worldtest.Is(t, coll.Barrier(ctx, c), nil)
			if c.Rank() != 3 {
				for sent := 0; err == nil && sent <= credit/cost; sent++ {
					err = comm.Send(ctx, dup, []int64{1}, 3, 0)
				}
				worldtest.Is(t, err, faults.ErrClosed, "rank 3")
			}
			return coll.Barrier(ctx, c)
		}, comm.WithVar("credit", "64KiB"))
	})
}

func TestCloseCountsAMessageThatADroppedReceiveHasSpoiled(t *testing.T) {
	eachKindOfClose(t, 2, func(t *testing.T, ctx context.Context, ranks []*comm.Comm) {
		worldtest.Is(t, comm.Send(ctx, ranks[1], []int{1, 2}, 0, 0), nil)
		<-comm.Irecv(ctx, ranks[0], make([]int, 1), 1, 0).Done()
		worldtest.Is(t, ranks[0].Close(ctx), faults.ErrTruncated, "1 message was not delivered", "from rank 1")
	})
}
