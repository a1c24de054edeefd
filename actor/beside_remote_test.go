//go:build !race

// Proto.Actor's remote races with itself: Start replaces gRPC's logger while another
// server logs, and Shutdown clears its table of endpoints while one is being removed.

package actor_test

import (
	"testing"

	protoactor "github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/troupe/troupe/actor"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

func startRemote(t testing.TB, h host) {
	server := remote.NewRemote(h.system, remote.Configure("127.0.0.1", 0))
	server.Start()
	t.Cleanup(func() { server.Shutdown(true) })
}

func TestTroupeAndRemoteShareASystem(t *testing.T) {
	here, there := newHost(), newHost()
	early := there.spawn(t, "echo", echo)
	startRemote(t, here)
	startRemote(t, there)
	peers := connectHosts(t, worldtest.TCP.New(t, 2), here, there)
	senders := make(chan *protoactor.PID, 1)
	late := there.spawn(t, "witness", func(self protoactor.Context) {
		if self.Sender() != nil {
			senders <- self.Sender()
			self.Respond(early)
		}
	})
	for _, pid := range []*protoactor.PID{protoactor.NewPID(late.Address, late.Id), peers[0].PID(peers[1].id, "witness")} {
		passed := ask(t, here, pid, &protoactor.PID{})
		if byTroupe := pid.Address != late.Address; byTroupe == (next[*protoactor.PID](t, senders).Address == here.system.Address()) {
			t.Errorf("a request for %v was answered by the other transport", pid)
		} else if byTroupe {
			ask(t, here, passed, wrapperspb.Bool(true))
		}
	}
	c := there.ranks(t, 1)[0]
	must(t, actor.Tell(here.root, protoactor.NewPID(late.Address, actor.PID(c).Id), "by remote", 0))
	told, _, err := comm.RecvValue[string](worldtest.Context(t), c, 0, 0)
	must(t, err)
	worldtest.Equal(t, "the value", told, "by remote")

	tooLate := host{system: quietSystem()}
	startRemote(t, tooLate)
	_, err = actor.Register(tooLate.system).Connect(t.Context(), c)
	worldtest.Is(t, err, faults.ErrArgument, "before remote.Start")
}
