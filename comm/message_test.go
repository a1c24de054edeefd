package comm_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

func TestMessagesMatchInTheOrderSentWhateverTheirSize(t *testing.T) {
	const messages = 200
	lengths := []int{0, 1, 7, 512, 1025, 4097, worldtest.Long}
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		path.Run(t, 3, func(ctx context.Context, c *comm.Comm) error {
			if c.Rank() != 0 {
				random := rand.New(rand.NewPCG(1, uint64(c.Rank())))
				var requests []*comm.Request
				for i := range messages {
					data := worldtest.Filled(lengths[random.IntN(len(lengths))], i)
					if random.IntN(4) > 0 {
						requests = append(requests, comm.Isend(ctx, c, data, 0, i))
					} else if err := comm.Send(ctx, c, data, 0, i); err != nil {
						return err
					}
				}
				return comm.WaitAll(requests...)
			}
			next, buf := make([]int, c.Size()), make([]int64, worldtest.Long)
			for range 2 * messages {
				status, err := comm.Recv(ctx, c, buf, comm.AnySource, comm.AnyTag)
				if err != nil {
					return err
				}
				if status.Tag != next[status.Source] || !worldtest.All(buf[:status.Count], status.Tag) {
					return fmt.Errorf("%+v is damaged, or has overtaken message %d", status, next[status.Source])
				}
				next[status.Source]++
			}
			return nil
		}, comm.WithVar("credit", "64KiB"))
	})
}

func TestReceivesMatchInTheOrderStarted(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		ctx, ranks := worldtest.Context(t), path.New(t, 2)
		got := make([]int, 4)
		var requests []*comm.Request
		for i, pattern := range [][2]int{{comm.AnySource, 5}, {0, comm.AnyTag}, {0, 5}, {comm.AnySource, comm.AnyTag}} {
			requests = append(requests, comm.Irecv(ctx, ranks[1], got[i:i+1], pattern[0], pattern[1]))
		}
		for i := range got {
			worldtest.Is(t, comm.Send(ctx, ranks[0], []int{10 + i}, 1, 5), nil)
		}
		worldtest.Is(t, comm.WaitAll(requests...), nil)
		worldtest.Equal(t, "received", got, []int{10, 11, 12, 13})
	})
}

func TestAWildcardMatchesNoCollectiveAndNoOtherCommunicator(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		path.Run(t, 2, func(ctx context.Context, c *comm.Comm) error {
			got, other := make([]int, 1), 1-c.Rank()
			wildcard := comm.Irecv(ctx, c, got, comm.AnySource, comm.AnyTag)
			dup, err := c.Dup(ctx)
			if err != nil {
				return err
			}
			worldtest.Is(t, comm.Send(ctx, dup, []int{1}, other, 0), nil)
			worldtest.Is(t, coll.Bcast(ctx, c, []int{2}, 0, coll.Algorithm("binomial")), nil)
			worldtest.Is(t, coll.Bcast(ctx, c, []int{3}, 1, coll.Key(0)), nil)
			worldtest.Is(t, comm.Send(ctx, c, []int{4}, other, 0), nil)
			worldtest.Is(t, comm.WaitAll(wildcard), nil)
			worldtest.Equal(t, "the wildcard's message", got[0], 4)
			return coll.Barrier(ctx, c)
		})
	})
}

func TestASenderWithoutCreditWaitsAndALaterTagStillMatches(t *testing.T) {
	const messages, credit, bytes = 40, 16 << 10, 4 << 10
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		ctx, ranks := worldtest.Context(t), path.New(t, 2, comm.WithVar("credit", strconv.Itoa(credit)))
		data := make([]byte, bytes)
		worldtest.Is(t, comm.Send(ctx, ranks[0], data, 1, 0), nil) // with nobody receiving
		var requests []*comm.Request
		for range messages {
			requests = append(requests, comm.Isend(ctx, ranks[0], data, 1, 0))
		}
		later := comm.Isend(ctx, ranks[0], data, 1, 1)
		worldtest.Is(t, worldtest.Second(comm.Recv(ctx, ranks[1], make([]byte, bytes), 0, 1)), nil)
		worldtest.Is(t, comm.WaitAll(later), nil)
		if waiting := len(ranks[0].Pending()); waiting < messages-credit/bytes {
			t.Errorf("only %d of %d sends wait for their receiver", waiting, messages)
		}
		for range messages + 1 {
			worldtest.Is(t, worldtest.Second(comm.Recv(ctx, ranks[1], make([]byte, bytes), 0, 0)), nil)
		}
		worldtest.Is(t, comm.WaitAll(requests...), nil)
	})
}

