package actor_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	protoactor "github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/troupe/troupe/actor"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/pipe"
	"github.com/troupe/troupe/internal/worldtest"
	"github.com/troupe/troupe/plugins/netmod/chaos"
	"github.com/troupe/troupe/plugins/netmod/tcp"
)

// peer is a member with an actor system of its own.
type peer struct {
	host
	*actor.Remote
	comm *comm.Comm
	id   comm.MemberID
}

func connect(t *testing.T, path worldtest.Path, n int, opts ...comm.Option) []peer {
	t.Helper()
	hosts := make([]host, n)
	for i := range hosts {
		hosts[i] = newHost()
	}
	return connectHosts(t, path.New(t, n, opts...), hosts...)
}

func connectHosts(t *testing.T, comms []*comm.Comm, hosts ...host) []peer {
	t.Helper()
	peers := make([]peer, len(comms))
	worldtest.Together(t, comms, func(ctx context.Context, c *comm.Comm) error {
		r, err := hosts[c.Rank()].Connect(ctx, c)
		peers[c.Rank()] = peer{hosts[c.Rank()], r, c, c.ID(c.Rank())}
		return err
	})
	if t.Failed() {
		t.FailNow()
	}
	return peers
}

func (h host) spawn(t testing.TB, name string, receive protoactor.ReceiveFunc, props ...protoactor.PropsOption) *protoactor.PID {
	t.Helper()
	pid, err := h.root.SpawnNamed(protoactor.PropsFromFunc(receive, props...), name)
	if err != nil {
		t.Fatal(err)
	}
	return pid
}

// echo answers each request with its message.
func echo(self protoactor.Context) {
	if self.Sender() != nil {
		self.Respond(self.Message())
	}
}

func ask[T any](t *testing.T, h host, pid *protoactor.PID, message T) T {
	t.Helper()
	answer, err := h.root.RequestFuture(pid, message, patience).Result()
	must(t, err)
	return answer.(T)
}

func wantDeadLetter(t *testing.T, h host, pid *protoactor.PID, message any) {
	t.Helper()
	if answer, err := h.root.RequestFuture(pid, message, patience).Result(); !errors.Is(err, protoactor.ErrDeadLetter) {
		t.Errorf("a %T for %v got %v, %v", message, pid, answer, err)
	}
}

func wantEnd(t *testing.T, watcher puppet, who *protoactor.PID, why protoactor.TerminatedReason) {
	t.Helper()
	if ended := next[*protoactor.Terminated](t, watcher.inbox); !ended.Who.Equal(who) || ended.Why != why {
		t.Errorf("got %v, want %v with %v", ended, who, why)
	}
}

func (p puppet) watch(t *testing.T, pid *protoactor.PID) {
	t.Helper()
	p.do(t, func(self protoactor.Context) { self.Watch(pid) })
}

func TestRequestsOfAnySizeAreAnswered(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		peers := connect(t, path, 2)
		peers[1].spawn(t, "echo", echo)
		for _, size := range []int{0, 8, 64 << 10, 1<<20 + 1, 10 << 20, 8} {
			sent := bytes.Repeat([]byte("0123456"), size/7+1)[:size]
			if got := ask(t, peers[0].host, peers[0].PID(peers[1].id, "echo"), wrapperspb.Bytes(sent)); !bytes.Equal(got.Value, sent) {
				t.Errorf("%d bytes came back as %d others", size, len(got.Value))
			}
		}
	})
}

func TestForwardKeepsTheSenderAndTheHeaders(t *testing.T) {
	peers := connect(t, worldtest.Inproc, 3)
	peers[1].spawn(t, "relay", func(self protoactor.Context) {
		if self.Sender() != nil {
			self.Forward(peers[1].PID(peers[2].id, "last"))
		}
	})
	peers[2].spawn(t, "last", func(self protoactor.Context) {
		if self.Sender() != nil {
			self.Respond(wrapperspb.String(self.MessageHeader().Get("trace") + self.MessageHeader().Get("")))
		}
	})
	asker := peers[0].puppet()
	peers[0].root.Send(peers[0].PID(peers[1].id, "relay"),
		&protoactor.MessageEnvelope{Header: map[string]string{"trace": "é\x00", "": "!"}, Message: wrapperspb.Bool(true), Sender: asker.pid})
	if got := next[*wrapperspb.StringValue](t, asker.inbox); got.Value != "é\x00!" {
		t.Errorf("the headers came as %q", got.Value)
	}
}

