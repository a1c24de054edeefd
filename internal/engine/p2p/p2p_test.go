package p2p_test

import (
	"bytes"
	"context"
	"log/slog"
	"math/rand/v2"
	"testing"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/mailbox/mailboxtest"
	"github.com/troupe/troupe/internal/engine/p2p"
	"github.com/troupe/troupe/internal/engine/p2p/match"
	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/vars"
	"github.com/troupe/troupe/internal/worldtest"
)

// rank is one of two, with one context and no communicator.
type rank struct {
	p2p.Context
	box    *mailboxtest.Rank
	shared p2p.Rank
	table  calls.Table
	scope  calls.Scope
}

func (*rank) CallbackFailed(string, any) error           { return nil }
func (*rank) AwaitFailure()                              {}
func (*rank) Oversized() bool                            { return false }
func (*rank) Trim()                                      {}
func (*rank) Met(int)                                    {}
func (*rank) Expects(*wire.Header, *wire.Signature) bool { return false }
func (r *rank) Handle(*message.Peer, *wire.Frame)        { r.PartnerClosed(1 - r.Rank) }

func newPair(t *testing.T) (a, b *rank) {
	var ranks []*rank
	for i, box := range mailboxtest.New(t, 2, vars.Defaults()) {
		r := &rank{box: box}
		box.Hold(func() {
			r.table.Init(&box.Mailbox, calls.Config{Host: r, WorldRank: i, Logger: slog.New(slog.DiscardHandler)})
			r.shared.Init(&box.Mailbox, &r.table)
			r.scope.Init(&r.table)
			r.scope.Rank, r.scope.Members, r.scope.Peers = i, box.Members, box.Members
			r.Open(&r.shared, 1, &r.scope, r)
			r.Form(map[*membership.Member]int{box.Members[0]: 0, box.Members[1]: 1}, 0)
		})
		ranks = append(ranks, r)
	}
	return ranks[0], ranks[1]
}

func describe(data []byte, peer, tag int) *p2p.Message {
	element, _ := kernel.ElementOf[byte]()
	return &p2p.Message{Note: calls.Note{Op: "Test", Peer: peer, Tag: tag}, Data: data, Count: len(data), Element: element}
}

// A transfer is reused by calls of every form, so nothing of one may show in the next.
func TestEveryFormOfCallKeepsOneOrder(t *testing.T) {
	const messages = 2000
	a, b := newPair(t)
	content := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, []int{0, 8, 300, 100_000}[i*7%11%4]) }
	sent := make(chan error)
	go func() {
		var requests []*calls.Request
		for random, i := rand.New(rand.NewPCG(1, 0)), 0; i < messages; i++ {
			m := describe(content(i), 1, i)
			m.Mode = []message.Mode{message.Standard, message.Synchronous}[random.IntN(2)]
			if random.IntN(4) == 0 {
				worldtest.Is(t, a.Send(t.Context(), m), nil)
			} else {
				requests = append(requests, a.StartSend(t.Context(), m))
			}
		}
		sent <- calls.WaitAll(requests)
	}()
	var checks []func()
	for random, i := rand.New(rand.NewPCG(2, 0)), 0; i < messages; i++ {
		want := content(i)
		buffer := make([]byte, len(want)+1)
		m := describe(buffer, match.Any*random.IntN(2), []int{i, match.Any}[random.IntN(2)])
		check := func(status calls.Status, err error) {
			if err != nil || status != (calls.Status{Tag: i, Count: len(want)}) || !bytes.HasPrefix(buffer, want) {
				t.Errorf("message %d came with %+v and %v", i, status, err)
			}
		}
		switch random.IntN(6) {
		case 0:
			err := b.Receive(t.Context(), m)
			check(m.Status(err), err)
		case 1:
			m.Mode, m.Data = message.Allocate, nil
			err := b.Receive(t.Context(), m)
			buffer = m.Data
			check(m.Status(err), err)
		default:
			q := b.StartReceive(t.Context(), m)
			checks = append(checks, func() { check(q.Wait()) })
		}
	}
	for _, check := range checks {
		check()
	}
	worldtest.Is(t, <-sent, nil)
}

func TestAReceiveWhoseContextHasEndedTakesNoMessage(t *testing.T) {
	a, b := newPair(t)
	ctx, cancel := context.WithCancel(t.Context())
	first, second := b.StartReceive(ctx, describe(nil, 0, 0)), b.StartReceive(t.Context(), describe(nil, 0, 0))
	cancel()
	worldtest.Is(t, a.Send(t.Context(), describe(nil, 1, 0)), nil)
	worldtest.Is(t, worldtest.Second(second.Wait()), nil)
	worldtest.Is(t, worldtest.Second(first.Wait()), context.Canceled)
}

func TestReceivesEndWhenTheLastSenderCloses(t *testing.T) {
	a, b := newPair(t)
	named, wildcard := b.StartReceive(t.Context(), describe(nil, 0, 0)), b.StartReceive(t.Context(), describe(nil, match.Any, 0))
	a.box.Hold(func() { a.box.Engine.Close(&a.Context.Context) })
	worldtest.Is(t, worldtest.Second(named.Wait()), faults.ErrClosed, "rank 0 is done")
	worldtest.Is(t, worldtest.Second(wildcard.Wait()), faults.ErrClosed, "no other rank is left")
}
