package comm_test

import (
	"cmp"
	"context"
	"testing"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/worldtest"
)

// These benchmarks drive both ranks from one goroutine, so they time the
// engine's own steps and none of the traffic between cores.

type particle struct{ Position, Speed float32 }

// attendedPair returns two ranks whose mailboxes stay with the calling goroutine.
func attendedPair(b *testing.B) (ctx context.Context, sender, receiver *comm.Comm) {
	ctx, ranks := b.Context(), worldtest.Inproc.New(b, 2, comm.WithVar("handoff_delay", "1s"))
	for rank, c := range ranks {
		sent := comm.Issend[int](ctx, c, nil, rank, 0)
		worldtest.Is(b, worldtest.Second(comm.Recv[int](ctx, c, nil, rank, 0)), nil)
		worldtest.Is(b, worldtest.Second(sent.Wait()), nil)
	}
	worldtest.Together(b, ranks, func(ctx context.Context, c *comm.Comm) (err error) {
		for range 100 {
			err = cmp.Or(err, worldtest.Second(comm.Sendrecv[int](ctx, c, nil, 1-c.Rank(), 0, nil, 1-c.Rank(), 0)))
		}
		return err
	})
	return ctx, ranks[0], ranks[1]
}

func BenchmarkSendRecv(b *testing.B) {
	b.Run("number", sendRecv[float64])
	b.Run("struct", sendRecv[particle])
}

func sendRecv[T any](b *testing.B) {
	ctx, sender, receiver := attendedPair(b)
	data := make([]T, 1)
	for b.Loop() {
		if err := comm.Send(ctx, sender, data, 1, 0); err != nil {
			b.Fatal(err)
		}
		if _, err := comm.Recv(ctx, receiver, data, 0, 0); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkWindow times 64 messages that are under way together.
func BenchmarkWindow(b *testing.B) {
	ctx, sender, receiver := attendedPair(b)
	var sends, receives [64]*comm.Request
	var src, dst [64]float64
	for b.Loop() {
		for i := range receives {
			receives[i] = comm.Irecv(ctx, receiver, dst[i:i+1], 0, 0)
		}
		for i := range sends {
			sends[i] = comm.Isend(ctx, sender, src[i:i+1], 1, 0)
		}
		if err := cmp.Or(comm.WaitAll(sends[:]...), comm.WaitAll(receives[:]...)); err != nil {
			b.Fatal(err)
		}
	}
}