type introduction struct {
	Direct  *protoactor.PID
	ByName  map[string]struct{ PID *protoactor.PID }
	Held    []any
	Numbers []int
}

func (m introduction) pids() []*protoactor.PID {
	return []*protoactor.PID{m.Direct, m.ByName["x"].PID, m.Held[0].(*protoactor.Touched).Who}
}

// Each system has an actor of the same name, which a PID that kept its local address would reach instead.
func TestAPIDWorksWhereverItIsPassedOn(t *testing.T) {
	peers := connect(t, worldtest.Inproc, 3)
	var locals []*protoactor.PID
	for i, p := range peers {
		must(t, actor.RegisterType[introduction](p.Extension, "introduction"))
		p.spawn(t, "echo", echo)
		locals = append(locals, p.spawn(t, "self", func(self protoactor.Context) {
			if self.Sender() != nil {
				self.Respond(wrapperspb.Int32(int32(i)))
			}
		}))
	}
	own, middle, last := locals[0], peers[1].puppet(), peers[2].puppet()
	packed, err := anypb.New(&remote.MessageBatch{Senders: []*protoactor.PID{own, locals[0]}})
	must(t, err)
	value := introduction{own, map[string]struct{ PID *protoactor.PID }{"x": {own}}, []any{&protoactor.Touched{Who: own}}, []int{1}}
	pidsIn := func(message any) []*protoactor.PID {
		switch m := message.(type) {
		case *protoactor.PID:
			return []*protoactor.PID{m}
		case *anypb.Any:
			var batch remote.MessageBatch
			must(t, m.UnmarshalTo(&batch))
			return batch.Senders
		}
		return message.(introduction).pids()
	}
	next[*protoactor.Started](t, middle.inbox)
	next[*protoactor.Started](t, last.inbox)
	for _, message := range []any{own, packed, value} {
		peers[0].root.Send(peers[0].PID(peers[1].id, middle.pid.Id), message)
		peers[1].root.Send(peers[1].PID(peers[2].id, last.pid.Id), next[any](t, middle.inbox))
		for _, pid := range pidsIn(next[any](t, last.inbox)) {
			if got := ask(t, peers[2].host, pid, wrapperspb.Int32(-1)); got.Value != 0 {
				t.Errorf("the PID in a %T reached member %d", message, got.Value)
			}
		}
		for _, pid := range append(pidsIn(message), pidsIn(ask(t, peers[0].host, peers[0].PID(peers[1].id, "echo"), message))...) {
			if pid.Address != "nonhost" || pid.Id != "self" {
				t.Errorf("a %T has %v, before it has left or after it has come back", message, pid)
			}
		}
	}
	if pid := peers[0].PID(peers[0].id, "self"); !pid.Equal(own) {
		t.Errorf("a member's own actor is %v", pid)
	}
}

func TestWatchStopAndPoison(t *testing.T) {
	peers := connect(t, worldtest.TCP, 2)
	here, watcher := peers[0], peers[0].puppet()
	pidOf := func(name string) *protoactor.PID {
		peers[1].spawn(t, name, echo)
		return here.PID(peers[1].id, name)
	}
	unwatched := pidOf("unwatched")
	watcher.do(t, func(self protoactor.Context) {
		self.Watch(unwatched)
		self.Unwatch(unwatched)
	})
	must(t, here.root.StopFuture(unwatched).Wait())
	must(t, here.root.PoisonFuture(pidOf("poisoned")).Wait())
	wantDeadLetter(t, here.host, unwatched, wrapperspb.Bool(true))

	stopped := pidOf("stopped")
	watcher.watch(t, stopped)
	here.root.Stop(stopped)
	wantEnd(t, watcher, stopped, protoactor.TerminatedReason_Stopped)
	for pid, why := range map[*protoactor.PID]protoactor.TerminatedReason{
		here.PID(peers[1].id, "nobody"):               protoactor.TerminatedReason_NotFound,
		here.PID(comm.MemberID{Job: "none"}, "there"): protoactor.TerminatedReason_AddressTerminated,
		protoactor.NewPID("troupe://", "there"):       protoactor.TerminatedReason_AddressTerminated,
	} {
		watcher.watch(t, pid)
		wantEnd(t, watcher, pid, why)
		wantDeadLetter(t, here.host, pid, wrapperspb.Bool(true))
	}
}

