package actor_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	protoactor "github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/actor"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
)

func TestToldValuesKeepTheirOrderPastTheCredit(t *testing.T) {
	type order struct {
		Number int
		Text   string
	}
	const orders = 3000
	h := newHost()
	c := h.ranks(t, 2, comm.WithVar("credit", "16KiB"))[1]
	h.root.Send(h.puppet().pid, errand(func(self protoactor.Context) {
		for i := range orders {
			if err := actor.Tell(self, actor.PID(c), order{i, strings.Repeat("x", i%100*i%50*500)}, i%3); err != nil {
				t.Error(err)
			}
		}
	}))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for i := range orders {
		got, status, err := comm.RecvValue[order](ctx, c, c.Rank(), comm.AnyTag)
		if err != nil || got.Number != i || status != (comm.Status{Source: 1, Tag: i % 3, Count: 1}) {
			t.Fatalf("order %d came as %d, with %+v, %v", i, got.Number, status, err)
		}
	}
}

func TestWhatARankCannotTakeIsADeadLetter(t *testing.T) {
	h := newHost()
	events, c := h.events(), h.ranks(t, 1, comm.WithVar("max_value", "64KiB"))[0]
	pid := actor.PID(c)
	for _, send := range []func(){
		func() { h.root.Send(pid, "hello") },
		func() { must(t, actor.Tell(h.root, pid, make([]byte, 65<<10), 0)) },
		func() {
			must(t, actor.Tell(h.root, pid, make([]byte, 32<<10), 0))
			_, err := comm.Probe(t.Context(), c, 0, 0)
			must(t, errors.Join(err, c.Close(t.Context())))
		},
		func() { must(t, actor.Tell(h.root, pid, 1, 0)) },
	} {
		send()
		if letter := next[*protoactor.DeadLetterEvent](t, events); !letter.PID.Equal(pid) {
			t.Errorf("a dead letter for %v", letter.PID)
		}
	}
}

func TestEveryToldValueIsReceivedOrADeadLetter(t *testing.T) {
	const told = 5
	for name, end := range map[string]func(c *comm.Comm){
		"Close":  func(c *comm.Comm) { must(t, c.Close(t.Context())) },
		"Revoke": (*comm.Comm).Revoke,
		"Abort":  func(c *comm.Comm) { c.Abort(nil) },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost()
			events, c := h.events(), h.ranks(t, 1)[0]
			for tag := range told {
				must(t, actor.Tell(h.root, actor.PID(c), "short", tag))
			}
			_, _, err := comm.RecvValue[string](t.Context(), c, 0, told-1)
			must(t, err)
			end(c)
			for range told - 1 {
				next[*protoactor.DeadLetterEvent](t, events)
			}
		})
	}
}

func TestTheSupervisorHearsOfMessagesThatASpawnedRankHasLost(t *testing.T) {
	h, reasons := newHost(), make(chan any, 1)
	parent := h.puppet(protoactor.WithSupervisor(protoactor.NewOneForOneStrategy(10, time.Minute, func(reason any) protoactor.Directive {
		reasons <- reason
		return protoactor.StopDirective
	})))
	parent.do(t, func(self protoactor.Context) {
		_, err := h.Spawn(t.Context(), 1, func(ctx context.Context, c *comm.Comm) error {
			comm.Issend(ctx, c, []int{1}, 0, 0)
			return nil
		}, h.Under(self))
		if err != nil {
			t.Error(err)
		}
	})
	if reason := next[error](t, reasons); !strings.Contains(reason.Error(), "1 message was not delivered") {
		t.Error(reason)
	}
	next[*protoactor.Terminated](t, parent.inbox)
}

func TestAValueQueuedBehindTheStopIsADeadLetter(t *testing.T) {
	h := newHost(protoactor.WithReceiverMiddleware(func(next protoactor.ReceiverFunc) protoactor.ReceiverFunc {
		return func(ctx protoactor.ReceiverContext, envelope *protoactor.MessageEnvelope) {
			if _, stopping := envelope.Message.(*protoactor.Stopping); stopping {
				if err := actor.Tell(ctx.ActorSystem().Root, ctx.Self(), 1, 0); err != nil {
					t.Error(err)
				}
			}
			next(ctx, envelope)
		}
	}))
	events, c := h.events(), h.ranks(t, 1)[0]
	must(t, c.Close(t.Context()))
	if letter := next[*protoactor.DeadLetterEvent](t, events); !letter.PID.Equal(actor.PID(c)) {
		t.Errorf("a dead letter for %v", letter.PID)
	}
}

func TestAValueToldWhileTheSupervisorDecidesIsADeadLetter(t *testing.T) {
	h, pids := newHost(), make(chan *protoactor.PID, 1)
	events := h.events()
	parent := h.puppet(protoactor.WithSupervisor(protoactor.NewOneForOneStrategy(10, time.Minute, func(any) protoactor.Directive {
		h.root.Send(<-pids, "too late")
		return protoactor.StopDirective
	})))
	parent.do(t, func(ctx protoactor.Context) {
		comms, err := comm.New(t.Context(), 1, h.Under(ctx))
		if err != nil {
			t.Error(err)
			return
		}
		pids <- actor.PID(comms[0])
		comms[0].Abort(nil)
	})
	if letter := next[*protoactor.DeadLetterEvent](t, events); letter.Message != "too late" {
		t.Errorf("a dead letter of %v", letter.Message)
	}
}

func TestTellRefusesBadArguments(t *testing.T) {
	h := newHost()
	pid := actor.PID(h.ranks(t, 1)[0])
	for _, err := range []error{
		actor.Tell(h.root, nil, 1, 0),
		actor.Tell(h.root, pid, 1, -1),
		actor.Tell(h.root, pid, make(chan int), 0),
		actor.Tell(h.root, protoactor.NewPID("127.0.0.1:1", pid.Id), 1, 0),
	} {
		wantClass(t, err, faults.ErrArgument)
	}
}
