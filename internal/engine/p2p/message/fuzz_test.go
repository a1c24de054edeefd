package message

import (
	"errors"
	"slices"
	"testing"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/p2p/match"
	"github.com/troupe/troupe/internal/network/wire"
)

// Each five bytes of the script are a frame from a peer that keeps no rules, or a call of this rank's.
func FuzzHandle(f *testing.F) {
	const receive, send, cancel, revoke = 17, 18, 19, 0
	f.Add([]byte{receive, 0, 1, 0, 100, byte(wire.Offer), 0, 1, 1, 50, byte(wire.Data), 0, 1, 0, 50, byte(wire.Data), 0, 1, 0, 50})
	f.Add([]byte{send, 0, 1, 0, 250, byte(wire.Accept), 0, 1, 200, 100, byte(wire.Share), 0, 1, 0, 0, cancel, 0, 0, 0, 0, byte(wire.Done), 0, 1, 0, 0})
	f.Add([]byte{byte(wire.Eager), 1, 2, 1, 60, byte(wire.Offer), 0, 1, 1, 9, byte(wire.Withdraw), 0, 1, 0, 0, revoke, 0, 0, 0, 0})
	f.Add([]byte{byte(wire.Offer), 0, 1, 1, 9, byte(wire.Offer), 0, 1, 1, 9})
	f.Add([]byte{receive, 0, 1, byte(Allocate), 0, byte(wire.Offer), 0, 1, 1, 255})
	f.Fuzz(func(t *testing.T, script []byte) {
		r := newTestRank(0, 2, byFrames)
		peer := r.partners[1].Peer
		var ops []*Op
		for step := range slices.Chunk(script[:len(script)/5*5], 5) {
			action, channel, tag := step[0]%20, wire.Channel(step[1])%wire.Channels, int64(step[2]%4)
			op := r.op(1, tag, make([]byte, step[4]), Standard)
			if op.Channel, op.Limit = channel, 1<<16; channel != wire.PointToPoint {
				op.Signature = new(wire.Signature)
			}
			switch {
			case action == receive:
				op.Mode, ops = Mode(step[3])%(Discard+1), append(ops, op)
				r.Receive(op)
			case action == send && !r.send(op):
				ops = append(ops, op)
			case action == cancel && len(ops) > 0:
				r.Cancel(ops[int(step[1])%len(ops)], faults.ErrAborted)
			case action == revoke:
				r.Revoke(&r.context)
			case action <= byte(wire.Vote):
				if frame := frameOf(wire.Kind(action), channel, tag, step[3], step[4]); frame.Check() == nil {
					if err := r.Handle(peer, frame); err != nil && !errors.Is(err, wire.ErrBadFrame) {
						t.Fatal(err)
					}
				}
			}
		}
		r.Lose(peer, faults.ErrProcFailed)
		for range r.Counters.Unexpected + 1 {
			ops = append(ops, r.op(1, match.Any, nil, Allocate))
			ops[len(ops)-1].Limit = 1 << 16
			r.Receive(ops[len(ops)-1])
		}
		if i := slices.IndexFunc(ops, func(op *Op) bool { return !op.Done }); i >= 0 {
			t.Fatalf("%+v outlives its peer", ops[i])
		}
		if r.Close(&r.context); r.Counters.Pending != 0 || r.Counters.Unexpected != 0 || r.Counters.UnexpectedBytes != 0 {
			t.Fatalf("left with %+v", r.Counters)
		}
	})
}

// frameOf makes a frame from two small numbers, of which the greatest stand for extremes.
func frameOf(kind wire.Kind, channel wire.Channel, tag int64, first, second byte) *wire.Frame {
	number := func(b byte) int64 {
		if b >= 253 {
			return [...]int64{-1 << 63, -1, 1<<63 - 1}[b-253]
		}
		return int64(b)
	}
	f := &wire.Frame{Header: wire.Header{Kind: kind, Channel: channel, Source: 1, Tag: tag, Context: testContext, Starved: first%2 == 1}}
	switch kind {
	case wire.Offer:
		f.Payload = wire.Bytes(&wire.Terms{ID: number(first), Bytes: number(second)})
		if channel != wire.PointToPoint {
			f.Payload = append(f.Payload, wire.Bytes(new(wire.Signature))...)
		}
	case wire.Accept:
	case wire.Credit:
		f.Tag = number(first)
	default:
		f.Context, f.Element, f.Payload = uint64(number(first)), uint32(second%3), make([]byte, second)
	}
	f.Length = uint32(len(f.Payload))
	return f
}