func TestTerminatedComesAfterTheLastMessage(t *testing.T) {
	const messages = 2000
	text := strings.Repeat("x", 1000) // so that they outlast the credit
	for name, end := range map[string]func(peer, *protoactor.PID) error{
		"the actor stops":   func(p peer, pid *protoactor.PID) error { return p.root.PoisonFuture(pid).Wait() },
		"the Remote closes": func(p peer, _ *protoactor.PID) error { return p.Close(t.Context()) },
		"the rank finishes": func(p peer, _ *protoactor.PID) error { return p.comm.Close(t.Context()) },
	} {
		t.Run(name, func(t *testing.T) {
			peers, counts, release := connect(t, worldtest.Processes, 2), make(chan int, 1), make(chan struct{})
			local, watchee, count := peers[1].spawn(t, "echo", echo), peers[0].PID(peers[1].id, "echo"), 0
			peers[0].spawn(t, "watcher", func(self protoactor.Context) {
				switch self.Message().(type) {
				case *protoactor.Started:
					self.Watch(watchee)
					counts <- 0
					<-release // all then waits in its mailbox, where a system message would go first
				case *wrapperspb.StringValue:
					count++
				case *protoactor.Terminated:
					counts <- count
				}
			})
			<-counts
			ask(t, peers[0].host, watchee, wrapperspb.Bool(true)) // the watch is ahead of it
			quick := peers[0].puppet()
			quick.watch(t, watchee)
			for range messages {
				peers[1].root.Send(peers[1].PID(peers[0].id, "watcher"), wrapperspb.String(text))
			}
			must(t, end(peers[1], local))
			next[*protoactor.Terminated](t, quick.inbox)
			close(release)
			if got := next[int](t, counts); got != messages {
				t.Errorf("Terminated came after %d of %d messages", got, messages)
			}
		})
	}
}

func TestWatchersHearOfAFailedMember(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		peers := connect(t, path, 3)
		peers[2].spawn(t, "echo", echo)
		pid, early, late, own := peers[0].PID(peers[2].id, "echo"), peers[0].puppet(), peers[1].puppet(), peers[2].puppet()
		early.watch(t, pid)
		other := peers[2].PID(peers[0].id, early.pid.Id)
		own.watch(t, other)
		ask(t, peers[0].host, pid, wrapperspb.Bool(true))
		worldtest.Kill(peers[2].comm)
		wantEnd(t, early, pid, protoactor.TerminatedReason_AddressTerminated)
		wantEnd(t, own, other, protoactor.TerminatedReason_AddressTerminated)
		wantDeadLetter(t, peers[0].host, pid, wrapperspb.Bool(true))
		for _, watcher := range []puppet{late, early} {
			pid := peers[0].PID(peers[2].id, "echo") // a PID remembers the system that it was first used in
			watcher.watch(t, pid)
			wantEnd(t, watcher, pid, protoactor.TerminatedReason_AddressTerminated)
		}
	})
}

var streamLength = flag.Int("messages", 1_000_000, "how many messages go through the swaps and resets; a tenth with -short")

func TestMessagesArriveOnceAndInOrderThroughSwapsAndResets(t *testing.T) {
	total := int64(*streamLength)
	if testing.Short() {
		total /= 10
	}
	unreliable, control := chaos.Wrap(tcp.New(), chaos.Options{Seed: 1})
	peers := connect(t, worldtest.Processes, 2, comm.WithLinkedNetmod(unreliable), comm.WithNetmod("tcp"))
	const stages = 10
	reached, expected := make(chan int64, stages), int64(0)
	peers[1].spawn(t, "sink", func(self protoactor.Context) {
		if m, is := self.Message().(*wrapperspb.Int64Value); is {
			if m.Value != expected {
				t.Errorf("message %d came in place of %d", m.Value, expected)
			}
			expected = m.Value + 1
			if expected%(total/stages) == 0 {
				reached <- expected
			}
		}
	})
	sink, comms := peers[0].PID(peers[1].id, "sink"), []*comm.Comm{peers[0].comm, peers[1].comm}
	swap := func(netmod string) {
		worldtest.Together(t, comms, func(ctx context.Context, c *comm.Comm) error { return c.SwapNetmod(ctx, netmod) })
	}
	for stage := range int64(stages) {
		var upset sync.WaitGroup
		for i := range total / stages {
			peers[0].root.Send(sink, wrapperspb.Int64(stage*(total/stages)+i))
			if i == total/stages/3 {
				upset.Go([]func(){control.Reset, func() { swap("auto") }, func() { swap("tcp") }}[stage%3])
			}
		}
		upset.Wait()
		next[int64](t, reached)
	}
	if control.Resets() == 0 {
		t.Error("no connection was reset")
	}
}

