// Package mailboxtest makes ranks that have a mailbox and links, and nothing above them.
package mailboxtest

import (
	"log/slog"
	"net/netip"
	"testing"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/transport"
	"github.com/troupe/troupe/internal/vars"
)

// Rank is a mailbox, and a record of what it has told its host. The mailbox guards the record.
type Rank struct {
	mailbox.Mailbox
	Members []*membership.Member
	System  *actor.ActorSystem

	Letters   []any // from other actors
	Cause     error // why it has broken down
	OnResting func()
}

// New starts n ranks of one process, which end with the test.
func New(t testing.TB, n int, settings vars.Settings) []*Rank {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	silent, bus := slog.New(slog.DiscardHandler), faults.NewBus("job")
	t.Cleanup(bus.Close)
	node, err := transport.Open(t.Context(), transport.Config{
		Job: "job", Ranks: n, Host: "host", IP: netip.MustParseAddr("127.0.0.1"), Secret: []byte("secret"),
		Settings: settings, Bus: bus, Logger: silent,
	})
	check(err)
	t.Cleanup(node.Close)
	members, err := node.Start([]membership.Card{node.Card()})
	check(err)
	system := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return silent }),
		actor.WithDeadLetterThrottleCount(0)) // a throttle's goroutine would outlast the test
	var ranks []*Rank
	for _, member := range members {
		r := &Rank{Members: members, System: system, OnResting: func() {}}
		r.Init((*host)(r), node.Endpoint(member), settings, mailbox.GoRuntime{})
		check(r.Spawn(system, func(producer actor.Producer, option actor.PropsOption) (*actor.PID, error) {
			return system.Root.Spawn(actor.PropsFromProducer(producer, option)), nil
		}))
		t.Cleanup(func() {
			r.Hold(r.Close)
			r.Endpoint.ReleaseRoutes()
			<-r.Dismiss(nil)
		})
		ranks = append(ranks, r)
	}
	node.Serve()
	return ranks
}

// Hold runs f with the mailbox held.
func (r *Rank) Hold(f func()) {
	r.Enter()
	defer r.Leave()
	f()
}

type host Rank

func (h *host) Lost(peer *transport.Peer)  { h.Engine.Lose(&peer.Peer, peer.Member.Err()) }
func (h *host) Broken(cause error)         { h.Cause = cause }
func (h *host) Exited(cause error)         { h.Cause = cause }
func (h *host) Resting()                   { h.OnResting() }
func (h *host) Received(ctx actor.Context) { h.Letters = append(h.Letters, ctx.Message()) }
