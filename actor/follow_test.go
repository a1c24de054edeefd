package actor_test

import (
	"context"
	"errors"
	"testing"

	protoactor "github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/worldtest"
	"github.com/troupe/troupe/service"
)

// replica is a service's member with an actor system of its own, and an echo in it.
type replica struct {
	peer
	group *service.Group
}

// join starts a replica that has yet to follow its group.
func join(t *testing.T, others ...*replica) *replica {
	t.Helper()
	var addresses []string
	for _, r := range others {
		addresses = append(addresses, r.group.Addr().String())
	}
	g, err := service.Join(worldtest.Context(t), service.Config{Listen: "127.0.0.1:0", Peers: service.Static(addresses...), Min: 1},
		comm.WithVar("peer_timeout", "4s"), core.NewOption[comm.Option](func(config *core.Config) { config.Environ = []string{"TROUPE_SECRET=test"} }))
	must(t, err)
	t.Cleanup(func() { _ = g.Leave(worldtest.Cancelled()) })
	r := &replica{peer{host: newHost(), id: g.View().Self.ID}, g}
	r.spawn(t, "echo", echo)
	for _, other := range others {
		other.awaitView(t, func(v service.View) bool { return v.Epoch >= g.View().Epoch })
	}
	return r
}

func (r *replica) follow(t *testing.T) *replica {
	t.Helper()
	var err error
	r.Remote, err = r.Follow(t.Context(), r.group)
	must(t, err)
	return r
}

func (r *replica) awaitView(t *testing.T, wanted func(service.View) bool) service.View {
	t.Helper()
	for v := range r.group.Views(worldtest.Context(t)) {
		if wanted(v) {
			return v
		}
	}
	t.Fatal("the view has not come")
	return service.View{}
}

func TestActorsFollowAGroupAsMembersComeAndGo(t *testing.T) {
	t.Parallel()
	first := join(t).follow(t)
	second := join(t, first).follow(t)

	// A stream runs between two lasting members through all that follows.
	expected, sent := int64(0), int64(0)
	second.spawn(t, "sink", func(self protoactor.Context) {
		if m, is := self.Message().(*wrapperspb.Int64Value); is {
			if m.Value != expected {
				t.Errorf("message %d came in place of %d", m.Value, expected)
			}
			expected = m.Value + 1
			echo(self)
		}
	})
	streaming, stop := context.WithCancel(t.Context())
	defer stop()
	streamed := make(chan error, 1)
	go func() {
		var err error
		for sink := first.PID(second.id, "sink"); err == nil && streaming.Err() == nil; sent += 2 {
			first.root.Send(sink, wrapperspb.Int64(sent))
			err = first.root.RequestFuture(sink, wrapperspb.Int64(sent+1), patience).Wait()
		}
		streamed <- err
	}()

	third, watcher := join(t, first, second), first.puppet()
	pid := first.PID(third.id, "echo")
	watcher.watch(t, pid)
	early := first.root.RequestFuture(pid, wrapperspb.Bool(true), patience)
	third.follow(t)
	must(t, early.Wait())

	// It fails, and comes back as a new member.
	worldtest.Kill(third.group.View().Comm)
	wantEnd(t, watcher, pid, protoactor.TerminatedReason_AddressTerminated)
	wantDeadLetter(t, first.host, pid, wrapperspb.Bool(true))
	again := third.awaitView(t, func(v service.View) bool { return len(v.Members) == 3 && v.Self.ID != third.id })
	ask(t, third.host, third.PID(first.id, "echo"), wrapperspb.Bool(true))
	pid = first.PID(again.Self.ID, "echo")
	watcher.watch(t, pid)
	ask(t, first.host, pid, wrapperspb.Bool(true))

	third.root.Send(third.PID(first.id, watcher.pid.Id), wrapperspb.Bytes(make([]byte, 3<<20)))
	must(t, third.group.Leave(worldtest.Context(t)))
	next[*wrapperspb.BytesValue](t, watcher.inbox)
	wantEnd(t, watcher, pid, protoactor.TerminatedReason_AddressTerminated)
	worldtest.Is(t, worldtest.Second(third.Follow(t.Context(), third.group)), faults.ErrClosed)
	worldtest.Is(t, worldtest.Second(third.Follow(t.Context(), nil)), faults.ErrArgument)

	stop()
	must(t, errors.Join(<-streamed, third.Close(t.Context()), first.Close(t.Context())))
}

// The leaver's rank lives on, so its Remote has to tell the watchers.
func TestLeavingAGroupOverACommunicatorEndsItsWatches(t *testing.T) {
	replicas := make([]*replica, 2)
	worldtest.Together(t, worldtest.Inproc.New(t, 2), func(ctx context.Context, c *comm.Comm) error {
		g, err := service.Over(ctx, c)
		replicas[c.Rank()] = &replica{peer{host: newHost(), id: c.ID(c.Rank())}, g}
		return err
	})
	stayer, leaver := replicas[0].follow(t), replicas[1].follow(t)
	leaver.spawn(t, "echo", echo)
	pid, watcher := stayer.PID(leaver.id, "echo"), stayer.puppet()
	watcher.watch(t, pid)
	ask(t, stayer.host, pid, wrapperspb.Bool(true))
	must(t, leaver.group.Leave(t.Context()))
	wantEnd(t, watcher, pid, protoactor.TerminatedReason_AddressTerminated)
	must(t, stayer.group.Leave(t.Context()))
}