// logLines is a log that a test can wait for.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func loggingHost() (host, logLines) {
	lines := make(logLines, 64)
	system := protoactor.NewActorSystem(protoactor.WithDeadLetterThrottleInterval(time.Millisecond),
		protoactor.WithLoggerFactory(func(*protoactor.ActorSystem) *slog.Logger {
			return slog.New(slog.NewTextHandler(lines, &slog.HandlerOptions{Level: slog.LevelWarn}))
		}))
	return host{actor.Register(system), system, system.Root}, lines
}

func TestAMessageThatCannotTravelIsADeadLetterAndTheLinkGoesOn(t *testing.T) {
	type (
		unnamed struct{ N int }
		unknown struct{ N int }
		number  struct{ N int }
		text    struct{ N string }
		hidden  struct{ N, n int }
	)
	here, ownLog := loggingHost()
	there, theirLog := loggingHost()
	must(t, errors.Join(actor.RegisterType[unknown](here.Extension, "unknown"), actor.RegisterType[hidden](here.Extension, "hidden"),
		actor.RegisterType[number](here.Extension, "clash"), actor.RegisterType[text](there.Extension, "clash")))
	peers := connectHosts(t, worldtest.TCP.New(t, 2), here, there)
	there.spawn(t, "echo", echo)
	pid := peers[0].PID(peers[1].id, "echo")
	for _, c := range []struct {
		message any
		log     logLines
		says    string
	}{
		{unnamed{}, ownLog, "RegisterType"},
		{nil, ownLog, "RegisterType"},
		{hidden{n: 1}, ownLog, "unexported"},
		{wrapperspb.String("\xff"), ownLog, "UTF-8"},
		{unknown{}, theirLog, "a unknown for echo"},
		{number{1}, theirLog, "can't decode"},
	} {
		wantDeadLetter(t, here, pid, c.message)
		if line := next[string](t, c.log); !strings.Contains(line, c.says) {
			t.Errorf("for a %T the log says %s", c.message, line)
		}
		ask(t, here, pid, wrapperspb.Bool(true))
	}
}

func TestTypesMayDifferByAField(t *testing.T) {
	type (
		older struct{ Kept, Dropped int }
		newer struct{ Kept, Added int }
	)
	peers := connect(t, worldtest.Inproc, 2)
	must(t, errors.Join(actor.RegisterType[*older](peers[0].Extension, "order"), actor.RegisterType[*newer](peers[1].Extension, "order")))
	peers[1].spawn(t, "echo", echo)
	worldtest.Equal(t, "the answer", *ask(t, peers[0].host, peers[0].PID(peers[1].id, "echo"), &older{1, 2}), older{Kept: 1})
}

// stall spawns an actor whose first message holds up the goroutine that delivers it.
func stall(t *testing.T, h host, name string) (count func() int, release func()) {
	released, received := make(chan struct{}), 0
	var mu sync.Mutex
	h.spawn(t, name, func(self protoactor.Context) {
		if _, is := self.Message().(*wrapperspb.BytesValue); is {
			<-released
			mu.Lock()
			defer mu.Unlock()
			received++
		}
	}, synchronized)
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	return func() int {
		mu.Lock()
		defer mu.Unlock()
		return received
	}, release
}

func TestTheBacklogIsBoundedAndSparesSystemMessages(t *testing.T) {
	const size, sent = 1 << 20, 70
	peers := connect(t, worldtest.Inproc, 3)
	count, release := stall(t, peers[1].host, "slow")
	peers[1].spawn(t, "echo", echo)
	pid, events, message := peers[0].PID(peers[1].id, "slow"), peers[0].events(), wrapperspb.Bytes(make([]byte, size))
	for range sent {
		peers[0].root.Send(pid, message)
	}
	refused := len(events)
	if kept := (sent - refused) * size; kept < pipe.MaxBacklog-size || kept > pipe.MaxBacklog+3*size {
		t.Errorf("%d of %d messages were dead letters", refused, sent)
	}
	for rest := size; rest > 0; rest /= 2 { // to the brim
		peers[0].root.Send(peers[0].PID(peers[1].id, "echo"), wrapperspb.Bytes(make([]byte, rest)))
	}
	ended := peers[0].root.PoisonFuture(pid)
	ask(t, peers[2].host, peers[2].PID(peers[1].id, "echo"), wrapperspb.Bool(true)) // another member's link is not held up
	release()
	must(t, ended.Wait())
	worldtest.Equal(t, "messages received", count(), sent-refused)
	if !testing.Short() {
		ask(t, peers[0].host, peers[0].PID(peers[1].id, "echo"), wrapperspb.Bytes(make([]byte, pipe.MaxBacklog+1)))
	}
}

