package comm_test

import (
	"context"
	"errors"
	"math"
	"testing"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

// checkLengths sends slices of T in every way, to every kind of receive.
func checkLengths[T any](t *testing.T, ranks []*comm.Comm, elementBytes int, lengths ...int) {
	t.Helper()
	ctx, c := worldtest.Context(t), ranks[1]
	for _, length := range lengths {
		want, buf := comm.Status{Source: 0, Tag: 4, Count: length}, make([]T, length+1)
		for name, receive := range map[string]func() (comm.Status, error){
			"Recv":  func() (comm.Status, error) { return comm.Recv(ctx, c, buf, comm.AnySource, comm.AnyTag) },
			"Irecv": func() (comm.Status, error) { return comm.Irecv(ctx, c, buf[:length], 0, 4).Wait() },
			"RecvAlloc": func() (comm.Status, error) {
				got, status, err := comm.RecvAlloc[T](ctx, c, 0, 4)
				worldtest.Equal(t, "the length from RecvAlloc", len(got), length)
				return status, err
			},
			"Sendrecv": func() (comm.Status, error) {
				comm.Discard(ctx, ranks[0], 1, 5)
				return comm.Sendrecv(ctx, c, buf, 0, 4, make([]T, 2), 0, 5)
			},
			"Discard": func() (comm.Status, error) {
				envelope, err := comm.Probe(ctx, c, 0, comm.AnyTag)
				worldtest.Equal(t, "the envelope", envelope, comm.Envelope{Source: 0, Tag: 4, Bytes: length * elementBytes})
				status, errDiscard := comm.Discard(ctx, c, 0, comm.AnyTag).Wait()
				worldtest.Equal(t, "the bytes discarded", status.Count, envelope.Bytes)
				status.Count = length
				return status, errors.Join(err, errDiscard)
			},
		} {
			for _, send := range []func(context.Context, *comm.Comm, []T, int, int) *comm.Request{comm.Isend[T], comm.Issend[T]} {
				request := send(ctx, ranks[0], make([]T, length), 1, 4)
				received, err := receive()
				sent, errSend := request.Wait()
				if err != nil || errSend != nil || received != want || sent != want {
					t.Errorf("%s of %d %T: sent %+v, %v; received %+v, %v", name, length, buf[0], sent, errSend, received, err)
				}
			}
		}
	}
}

func TestLengthsAreTrueForEveryElementType(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		ranks := path.New(t, 2)
		checkLengths[struct{}](t, ranks, 0, 0, 1, 5, math.MaxInt-1)
		checkLengths[[0]int64](t, ranks, 0, 0, 3)
		checkLengths[[3]byte](t, ranks, 3, 0, 1, 7)
		checkLengths[int64](t, ranks, 8, 0, 1, worldtest.Long)
	})
}

func TestSizelessElementsAreCheckedLikeAnyOthers(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		ctx, ranks := worldtest.Context(t), path.New(t, 2)
		requests := []*comm.Request{
			comm.Irecv(ctx, ranks[1], make([]struct{}, 2), 0, 0),
			comm.Irecv[struct{}](ctx, ranks[1], nil, 0, 0),
			comm.Irecv(ctx, ranks[1], make([]int64, 3), 0, 0),
			comm.Irecv(ctx, ranks[1], make([][0]int, 3), 0, 0),
		}
		for i, class := range []error{faults.ErrTruncated, faults.ErrTruncated, faults.ErrMismatch, faults.ErrMismatch} {
			worldtest.Is(t, comm.Send(ctx, ranks[0], make([]struct{}, 3), 1, 0), nil)
			status, err := requests[i].Wait()
			worldtest.Is(t, err, class)
			worldtest.Equal(t, "count", status.Count, 0)
		}
		worldtest.Is(t, comm.Send(ctx, ranks[0], []int64{3}, 1, 0), nil)
		worldtest.Is(t, worldtest.Second(comm.Recv(ctx, ranks[1], make([]struct{}, 3), 0, 0)), faults.ErrMismatch)
	})
}

