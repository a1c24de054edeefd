package stack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/network/networktest"
	"github.com/troupe/troupe/internal/worldtest"
)

// These scenarios need more processes or more jobs than the seeded trials have.

// scene is jobs on one network, with a host and one rank for each process.
type scene struct {
	t           *testing.T
	network     *networktest.Network
	hosts       int
	running     sync.WaitGroup
	connections atomic.Int64
	portName    chan string
	options     []comm.Option
	excused     string // if set, a rank may fail with an error that says this
}

func play(t *testing.T, script func(*scene)) {
	synctest.Test(t, func(t *testing.T) {
		s := &scene{t: t, network: networktest.New(networktest.Config{Latency: 100 * time.Microsecond}), portName: make(chan string, 1)}
		script(s)
		s.running.Wait()
		time.Sleep(peerTimeout) // for the last packets
	})
}

type countingStack struct {
	*networktest.Process
	connections *atomic.Int64
}

func (c countingStack) Dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := c.Process.Dial(ctx, address)
	if err == nil {
		c.connections.Add(1)
	}
	return conn, err
}

// start runs a job in which no rank may fail.
func (s *scene) start(size, watchAll int, body worldtest.Body) (processes []*networktest.Process) {
	for range size {
		s.hosts++
		processes = append(processes, s.network.Start(netip.AddrFrom4([4]byte{192, 0, 2, byte(s.hosts)})))
	}
	for rank, p := range processes {
		environ := []string{
			"TROUPE_RANK=" + strconv.Itoa(rank), "TROUPE_SIZE=" + strconv.Itoa(size), "TROUPE_ADDR=" + processes[0].IP().String() + ":7400",
			"TROUPE_SECRET=hush", "TROUPE_PEER_TIMEOUT=" + peerTimeout.String(), "TROUPE_WATCH_ALL=" + strconv.Itoa(watchAll),
			"TROUPE_ENCRYPT=off", // the key exchanges would take most of the time
		}
		counted := core.NewOption[comm.Option](func(config *core.Config) { config.Stack = countingStack{p, &s.connections} })
		s.running.Go(func() {
			defer p.Kill()
			err := comm.Run(context.Background(), 1, body, append([]comm.Option{comm.Launched(), onStack(p, environ...), counted}, s.options...)...)
			if err != nil && (s.excused == "" || !strings.Contains(err.Error(), s.excused)) {
				s.t.Error(err)
			}
		})
	}
	return processes
}

// serve and visit start two jobs that meet, and then run a body with their world and their intercommunicator.
func (s *scene) serve(size, watchAll int, body func(ctx context.Context, world, inter *comm.Comm) error) []*networktest.Process {
	return s.start(size, watchAll, func(ctx context.Context, c *comm.Comm) (err error) {
		var port string
		if c.Rank() == 0 {
			port, err = c.OpenPort(ctx, "")
			s.portName <- port
		}
		inter, acceptErr := c.Accept(ctx, port, 0)
		if err = errors.Join(err, acceptErr); err != nil {
			return err
		}
		return body(ctx, c, inter)
	})
}

func (s *scene) visit(size, watchAll int, body func(ctx context.Context, world, inter *comm.Comm) error) []*networktest.Process {
	return s.start(size, watchAll, func(ctx context.Context, c *comm.Comm) error {
		var port string
		if c.Rank() == 0 {
			port = <-s.portName
		}
		inter, err := c.Connect(ctx, port, 0)
		if err != nil {
			return err
		}
		return body(ctx, c, inter)
	})
}

func TestARelayedRevokeSparesAnotherJobsWorld(t *testing.T) {
	play(t, func(s *scene) {
		s.serve(12, 0, func(ctx context.Context, world, inter *comm.Comm) error {
			err := inter.Disconnect(ctx)
			time.Sleep(time.Second)
			world.Revoke()
			time.Sleep(2 * time.Second)
			return err
		})
		s.visit(2, 0, func(ctx context.Context, world, inter *comm.Comm) error {
			err := inter.Disconnect(ctx)
			time.Sleep(2 * time.Second)
			return errors.Join(err, coll.Barrier(ctx, world))
		})
	})
}

