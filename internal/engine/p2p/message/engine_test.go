package message

import (
	"errors"
	"testing"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/p2p/match"
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/network/wire"
)

func settle(t *testing.T, a, b *testRank) {
	t.Helper()
	for len(a.links[1].frames)+len(b.links[0].frames) > 0 {
		from, to := a, b
		if len(a.links[1].frames) == 0 {
			from, to = b, a
		}
		if err := to.takeFrom(from); err != nil {
			t.Fatal(err)
		}
	}
}

func TestHowAnOfferAndItsReceiveEnd(t *testing.T) {
	collective := func(op *Op, tag, count int64) {
		op.Channel, op.Tag, op.Signature = wire.Ordered, tag, &wire.Signature{Count: count}
	}
	for name, c := range map[string]struct {
		before     func(send, receive *Op)
		instead    func(receiver *testRank) // of the receive
		sent, came error
	}{
		"another element":   {before: func(_, receive *Op) { receive.Element.Code = kernel.CodeValue }, came: faults.ErrMismatch},
		"another signature": {before: func(send, receive *Op) { collective(send, 0, 1); collective(receive, 0, 2) }, came: faults.ErrMismatch},
		"past the limit":    {before: func(_, receive *Op) { receive.Mode, receive.Limit = Allocate, 999 }, came: faults.ErrTruncated},
		"discarded":         {before: func(_, receive *Op) { receive.Mode, receive.Data = Discard, nil }},
		"closed":            {instead: func(r *testRank) { r.Close(&r.context) }, sent: faults.ErrClosed},
		"revoked":           {instead: func(r *testRank) { r.Revoke(&r.context) }, sent: faults.ErrRevoked},
		"unexpected":        {before: func(send, _ *Op) { collective(send, 1, 1) }, instead: func(*testRank) {}, sent: faults.ErrAborted},
	} {
		for _, offerFirst := range []bool{false, true} {
			a, b := newTestRank(0, 2, byFrames), newTestRank(1, 2, byFrames)
			send, receive := a.op(1, 0, make([]byte, 1000), Standard), b.op(0, 0, make([]byte, 1000), Standard)
			if c.before != nil {
				c.before(send, receive)
			}
			if a.send(send); offerFirst {
				settle(t, a, b)
			}
			if c.instead != nil {
				c.instead(b)
			} else {
				b.Receive(receive)
			}
			settle(t, a, b)
			if !send.Done || !errors.Is(send.Err, c.sent) || receive.Done != (c.instead == nil) || !errors.Is(receive.Err, c.came) {
				t.Errorf("%s, offer first %v: send %v, %v; receive %v, %v", name, offerFirst, send.Done, send.Err, receive.Done, receive.Err)
			}
		}
	}
}

func TestAClosedPartnerEndsReceivesAfterItsLastMessage(t *testing.T) {
	for _, watchFirst := range []bool{false, true} {
		a, b := newTestRank(0, 2, byFrames), newTestRank(1, 2, byFrames)
		probe, other, last := b.op(match.Any, match.Any, nil, Probe), b.op(0, 8, nil, Standard), b.op(0, 7, nil, Allocate)
		b.Receive(probe)
		if b.Receive(other); watchFirst {
			settle(t, a, b)
		}
		a.send(a.op(1, 7, []byte("last"), Standard))
		a.Close(&a.context)
		settle(t, a, b)
		b.Receive(last)
		if probe.Tag != 7 || probe.Bytes != 4 || !errors.Is(other.Err, faults.ErrClosed) || string(last.Data) != "last" {
			t.Errorf("watch first %v: probe %+v, other %v, last %q", watchFirst, probe, other.Err, last.Data)
		}
	}
}
