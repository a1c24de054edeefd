package actor_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"

	protoactor "github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/network/rendezvous"
)

const echoVariable = "BENCHMARK_ECHO"

var synchronized = protoactor.WithDispatcher(protoactor.NewSynchronizedDispatcher(300))

// joinPair starts both transports in one system, and returns the other process's echo by each.
func joinPair(ctx context.Context, h host, netmod string, opts ...comm.Option) (c *comm.Comm, byRemote, byTroupe *protoactor.PID, err error) {
	remote.NewRemote(h.system, remote.Configure("127.0.0.1", 0)).Start()
	if _, err = h.root.SpawnNamed(protoactor.PropsFromFunc(echo), "echo"); err != nil {
		return nil, nil, nil, err
	}
	if _, err = h.root.SpawnNamed(protoactor.PropsFromFunc(echo, synchronized), "echo-synchronized"); err != nil {
		return nil, nil, nil, err
	}
	if c, err = comm.Join(ctx, append(opts, comm.WithNetmod(netmod))...); err != nil {
		return nil, nil, nil, err
	}
	addresses, err := coll.AllgatherValue(ctx, c, h.system.Address())
	if err != nil {
		return nil, nil, nil, err
	}
	r, err := h.Connect(ctx, c)
	if err != nil {
		return nil, nil, nil, err
	}
	return c, protoactor.NewPID(addresses[1-c.Rank()], "echo"), r.PID(c.ID(1-c.Rank()), "echo"), nil
}

// serveEcho is the benchmark's other process, which lives until its input ends.
func serveEcho(netmod string) error {
	_, _, _, err := joinPair(context.Background(), newHost(), netmod)
	if err == nil {
		_, _ = os.Stdin.Read(make([]byte, 1))
	}
	return err
}

func startPair(b *testing.B, h host, netmod string) (byRemote, byTroupe *protoactor.PID) {
	launcher, err := rendezvous.Supervise(2)
	must(b, err)
	child := exec.Command(os.Args[0])
	child.Env, child.Stderr = append(append(os.Environ(), launcher.Environ(1)...), echoVariable+"="+netmod), os.Stderr
	input, err := child.StdinPipe()
	must(b, err)
	must(b, child.Start())
	environ := core.NewOption[comm.Option](func(config *core.Config) { config.Environ = append(os.Environ(), launcher.Environ(0)...) })
	c, byRemote, byTroupe, err := joinPair(b.Context(), h, netmod, environ)
	must(b, err)
	b.Cleanup(func() {
		must(b, c.Close(context.Background()))
		remote.GetRemote(h.system).Shutdown(true)
		input.Close()
		must(b, child.Wait())
		launcher.Close()
	})
	return byRemote, byTroupe
}

// BenchmarkRemote has the same actors exchange the same protobuf messages between two
// processes, through Proto.Actor's remote and through Troupe. An operation is a round trip, or one message of a stream.
func BenchmarkRemote(b *testing.B) {
	h := newHost()
	byRemote, byTCP := startPair(b, h, "tcp")
	other := newHost()
	_, byAuto := startPair(b, other, "auto")
	for _, load := range []struct {
		name string
		run  func(*testing.B, host, *protoactor.PID, *wrapperspb.BytesValue)
		size int
	}{
		{"round-trip", defaultRoundTrips, 8}, {"round-trip", defaultRoundTrips, 64 << 10},
		{"synchronized", synchronizedRoundTrips, 8}, {"synchronized", synchronizedRoundTrips, 64 << 10},
		{"one-way", oneWay, 8}, {"one-way", oneWay, 1 << 10},
	} {
		message := wrapperspb.Bytes(make([]byte, load.size))
		for _, way := range []struct {
			name string
			from host
			to   *protoactor.PID
		}{{"remote", h, byRemote}, {"tcp", h, byTCP}, {"auto", other, byAuto}} {
			b.Run(fmt.Sprintf("%s/%d/%s", load.name, load.size, way.name), func(b *testing.B) { load.run(b, way.from, way.to, message) })
		}
	}
}

func defaultRoundTrips(b *testing.B, h host, echo *protoactor.PID, message *wrapperspb.BytesValue) {
	roundTrips(b, h, echo, message)
}

// synchronizedRoundTrips has both actors run on the goroutines that bring their messages.
func synchronizedRoundTrips(b *testing.B, h host, echo *protoactor.PID, message *wrapperspb.BytesValue) {
	roundTrips(b, h, protoactor.NewPID(echo.Address, "echo-synchronized"), message, synchronized)
}

func roundTrips(b *testing.B, h host, echo *protoactor.PID, message *wrapperspb.BytesValue, props ...protoactor.PropsOption) {
	left, done := b.N, make(chan struct{})
	h.root.Spawn(protoactor.PropsFromFunc(func(self protoactor.Context) {
		switch self.Message().(type) {
		case *protoactor.Started, *wrapperspb.BytesValue:
			if left == 0 {
				close(done)
				self.Stop(self.Self())
				return
			}
			left--
			self.Request(echo, message)
		}
	}, props...))
	<-done
}

// oneWay waits for the receiver after each window, which keeps both transports' queues bounded.
func oneWay(b *testing.B, h host, echo *protoactor.PID, message *wrapperspb.BytesValue) {
	const window = 20_000
	for sent := 1; sent <= b.N; sent++ {
		if sent%window == 0 || sent == b.N {
			must(b, h.root.RequestFuture(echo, message, patience).Wait())
		} else {
			h.root.Send(echo, message)
		}
	}
}
