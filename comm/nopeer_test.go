package comm_test

import (
	"context"
	"testing"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

func TestNoPeerMovesNothing(t *testing.T) {
	worldtest.Inproc.Run(t, 1, func(ctx context.Context, c *comm.Comm) error {
		const none, tag = comm.NoPeer, 5
		buf, long := []int64{7}, worldtest.Filled(worldtest.Long, 1)
		empty := func(status comm.Status, err error) {
			t.Helper()
			worldtest.Is(t, err, nil)
			worldtest.Equal(t, "the status", status, comm.Status{Source: none, Tag: comm.AnyTag})
			worldtest.Equal(t, "the buffer", buf[0], 7)
		}
		// A wildcard would take this.
		empty(comm.Sendrecv(ctx, c, buf, none, tag, []int64{8}, 0, tag))

		worldtest.Is(t, comm.Send(ctx, c, long, none, tag), nil)
		worldtest.Is(t, comm.Ssend(ctx, c, long, none, tag), nil)
		worldtest.Is(t, comm.SendValue(ctx, c, "text", none, tag), nil)
		worldtest.Is(t, comm.WaitAll(comm.Isend(ctx, c, long, none, tag), comm.Issend(ctx, c, long, none, tag)), nil)
		empty(comm.Recv(ctx, c, buf, none, tag))
		empty(comm.Recv(ctx, c, []struct{}{{}}, none, tag))
		empty(comm.Irecv(ctx, c, buf, none, comm.AnyTag).Wait())
		empty(comm.Discard(ctx, c, none, tag).Wait())
		empty(comm.Sendrecv(ctx, c, buf, none, tag, long, none, tag))
		data, status, err := comm.RecvAlloc[int64](ctx, c, none, tag)
		empty(status, err)
		text, status, err := comm.RecvValue[string](ctx, c, none, tag)
		empty(status, err)
		envelope, found, err := comm.Iprobe(c, none, tag)
		empty(comm.Status{Source: envelope.Source, Tag: envelope.Tag, Count: envelope.Bytes + len(data) + len(text)}, err)
		worldtest.Equal(t, "found", found, true)

		worldtest.Is(t, comm.Send(ctx, c, buf, none, -1), faults.ErrArgument, "tag")
		worldtest.Is(t, worldtest.Second(comm.Recv(worldtest.Cancelled(), c, buf, none, tag)), context.Canceled)
		translated, err := c.Group().Translate(c.Group(), none, 0)
		worldtest.Is(t, err, nil)
		worldtest.Equal(t, "the translation", translated, []int{none, 0})

		_, err = comm.Sendrecv(ctx, c, buf, 0, tag, long, none, tag)
		worldtest.Equal(t, "the only message", buf[0], 8)
		return err
	})
}