func TestBlocksOfSizelessElementsKeepTheirLengths(t *testing.T) {
	lengths := func(blocks [][]struct{}, err error) (all []int) {
		worldtest.Is(t, err, nil)
		for _, block := range blocks {
			all = append(all, len(block))
		}
		return all
	}
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		path.Run(t, 3, func(ctx context.Context, c *comm.Comm) error {
			rank, blocks := c.Rank(), [][]struct{}{nil, make([]struct{}, 1), make([]struct{}, 2)}
			worldtest.Equal(t, "Allgatherv", lengths(coll.Allgatherv(ctx, c, blocks[rank])), []int{0, 1, 2})
			worldtest.Equal(t, "Alltoallv", lengths(coll.Alltoallv(ctx, c, blocks)), []int{rank, rank, rank})
			if got := lengths(coll.Gatherv(ctx, c, blocks[rank], 1)); rank == 1 {
				worldtest.Equal(t, "Gatherv", got, []int{0, 1, 2})
			}
			own, err := coll.Scatterv(ctx, c, blocks, 1)
			worldtest.Equal(t, "Scatterv", len(own), rank)
			return err
		})
	})
}

func TestAStatusAfterAnErrorNamesNoOtherMessage(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		ctx, ranks := worldtest.Context(t), path.New(t, 2)
		is := func(want comm.Status, class error) func(comm.Status, error) {
			return func(status comm.Status, err error) {
				t.Helper()
				worldtest.Is(t, err, class)
				worldtest.Equal(t, "status", status, want)
			}
		}
		c, buf, dead := ranks[0], make([]int, 1), worldtest.Cancelled()
		is(comm.Status{Source: comm.AnySource, Tag: 3}, context.Canceled)(comm.Recv(dead, c, buf, comm.AnySource, 3))
		is(comm.Status{Source: comm.AnySource, Tag: 3}, context.Canceled)(comm.Irecv(dead, c, buf, comm.AnySource, 3).Wait())
		is(comm.Status{Source: 1, Tag: 3}, context.Canceled)(comm.Isend(dead, ranks[1], buf, 0, 3).Wait())
		is(comm.Status{Source: 1, Tag: 3}, faults.ErrArgument)(comm.Sendrecv[int](ctx, c, buf, 1, 3, nil, 7, 8))

		worldtest.Is(t, comm.Send(ctx, ranks[1], []int{1, 2}, 0, 5), nil)
		is(comm.Status{Source: 1, Tag: 5}, faults.ErrTruncated)(comm.Recv(ctx, c, buf, comm.AnySource, comm.AnyTag))
		worldtest.Is(t, comm.SendValue(ctx, ranks[1], "text", 0, 6), nil)
		_, status, err := comm.RecvValue[int](ctx, c, comm.AnySource, comm.AnyTag)
		is(comm.Status{Source: 1, Tag: 6}, faults.ErrMismatch)(status, err)
	})
}

func TestSendrecvSaysWhichHalfFailed(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		ctx, ranks := worldtest.Context(t), path.New(t, 3)
		// exchange has rank 0 receive a message, if there is one, and then gives its send up.
		exchange := func(message []int64) (got []int64, status comm.Status, err error) {
			brief, cancel := context.WithCancel(ctx)
			go func() {
				defer cancel()
				if message != nil {
					worldtest.Is(t, comm.Ssend(ctx, ranks[2], message, 0, 7), nil)
				}
				worldtest.Is(t, worldtest.Second(comm.Probe(ctx, ranks[1], 0, 100+len(message))), nil)
			}()
			got = make([]int64, 2)
			status, err = comm.Sendrecv(brief, ranks[0], got, comm.AnySource, comm.AnyTag, make([]int64, worldtest.Long), 1, 100+len(message))
			return got, status, err
		}

		got, status, err := exchange([]int64{42})
		worldtest.Is(t, err, context.Canceled, "the send failed, but a message was received")
		worldtest.Equal(t, "status", status, comm.Status{Source: 2, Tag: 7, Count: 1})
		worldtest.Equal(t, "received", got[0], 42)
		if failure, ok := errors.AsType[*faults.Error](err); !ok || failure.Peer != 1 || failure.Tag != 101 {
			t.Errorf("the error doesn't name the send: %v", err)
		}

		_, status, err = exchange(nil)
		worldtest.Is(t, err, context.Canceled, "both failed")
		worldtest.Equal(t, "status", status, comm.Status{Source: comm.AnySource, Tag: comm.AnyTag})

		_, _, err = exchange([]int64{1, 2, 3})
		worldtest.Is(t, err, context.Canceled)
		worldtest.Is(t, err, faults.ErrTruncated)

		worldtest.Is(t, comm.Send(ctx, ranks[2], []int64{1, 2, 3}, 0, 7), nil)
		_, err = comm.Sendrecv(ctx, ranks[0], got, 2, 7, []int64{1}, 1, 8)
		worldtest.Is(t, err, faults.ErrTruncated, "the receive failed, but the message was sent")
	})
}