func TestWhatHasNotLeftWhenItsMemberFailsIsADeadLetter(t *testing.T) {
	peers := connect(t, worldtest.TCP, 2, comm.WithVar("credit", "16KiB"))
	stall(t, peers[1].host, "slow")
	pid := peers[0].PID(peers[1].id, "slow")
	peers[0].root.Send(pid, wrapperspb.Bytes(nil))
	events, message := peers[0].events(), wrapperspb.Bytes(make([]byte, 100<<10))
	answer := peers[0].root.RequestFuture(pid, message, patience)
	worldtest.Kill(peers[1].comm)
	if letter := next[*protoactor.DeadLetterEvent](t, events); !letter.PID.Equal(pid) {
		t.Errorf("a dead letter for %v", letter.PID)
	}
	if err := answer.Wait(); !errors.Is(err, protoactor.ErrDeadLetter) {
		t.Error(err)
	}
}

func TestCloseGivesUpWithItsContext(t *testing.T) {
	peers := connect(t, worldtest.Inproc, 2, comm.WithVar("credit", "16KiB"))
	count, release := stall(t, peers[1].host, "slow")
	for _, size := range []int{0, 100 << 10} {
		peers[0].root.Send(peers[0].PID(peers[1].id, "slow"), wrapperspb.Bytes(make([]byte, size)))
	}
	wantClass(t, peers[0].Close(worldtest.Cancelled()), context.Canceled)
	release()
	worldtest.Until(t, "the rest has come", func() bool { return count() == 2 })
}

func TestAReceiverThatEndsItsGoroutineEndsNoLink(t *testing.T) {
	peers := connect(t, worldtest.Inproc, 2)
	peers[1].spawn(t, "echo", echo)
	exits := []func(){runtime.Goexit, func() { panic("broken") }}
	peers[1].system.EventStream.Subscribe(func(event any) {
		if n, is := event.(*wrapperspb.Int32Value); is {
			exits[n.Value]()
		}
	})
	for n := range exits {
		peers[0].root.Send(peers[0].PID(peers[1].id, "eventstream"), wrapperspb.Int32(int32(n)))
		ask(t, peers[0].host, peers[0].PID(peers[1].id, "echo"), wrapperspb.Bool(true))
	}
}

func TestARemoteOutlivesItsCommunicatorAndHandsOverToTheNext(t *testing.T) {
	comms := worldtest.Processes.New(t, 2)
	children := make([]*comm.Comm, 2)
	worldtest.Together(t, comms, func(ctx context.Context, c *comm.Comm) (err error) {
		children[c.Rank()], err = c.Dup(ctx)
		return err
	})
	first := connectHosts(t, children, newHost(), newHost())
	first[1].spawn(t, "echo", echo)
	pid, watcher := first[0].PID(first[1].id, "echo"), first[0].puppet()
	watcher.watch(t, pid)
	children[0].Revoke()
	worldtest.Together(t, children, func(ctx context.Context, c *comm.Comm) error { return c.Close(ctx) })
	ask(t, first[0].host, pid, wrapperspb.Bool(true))
	if pending := comms[0].Pending(); len(pending) > 0 {
		t.Errorf("the program has the calls %v", pending)
	}

	second := connectHosts(t, comms, first[0].host, first[1].host)
	must(t, errors.Join(first[0].Close(t.Context()), first[1].Close(t.Context()), first[1].Close(t.Context())))
	ask(t, first[0].host, pid, wrapperspb.Bool(true))
	watcher.do(t, func(protoactor.Context) {})
	worldtest.Equal(t, "what the watcher has had, with Started", len(watcher.inbox), 1)

	must(t, second[1].Close(t.Context()))
	wantEnd(t, watcher, pid, protoactor.TerminatedReason_AddressTerminated)
	wantDeadLetter(t, first[0].host, pid, wrapperspb.Bool(true))
	wantDeadLetter(t, first[1].host, first[1].PID(first[0].id, watcher.pid.Id), wrapperspb.Bool(true))
	watcher.watch(t, pid)
	wantEnd(t, watcher, pid, protoactor.TerminatedReason_AddressTerminated)

	connectHosts(t, comms, first[0].host, first[1].host)
	ask(t, first[0].host, pid, wrapperspb.Bool(true))
}