func TestFloodingASlowRankTakesBoundedMemory(t *testing.T) {
	const senders, messages, bytes = 3, 1500, 4 << 10 // 18 MB in all
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		path.Run(t, senders+1, func(ctx context.Context, c *comm.Comm) error {
			data := make([]byte, bytes)
			if c.Rank() != 0 {
				for i := range messages {
					if err := comm.Send(ctx, c, data, 0, i); err != nil {
						return err
					}
				}
				return nil
			}
			before := worldtest.Heap()
			for i := range messages {
				for from := 1; from <= senders; from++ {
					if _, err := comm.Recv(ctx, c, data, from, i); err != nil {
						return err
					}
				}
				if i%500 == 0 {
					time.Sleep(20 * time.Millisecond) // this is what makes it slow
					if grown := worldtest.Heap() - before; grown > 6<<20 {
						t.Errorf("memory has grown by %d bytes", grown)
					}
				}
			}
			worldtest.Equal(t, "failed ranks", c.Failed(), nil)
			return nil
		}, comm.WithVar("credit", "64KiB"))
	})
}

// The race detector sees any use of a buffer after its call has returned.
func TestACancelledTransferHappensOnBothSidesOrOnNeither(t *testing.T) {
	const rounds = 150
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		ranks, random := path.New(t, 2, comm.WithVar("copy_chunk", "4KiB")), rand.New(rand.NewPCG(2, 2))
		for round := 1; round <= rounds && !t.Failed(); round++ {
			lifetimes := [2]time.Duration{time.Duration(random.IntN(300_000)), time.Duration(random.IntN(300_000))}
			length, blocking := []int{1, 2000, worldtest.Long}[random.IntN(3)], random.IntN(2) == 0
			errs := worldtest.Errors(worldtest.Context(t), ranks, func(ctx context.Context, c *comm.Comm) error {
				data := worldtest.Filled(length, round*(1-c.Rank()))
				defer clear(data)
				ctx, cancel := context.WithTimeout(ctx, lifetimes[c.Rank()])
				defer cancel()
				var err error
				switch {
				case c.Rank() == 0 && blocking:
					return comm.Ssend(ctx, c, data, 1, 0)
				case c.Rank() == 0:
					return comm.WaitAll(comm.Issend(ctx, c, data, 1, 0))
				case blocking:
					_, err = comm.Recv(ctx, c, data, 0, 0)
				default:
					request := comm.Irecv(ctx, c, data, 0, 0)
					<-request.Done()
					_, err = request.Wait()
				}
				if err == nil && !worldtest.All(data, round) {
					t.Errorf("round %d delivered other data", round)
				}
				return err
			})
			if errs[0] != nil || errs[1] != nil {
				worldtest.Is(t, errs[0], context.DeadlineExceeded)
				worldtest.Is(t, errs[1], context.DeadlineExceeded)
			}
		}
	})
}

func TestADeadContextSendsAndConsumesNothing(t *testing.T) {
	ctx, ranks, buf := worldtest.Context(t), worldtest.Inproc.New(t, 2), make([]int, 1)
	worldtest.Is(t, comm.Send(worldtest.Cancelled(), ranks[0], []int{1}, 1, 0), context.Canceled)
	worldtest.Is(t, comm.Send(ctx, ranks[0], []int{2}, 1, 0), nil)
	worldtest.Is(t, worldtest.Second(comm.Recv(worldtest.Cancelled(), ranks[1], buf, 0, 0)), context.Canceled)
	worldtest.Is(t, comm.WaitAll(comm.Irecv(worldtest.Cancelled(), ranks[1], buf, 0, 0)), context.Canceled)
	worldtest.Is(t, worldtest.Second(comm.Recv(ctx, ranks[1], buf, 0, 0)), nil)
	worldtest.Equal(t, "received", buf[0], 2)
}

func TestAWrongReceiveIsAnErrorAndConsumesTheMessage(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		path.Run(t, 2, func(ctx context.Context, c *comm.Comm) error {
			for _, length := range []int{2, worldtest.Long} {
				if c.Rank() == 0 {
					for i := range 4 {
						worldtest.Is(t, comm.Send(ctx, c, worldtest.Filled(length, i), 1, 0), nil)
					}
					continue
				}
				buf := make([]int64, length+1)
				worldtest.Is(t, worldtest.Second(comm.Recv(ctx, c, buf[:length-1], 0, 0)), faults.ErrTruncated, strconv.Itoa(length), strconv.Itoa(length-1))
				worldtest.Is(t, worldtest.Second(comm.Recv(ctx, c, make([]float64, length), 0, 0)), faults.ErrMismatch, "int64", "float64")
				_, _, err := comm.RecvValue[[]int64](ctx, c, 0, 0)
				worldtest.Is(t, err, faults.ErrMismatch)
				status, err := comm.Recv(ctx, c, buf, 0, 0)
				worldtest.Is(t, err, nil)
				if status.Count != length || !worldtest.All(buf[:length], 3) || buf[length] != 0 {
					t.Errorf("the next message came as %+v, starting with %d", status, buf[0])
				}
			}
			return nil
		})
	})
}