func TestAJobStillGivesVerdictsAfterOneThatItMergedWithHasVanished(t *testing.T) {
	mergeAndPart := func(ctx context.Context, inter *comm.Comm) error {
		merged, err := inter.Merge(ctx, false)
		return errors.Join(err, merged.Close(ctx), inter.Disconnect(ctx))
	}
	play(t, func(s *scene) {
		servers := s.serve(5, 32, func(ctx context.Context, world, inter *comm.Comm) error {
			if err := mergeAndPart(ctx, inter); err != nil {
				return err
			}
			time.Sleep(8 * peerTimeout)
			survivors, err := world.Shrink(ctx)
			if world.Rank() == 4 {
				worldtest.Is(t, err, faults.ErrNoQuorum)
				return nil
			}
			if err == nil {
				worldtest.Equal(t, "survivors", survivors.Size(), 4)
			}
			return err
		})
		clients := s.visit(5, 32, func(ctx context.Context, _, inter *comm.Comm) error {
			defer time.Sleep(4 * peerTimeout)
			return mergeAndPart(ctx, inter)
		})
		time.Sleep(peerTimeout)
		for _, server := range servers {
			for _, client := range clients {
				s.network.Lose(server, client)
			}
		}
		time.Sleep(4 * peerTimeout)
		for _, server := range servers[1:4] {
			s.network.Lose(servers[4], server)
		}
	})
}

func TestADistantClientDoesntDelayAJobsOwnVerdicts(t *testing.T) {
	play(t, func(s *scene) {
		cut := time.Now().Add(3 * peerTimeout)
		servers := s.serve(5, 32, func(_ context.Context, world, _ *comm.Comm) error {
			if time.Sleep(time.Until(cut) + 2*peerTimeout); world.Rank() == 0 {
				worldtest.Equal(t, "failed ranks", fmt.Sprint(world.Failed()), "[3]")
			}
			time.Sleep(peerTimeout)
			return nil
		})
		clients := s.visit(1, 32, func(context.Context, *comm.Comm, *comm.Comm) error {
			time.Sleep(6 * peerTimeout)
			return nil
		})
		time.Sleep(peerTimeout)
		s.network.Delay(servers[0], clients[0], peerTimeout/8)
		time.Sleep(time.Until(cut))
		s.network.Lose(servers[2], servers[3])
	})
}

func TestLargeJobsThatHaveMetFinishWithoutAMeshOrAFalseAlarm(t *testing.T) {
	if testing.Short() {
		t.Skip("its 68 processes take seconds")
	}
	const size = 34
	play(t, func(s *scene) {
		part := func(stay time.Duration) func(context.Context, *comm.Comm, *comm.Comm) error {
			return func(ctx context.Context, world, inter *comm.Comm) error {
				_, subscribeErr := world.Events().Subscribe("", func(e faults.Event) { t.Errorf("a clean run raised %v", e) })
				defer time.Sleep(stay)
				return errors.Join(subscribeErr, inter.Disconnect(ctx))
			}
		}
		s.serve(size, 32, part(time.Second))
		s.visit(size, 32, part(4*peerTimeout))
		time.Sleep(time.Second / 2)
		before := s.connections.Load()
		s.running.Wait()
		if each := (s.connections.Load() - before) / (2 * size); each > 8 {
			t.Errorf("each process made %d more connections to finish", each)
		}
	})
}

func TestRetryOnAnIntercommunicatorLeavesItsQuorumAsItWas(t *testing.T) {
	retry := func(ctx context.Context, inter *comm.Comm) (*comm.Comm, error) {
		next, err := comm.Retry(ctx, inter, func(context.Context, *comm.Comm) error { return io.EOF })
		worldtest.Is(t, err, io.EOF)
		return comm.Retry(ctx, next, func(context.Context, *comm.Comm) error { return nil })
	}
	play(t, func(s *scene) {
		s.serve(1, 32, func(ctx context.Context, _, inter *comm.Comm) error {
			inter, err := retry(ctx, inter)
			time.Sleep(time.Second) // the clients finish
			return errors.Join(err, worldtest.Second(inter.Agree(ctx, true)))
		})
		s.visit(3, 32, func(ctx context.Context, world, inter *comm.Comm) error {
			time.Sleep(time.Second)
			if world.Rank() == 2 {
				return nil
			}
			return worldtest.Second(retry(ctx, inter))
		})
	})
}

func TestAgreeTimeoutExpelsOnlyTheRankThatHangsInALargeJob(t *testing.T) {
	const size, hung, timeout = 12, 7, 3 * peerTimeout
	play(t, func(s *scene) {
		s.options, s.excused = []comm.Option{comm.WithVar("agree_timeout", timeout.String())}, "it was expelled, since"
		s.start(size, 0, func(ctx context.Context, world *comm.Comm) error {
			began := time.Now()
			c, err := comm.Retry(ctx, world, func(ctx context.Context, c *comm.Comm) error {
				err := coll.Barrier(ctx, c)
				if world.Rank() == hung {
					<-ctx.Done()
				}
				return err
			})
			if took := time.Since(began); took < timeout || took > timeout+2*time.Second || err == nil && c.Size() != size-1 {
				t.Errorf("rank %d went on as one of %d after %v", world.Rank(), c.Size(), took)
			}
			return err
		})
	})
}