func TestRanksOfOneSystemConnectToo(t *testing.T) {
	shared, other := newHost(), newHost()
	peers := connectHosts(t, worldtest.Inproc.New(t, 3), shared, shared, other)
	for _, p := range peers[:2] {
		local := shared.spawn(t, p.id.String(), echo)
		pid, watcher := peers[2].PID(p.id, local.Id), other.puppet()
		watcher.watch(t, pid)
		ask(t, other, pid, wrapperspb.Bool(true))
		ask(t, shared, peers[1].PID(peers[0].id, local.Id), wrapperspb.Bool(true))
		shared.root.Stop(local)
		wantEnd(t, watcher, pid, protoactor.TerminatedReason_Stopped)
	}
}

// wrapped is a message that travels as a protobuf one, in the way of the cluster's own.
type wrapped struct{ *wrapperspb.StringValue }

type unwrapped struct{ text string }

func (u unwrapped) Serialize() (remote.RootSerialized, error) {
	return wrapped{wrapperspb.String(u.text)}, nil
}

func (w wrapped) Deserialize() (remote.RootSerializable, error) { return unwrapped{w.Value}, nil }

func TestAMessageMaySerializeItself(t *testing.T) {
	peers := connect(t, worldtest.Inproc, 2)
	for _, p := range peers {
		must(t, actor.RegisterType[wrapped](p.Extension, "wrapped"))
	}
	peers[1].spawn(t, "echo", echo)
	worldtest.Equal(t, "the answer", ask(t, peers[0].host, peers[0].PID(peers[1].id, "echo"), unwrapped{"hi"}), unwrapped{"hi"})
}

func TestTellReachesARankInAnotherProcess(t *testing.T) {
	type order struct{ ReplyTo *protoactor.PID }
	here, there := newHost(), newHost()
	peers := connectHosts(t, worldtest.Processes.New(t, 2), here, there)
	c, asker := there.ranks(t, 1)[0], here.puppet()
	must(t, actor.Tell(here.root, peers[0].PID(peers[1].id, actor.PID(c).Id), order{asker.pid}, 7))
	got, _, err := comm.RecvValue[order](worldtest.Context(t), c, 0, 7)
	must(t, err)
	there.root.Send(got.ReplyTo, wrapperspb.Bool(true))
	next[*wrapperspb.BoolValue](t, asker.inbox)
}

func TestConnectAndRegisterTypeRefuseWhatCannotWork(t *testing.T) {
	h, ctx := newHost(), worldtest.Context(t)
	comms := worldtest.Inproc.New(t, 2)
	connectHosts(t, comms, h, newHost())
	errs := worldtest.Errors(ctx, comms, func(ctx context.Context, c *comm.Comm) error { return worldtest.Second(h.Connect(ctx, c)) })
	worldtest.Is(t, errs[0], faults.ErrAborted)
	worldtest.Is(t, errs[1], faults.ErrArgument, "another actor system")
	worldtest.Is(t, worldtest.Second(h.Connect(ctx, nil)), faults.ErrArgument)
	worldtest.Kill(comms[0])
	worldtest.Is(t, worldtest.Second(h.Connect(ctx, comms[0])), faults.ErrClosed)

	worldtest.Is(t, errors.Join(actor.RegisterType[int](h.Extension, "int"), actor.RegisterType[int](h.Extension, "int")), nil)
	worldtest.Is(t, actor.RegisterType[int](h.Extension, "number"), faults.ErrArgument, `already has the name "int"`)
	worldtest.Is(t, actor.RegisterType[uint](h.Extension, "int"), faults.ErrArgument, "another type")
	worldtest.Is(t, actor.RegisterType[uint](h.Extension, " "), faults.ErrArgument, "needs a name")
	worldtest.Is(t, actor.RegisterType[proto.Message](h.Extension, "any"), faults.ErrArgument, "interface")
	worldtest.Is(t, actor.RegisterType[chan int](h.Extension, "chan"), faults.ErrArgument)
	worldtest.Is(t, actor.RegisterType[uint](nil, "uint"), faults.ErrArgument)
}