func TestBadArgumentsAreNamed(t *testing.T) {
	ctx, c := worldtest.Context(t), worldtest.Inproc.New(t, 2, comm.WithVar("max_value", "64"))[0]
	buf := make([]int, 2)
	for _, mistake := range []struct {
		err  error
		word string
	}{
		{comm.Send(ctx, c, buf, 2, 0), "no rank 2"},
		{comm.Send(ctx, c, buf, comm.AnySource, 0), "no rank -1"},
		{comm.Send(ctx, c, buf, 1, comm.AnyTag), "tag -1"},
		{comm.Send(ctx, c, []string{"a"}, 1, 0), "SendValue"},
		{comm.Send(ctx, nil, buf, 1, 0), "nil"},
		{comm.SendValue(ctx, c, strings.Repeat("a", 65), 1, 0), "max_value"},
		{comm.SendValue(ctx, c, func() {}, 1, 0), "func"},
		{worldtest.Second(comm.Recv(ctx, c, buf, 1, -2)), "tag -2"},
		{worldtest.Second(comm.Sendrecv(ctx, c, buf, 1, 0, buf[1:], 1, 0)), "overlap"},
		{comm.WaitAll(comm.Irecv(ctx, c, buf, -3, 0)), "no rank -3"},
		{comm.WaitAll(comm.Isend(ctx, nil, buf, 0, 0)), "nil"},
		{worldtest.Second(comm.New(ctx, 0)), "not 0"},
		{worldtest.Second(comm.New(ctx, 1, comm.WithVar("credti", "1MiB"))), "credit"},
		{comm.Run(ctx, 1, nil), "body"},
	} {
		worldtest.Is(t, mistake.err, faults.ErrArgument, mistake.word)
	}
}

func TestARankSendsToItself(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		path.Run(t, 1, func(ctx context.Context, c *comm.Comm) error {
			for _, length := range []int{0, 1, worldtest.Long} {
				got := make([]int64, length)
				status, err := comm.Sendrecv(ctx, c, got, comm.AnySource, comm.AnyTag, worldtest.Filled(length, 7), 0, math.MaxInt)
				if want := (comm.Status{Tag: math.MaxInt, Count: length}); err != nil || status != want || !worldtest.All(got, 7) {
					t.Errorf("got %+v and %v, want %+v", status, err, want)
				}
			}
			return nil
		})
	})
}

func TestProbeLeavesTheMessageForRecvAlloc(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		ctx, ranks := worldtest.Context(t), path.New(t, 2)
		for _, length := range []int{0, 3, worldtest.Long} {
			if _, found, err := comm.Iprobe(ranks[1], 0, comm.AnyTag); found || err != nil {
				t.Errorf("before the send, Iprobe gave %v and %v", found, err)
			}
			sent := comm.Isend(ctx, ranks[0], worldtest.Filled(length, 9), 1, 4)
			want := comm.Envelope{Source: 0, Tag: 4, Bytes: 8 * length}
			envelope, err := comm.Probe(ctx, ranks[1], comm.AnySource, comm.AnyTag)
			again, found, errAgain := comm.Iprobe(ranks[1], 0, 4)
			data, status, errAlloc := comm.RecvAlloc[int64](ctx, ranks[1], 0, 4)
			worldtest.Is(t, errors.Join(err, errAgain, errAlloc, comm.WaitAll(sent)), nil)
			if envelope != want || again != want || !found || status.Count != length || !slices.Equal(data, worldtest.Filled(length, 9)) {
				t.Errorf("for %+v: probed %+v and %+v, and received %+v", want, envelope, again, status)
			}
		}
	})
}

func TestDiscardTakesOneLateReplyOfAnyKind(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		ctx, ranks := worldtest.Context(t), path.New(t, 2)
		discards := []*comm.Request{comm.Discard(ctx, ranks[0], 1, 8), comm.Discard(ctx, ranks[0], 1, 8)}
		worldtest.Is(t, comm.Send(ctx, ranks[1], worldtest.Filled(worldtest.Long, 1), 0, 8), nil)
		worldtest.Is(t, comm.SendValue(ctx, ranks[1], "late", 0, 8), nil)
		worldtest.Is(t, comm.SendValue(ctx, ranks[1], "wanted", 0, 8), nil)
		got, _, err := comm.RecvValue[string](ctx, ranks[0], 1, 8)
		worldtest.Is(t, errors.Join(err, comm.WaitAll(discards...)), nil)
		worldtest.Equal(t, "received", got, "wanted")
	})
}

func TestManyGoroutinesShareARank(t *testing.T) {
	const goroutines, rounds = 8, 50
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		path.Run(t, 2, func(ctx context.Context, c *comm.Comm) error {
			var all sync.WaitGroup
			for tag := range goroutines {
				all.Go(func() {
					for round := range rounds {
						got, other := make([]int64, 1+round%10/9*worldtest.Long), 1-c.Rank()
						if _, err := comm.Sendrecv(ctx, c, got, other, tag, worldtest.Filled(len(got), tag+round), other, tag); err != nil || !worldtest.All(got, tag+round) {
							t.Errorf("round %d of tag %d gave %d and %v", round, tag, got[0], err)
							return
						}
					}
				})
			}
			all.Wait()
			return nil
		})
	})
}
