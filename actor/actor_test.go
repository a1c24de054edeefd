package actor_test

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	protoactor "github.com/asynkron/protoactor-go/actor"
	"go.uber.org/goleak"

	"github.com/troupe/troupe/actor"
	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

const patience = 20 * time.Second

func TestMain(m *testing.M) {
	var err error
	switch {
	case os.Getenv(probeVariable) != "":
		err = probe(os.Getenv(probeVariable))
	case os.Getenv(echoVariable) != "":
		err = serveEcho(os.Getenv(echoVariable))
	default:
		goleak.VerifyTestMain(m)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func quietSystem() *protoactor.ActorSystem {
	return protoactor.NewActorSystem(
		protoactor.WithLoggerFactory(func(*protoactor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }),
		protoactor.WithDeadLetterThrottleInterval(time.Millisecond), // a goroutine sleeps for this long after a dead letter
	)
}

type host struct {
	*actor.Extension
	system *protoactor.ActorSystem
	root   *protoactor.RootContext
}

func newHost(props ...protoactor.PropsOption) host {
	system := quietSystem()
	return host{actor.Register(system, props...), system, system.Root}
}

// errand is a message that has a puppet do something within its Receive.
type errand func(protoactor.Context)

// puppet is an actor that runs errands, and hands the test its other messages.
type puppet struct {
	host
	pid   *protoactor.PID
	inbox chan any
}

func (h host) puppet(props ...protoactor.PropsOption) puppet {
	inbox := make(chan any, 256)
	return puppet{h, h.root.Spawn(protoactor.PropsFromFunc(func(ctx protoactor.Context) {
		if run, ok := ctx.Message().(errand); ok {
			run(ctx)
		} else {
			inbox <- ctx.Message()
		}
	}, props...)), inbox}
}

func (p puppet) do(t *testing.T, run errand) {
	t.Helper()
	done := make(chan any)
	p.root.Send(p.pid, errand(func(ctx protoactor.Context) {
		defer close(done)
		run(ctx)
	}))
	select {
	case <-done:
	case <-time.After(patience):
		t.Fatal("the actor is blocked")
	}
}

func (h host) events() chan any {
	events := make(chan any, 256)
	h.system.EventStream.Subscribe(func(event any) { events <- event })
	return events
}

// next skips to the first message of type T.
func next[T any, M any](t *testing.T, messages <-chan M) (wanted T) {
	t.Helper()
	for timeout := time.After(patience); ; {
		select {
		case message := <-messages:
			if wanted, ok := any(message).(T); ok {
				return wanted
			}
		case <-timeout:
			t.Fatalf("no %T came", wanted)
		}
	}
}

func (h host) ranks(t *testing.T, n int, opts ...comm.Option) []*comm.Comm {
	t.Helper()
	comms, err := comm.New(t.Context(), n, append(opts, h.Under(h.root))...)
	must(t, err)
	t.Cleanup(func() {
		for _, c := range comms {
			_ = c.Close(t.Context())
		}
	})
	return comms
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantClass(t *testing.T, err, class error) {
	t.Helper()
	if _, ours := errors.AsType[*faults.Error](err); !ours || !errors.Is(err, class) {
		t.Errorf("got %v, want %v", err, class)
	}
}

func barrier(ctx context.Context, c *comm.Comm) error { return coll.Barrier(ctx, c) }

func TestTheSystemKnowsItsExtensionAndOutlivesWorlds(t *testing.T) {
	if actor.Get(quietSystem()) != nil {
		t.Error("a new system has the extension")
	}
	h := newHost()
	if actor.Get(h.system) != h.Extension {
		t.Error("Get doesn't return what was registered")
	}
	for range 2 {
		must(t, comm.Run(t.Context(), 3, barrier, h.Under(h.root)))
	}
	if h.system.IsStopped() {
		t.Error("the system was shut down")
	}
}

func TestRanksAreChildrenUnderTheMiddleware(t *testing.T) {
	count := func(n *atomic.Int32) protoactor.PropsOption {
		return protoactor.WithReceiverMiddleware(func(next protoactor.ReceiverFunc) protoactor.ReceiverFunc {
			return func(ctx protoactor.ReceiverContext, envelope *protoactor.MessageEnvelope) {
				if _, lifecycle := envelope.Message.(protoactor.SystemMessage); !lifecycle {
					n.Add(1)
				}
				next(ctx, envelope)
			}
		})
	}
	const messages = 100
	var everywhere, here, spawns atomic.Int32
	h := newHost(count(&everywhere))
	parent := h.puppet(protoactor.WithSpawnMiddleware(func(next protoactor.SpawnFunc) protoactor.SpawnFunc {
		return func(system *protoactor.ActorSystem, id string, props *protoactor.Props, parent protoactor.SpawnerContext) (*protoactor.PID, error) {
			spawns.Add(1)
			return next(system, id, props, parent)
		}
	}))
	results := make(chan error, 2)
	parent.do(t, func(ctx protoactor.Context) {
		pids, err := h.Spawn(t.Context(), 2, func(ctx context.Context, c *comm.Comm) (err error) {
			for i := 0; i < messages && err == nil; i++ {
				_, err = comm.Sendrecv(ctx, c, []int{0}, 1-c.Rank(), 0, []int{i}, 1-c.Rank(), 0)
			}
			results <- err
			return nil
		}, h.Under(ctx, count(&here), protoactor.WithMailbox(protoactor.Unbounded())))
		if err != nil || len(pids) != 2 || len(ctx.Children()) != 2 {
			t.Errorf("PIDs %v, children %v, error %v", pids, ctx.Children(), err)
		}
	})
	for range 2 {
		next[*protoactor.Terminated](t, parent.inbox)
		must(t, <-results)
	}
	if spawns.Load() != 2 || here.Load() < 2*messages || everywhere.Load() != here.Load() {
		t.Errorf("middleware saw %d spawns, and %d and %d messages", spawns.Load(), everywhere.Load(), here.Load())
	}
}

// Without middleware, short messages that lie behind each other share an actor message.
func TestMiddlewareSeesEachFrameOfABurst(t *testing.T) {
	const messages = 1000
	var seen atomic.Int32
	h := newHost(protoactor.WithReceiverMiddleware(func(next protoactor.ReceiverFunc) protoactor.ReceiverFunc {
		return func(ctx protoactor.ReceiverContext, envelope *protoactor.MessageEnvelope) {
			seen.Add(1)
			next(ctx, envelope)
		}
	}))
	comms, requests := h.ranks(t, 2), make([]*comm.Request, messages)
	for i := range requests {
		requests[i] = comm.Irecv(t.Context(), comms[1], []int{0}, 0, 0)
	}
	for i := range requests {
		must(t, comm.Send(t.Context(), comms[0], []int{i}, 1, 0))
	}
	must(t, comm.WaitAll(requests...))
	if seen.Load() < messages {
		t.Errorf("middleware saw %d frames of %d messages", seen.Load(), messages)
	}
}

func TestRanksWorkUnderASynchronizedDispatcher(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		h := newHost(synchronized)
		path.Run(t, 3, func(ctx context.Context, c *comm.Comm) error {
			sums := worldtest.Filled(worldtest.Long, 1)
			<-coll.Iallreduce(ctx, c, sums, sums, coll.Sum).Done() // nobody waits, so the dispatcher does the work
			worldtest.Equal(t, "the sum", sums[0], 3)
			if err := actor.Tell(h.root, actor.PID(c), "hello", 0); err != nil {
				return err
			}
			_, _, err := comm.RecvValue[string](ctx, c, c.Rank(), 0)
			return err
		}, h.Under(h.root))
	})
}

func TestAFailureReachesTheSupervisorAndNoDirectiveRevivesTheRank(t *testing.T) {
	broken := errors.New("broken")
	for name, directive := range map[string]protoactor.Directive{
		"stop": protoactor.StopDirective, "restart": protoactor.RestartDirective, "resume": protoactor.ResumeDirective,
	} {
		t.Run(name, func(t *testing.T) {
			h, reasons, survivor := newHost(), make(chan any, 4), make(chan error, 1)
			events := h.events()
			parent := h.puppet(protoactor.WithSupervisor(protoactor.NewOneForOneStrategy(10, time.Minute, func(reason any) protoactor.Directive {
				reasons <- reason
				return directive
			})))
			var failedID comm.MemberID
			parent.do(t, func(ctx protoactor.Context) {
				if _, err := h.Spawn(t.Context(), 2, func(ctx context.Context, c *comm.Comm) error {
					if c.Rank() == 1 {
						panic(broken)
					}
					failedID = c.ID(1)
					survivor <- barrier(ctx, c)
					return nil
				}, h.Under(ctx)); err != nil {
					t.Error(err)
				}
			})
			if reason := next[error](t, reasons); !errors.Is(reason, broken) {
				t.Errorf("the supervisor got %v", reason)
			}
			wantClass(t, next[error](t, survivor), faults.ErrProcFailed)
			if event := next[faults.Event](t, events); event.Name != faults.ProcsDead || event.Payload != faults.RankPayload(failedID.Job, 1) {
				t.Errorf("the EventStream got %v", event)
			}
			for range 2 {
				next[*protoactor.Terminated](t, parent.inbox)
			}
		})
	}
}

func TestStoppingAPIDEndsTheRank(t *testing.T) {
	for name, stop := range map[string]func(*protoactor.RootContext, *protoactor.PID){
		"Stop": (*protoactor.RootContext).Stop, "Poison": (*protoactor.RootContext).Poison,
	} {
		t.Run(name, func(t *testing.T) {
			h, results := newHost(), make(chan error, 2)
			pids, err := h.Spawn(t.Context(), 2, func(ctx context.Context, c *comm.Comm) error {
				if c.Rank() == 1 {
					<-ctx.Done()
				}
				results <- barrier(ctx, c)
				return nil
			})
			must(t, err)
			watcher := h.puppet()
			watcher.do(t, func(ctx protoactor.Context) { ctx.Watch(pids[1]) })
			stop(h.root, pids[1])
			if ended := next[*protoactor.Terminated](t, watcher.inbox); !ended.Who.Equal(pids[1]) {
				t.Errorf("%v ended", ended.Who)
			}
			for range 2 {
				wantClass(t, next[error](t, results), faults.ErrProcFailed)
			}
		})
	}
}

func TestStoppingTheParentEndsItsRanks(t *testing.T) {
	h, ended := newHost(), make(chan int, 3)
	parent := h.puppet()
	parent.do(t, func(ctx protoactor.Context) {
		if _, err := h.Spawn(context.Background(), 3, func(ctx context.Context, c *comm.Comm) error {
			<-ctx.Done()
			ended <- c.Rank()
			return nil
		}, h.Under(ctx)); err != nil {
			t.Error(err)
		}
	})
	h.root.Stop(parent.pid)
	next[*protoactor.Stopped](t, parent.inbox)
	for range 3 {
		next[int](t, ended)
	}
}

func TestAStartThatFailsLeavesNoChild(t *testing.T) {
	h, refused, spawns := newHost(), errors.New("quota"), 0
	parent := h.puppet(protoactor.WithSpawnMiddleware(func(next protoactor.SpawnFunc) protoactor.SpawnFunc {
		return func(system *protoactor.ActorSystem, id string, props *protoactor.Props, parent protoactor.SpawnerContext) (*protoactor.PID, error) {
			if spawns++; spawns > 1 {
				return nil, refused
			}
			return next(system, id, props, parent)
		}
	}))
	parent.do(t, func(ctx protoactor.Context) {
		_, err := h.Spawn(t.Context(), 3, barrier, h.Under(ctx))
		wantClass(t, err, refused)
	})
	next[*protoactor.Terminated](t, parent.inbox)

	_, err := h.Spawn(t.Context(), 2, barrier, h.Under(quietSystem().Root))
	wantClass(t, err, faults.ErrArgument)
	_, err = h.Spawn(t.Context(), 2, nil)
	wantClass(t, err, faults.ErrArgument)
	_, err = h.Spawn(t.Context(), 0, barrier)
	wantClass(t, err, faults.ErrArgument)
}

func TestActorsGetOutcomesWithoutBlocking(t *testing.T) {
	h := newHost()
	comms, puppets := h.ranks(t, 2), []puppet{h.puppet(), h.puppet()}
	for i, p := range puppets {
		p.do(t, func(self protoactor.Context) {
			sums := []int{i + 1, 10}
			actor.Pipe(self, coll.Iallreduce(t.Context(), comms[i], sums, sums, coll.Sum), sums)
		})
	}
	for _, p := range puppets {
		if got := next[actor.Outcome[[]int]](t, p.inbox); got.Err != nil || got.Value[0] != 3 || got.Value[1] != 20 {
			t.Errorf("allreduce: %+v", got)
		}
	}
	for i, p := range puppets {
		p.do(t, func(self protoactor.Context) {
			actor.Go(self, func() (bool, error) { return comms[i].Agree(t.Context(), true) })
		})
	}
	for _, p := range puppets {
		if got := next[actor.Outcome[bool]](t, p.inbox); got.Err != nil || !got.Value {
			t.Errorf("agreement: %+v", got)
		}
	}
	for _, leave := range []func(){func() { panic("broken") }, runtime.Goexit} {
		puppets[0].do(t, func(self protoactor.Context) { actor.Go(self, func() (bool, error) { leave(); return true, nil }) })
		wantClass(t, next[actor.Outcome[bool]](t, puppets[0].inbox).Err, faults.ErrAborted)
	}
}

func TestRecvValueTakesItsPlaceAtTheCall(t *testing.T) {
	h := newHost()
	comms, p := h.ranks(t, 2), h.puppet()
	later := make([]int, 1)
	var request *comm.Request
	p.do(t, func(self protoactor.Context) {
		actor.RecvValue[string](t.Context(), self, comms[1], comm.AnySource, comm.AnyTag)
		request = comm.Irecv(t.Context(), comms[1], later, 0, 7)
	})
	text := strings.Repeat("long ", 1<<16)
	must(t, comm.SendValue(t.Context(), comms[0], text, 1, 7))
	must(t, comm.Send(t.Context(), comms[0], []int{5}, 1, 7))
	if got := next[actor.Outcome[string]](t, p.inbox); got.Err != nil || got.Value != text || got.Status != (comm.Status{Tag: 7, Count: 1}) {
		t.Errorf("status %+v, error %v", got.Status, got.Err)
	}
	if _, err := request.Wait(); err != nil || later[0] != 5 {
		t.Errorf("the later receive got %v, %v", later, err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	p.do(t, func(self protoactor.Context) { actor.RecvValue[string](ctx, self, comms[1], 0, 0) })
	cancel()
	wantClass(t, next[actor.Outcome[string]](t, p.inbox).Err, context.Canceled)
	for _, c := range []*comm.Comm{nil, comms[1]} {
		p.do(t, func(self protoactor.Context) { actor.RecvValue[string](t.Context(), self, c, 9, 0) })
		wantClass(t, next[actor.Outcome[string]](t, p.inbox).Err, faults.ErrArgument)
	}
}

func TestAnAdoptedRankEndsWithItsActor(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(protoactor.Context, *comm.Comm)
		want error
	}{
		"stop":    {func(self protoactor.Context, _ *comm.Comm) { self.Stop(self.Self()) }, faults.ErrProcFailed},
		"restart": {func(protoactor.Context, *comm.Comm) { panic("broken") }, faults.ErrProcFailed},
		"close":   {func(_ protoactor.Context, c *comm.Comm) { _ = c.Close(context.Background()) }, faults.ErrClosed},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost()
			comms, owner := h.ranks(t, 2), h.puppet()
			var tie *protoactor.PID
			owner.do(t, func(self protoactor.Context) {
				tie = actor.Adopt(self, comms[1])
				c.end(self, comms[1])
			})
			_, _, err := comm.RecvValue[int](t.Context(), comms[0], 1, 0)
			wantClass(t, err, c.want)
			if ended := next[*protoactor.Terminated](t, owner.inbox); !ended.Who.Equal(tie) {
				t.Errorf("%v ended", ended.Who)
			}
		})
	}
}
