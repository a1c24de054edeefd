package p2p

import (
	"context"
	"fmt"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/p2p/match"
	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/kernel"
)

// transfer is a receive, or a send that could not go at once. It is the work of its
// own call and the owner of its own operation, so one pool keeps all three.
type transfer struct {
	call    calls.Call
	context *Context
	room    int // the elements that a receive's buffer holds
	op      message.Op
}

// newTransfer lists a call for m. Its operation is ready to start, but for the partner.
func (c *Context) newTransfer(ctx context.Context, m *Message, kind calls.Kind) *transfer {
	var t *transfer
	if k := c.rank.Spare.Get(); k != nil {
		t = k.Work.(*transfer)
	} else {
		t = new(transfer)
		t.call.Init(c.table, &c.rank.Spare, t)
		t.op.Owner = t
	}
	c.scope.Add(ctx, &t.call, &m.Note, kind)
	op := &t.op
	t.context, op.Context, op.Ctx, op.Data = c, &c.Context, ctx, m.Data
	t.room, op.Tag, op.Element, op.Mode, op.Limit = m.Count, int64(m.Tag), m.Element, m.Mode, 0
	return t
}

// failedRequest returns the request of a transfer that could not start.
func (c *Context) failedRequest(ctx context.Context, m *Message, kind calls.Kind, source int, cause error) *calls.Request {
	k := c.scope.NewCall(ctx, &m.Note, kind)
	q := k.Detach()
	*k.Status() = calls.Status{Source: source, Tag: m.Tag}
	k.Finish(cause)
	return q
}

// Cancel implements calls.Work.
func (t *transfer) Cancel(cause error) { t.context.box.Engine.Cancel(&t.op, cause) }

// Awaits implements calls.Work.
func (t *transfer) Awaits([]int) (direct, ultimate []int) {
	peer := []int{t.call.Note.Peer}
	return peer, peer
}

// Unmatched reports whether a receive has yet to find its message.
func (t *transfer) Unmatched() bool { return t.op.Unmatched() }

// Inquire implements calls.Work. A transfer needs none, since the engine watches its partner.
func (t *transfer) Inquire([]int) {}

// Completed implements message.Owner.
func (t *transfer) Completed(op *message.Op) {
	c, k := t.context, &t.call
	source := c.scope.Rank
	if k.Kind == calls.Receive {
		if op.Source != match.Any {
			k.Note.Peer = op.Source - c.firstPeer
		}
		k.Note.Tag, source = int(op.Tag), k.Note.Peer
	}
	var bytes, count int
	err := op.Err
	switch {
	case err != nil:
	case kernel.Sizeless(op.Element.Code):
		count, err = t.sizelessCount()
	default:
		bytes, count = op.Bytes, countOf(op.Bytes, op.Element)
	}
	k.Note.Bytes, *k.Status() = bytes, calls.Status{Source: source, Tag: k.Note.Tag, Count: count}
	if c.box.Settings.CountMessages > 0 && err == nil && op.Mode != message.Probe {
		c.count(k.Note.Peer, k.Note.Tag, bytes, k.Kind == calls.Send)
	}
	if !k.Blocks() {
		t.release()
	}
	k.Finish(err)
}

// release lets go of what is the user's, since a pool or a failed request keeps the transfer.
func (t *transfer) release() {
	op := &t.op
	t.context, op.Context, op.Partner, op.Ctx, op.Data = nil, nil, nil, nil, nil
}

func (t *transfer) sizelessCount() (int, error) {
	count := DecodeLength(t.op.Data)
	if t.call.Kind == calls.Receive && count > t.room {
		return 0, fmt.Errorf("%w: it has %d elements, and the buffer holds %d", faults.ErrTruncated, count, t.room)
	}
	return count, nil
}

// complete waits for a blocking transfer, and gives its outcome to m.
func (t *transfer) complete(m *Message) error {
	k := &t.call
	t.context.box.Engine.Report()
	k.Await()
	m.Peer, m.Tag, m.Bytes, m.Count, m.Data = k.Note.Peer, k.Note.Tag, k.Note.Bytes, k.Status().Count, t.op.Data
	err := k.Err
	t.release()
	k.Recycle()
	return err
}
