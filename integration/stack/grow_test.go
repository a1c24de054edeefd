package stack

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/network/networktest"
)

// growth is two jobs in Grow and GrowInto. Each counts its members that have grown.
type growth struct {
	old, newcomers     []*networktest.Process
	oldGrown, newGrown atomic.Int64
}

// grow returns as the newcomers make their call. The old members then run after, with their first communicator.
func (s *scene) grow(old, newcomers int, after func(context.Context, *comm.Comm) error) *growth {
	g, begin := new(growth), time.Now().Add(time.Second)
	call := func(ctx context.Context, side func(context.Context, string, int) (*comm.Comm, error), port string, grown *atomic.Int64) {
		ctx, cancel := context.WithTimeout(ctx, 4*peerTimeout)
		defer cancel()
		if _, err := side(ctx, port, 0); err == nil {
			grown.Add(1)
		}
	}
	g.old = s.start(old, 32, func(ctx context.Context, c *comm.Comm) error {
		var port string
		if c.Rank() == 0 {
			port, _ = c.OpenPort(ctx, "") // without one, nobody grows
			s.portName <- port
		}
		call(ctx, c.Grow, port, &g.oldGrown)
		return after(ctx, c)
	})
	g.newcomers = s.start(newcomers, 32, func(ctx context.Context, c *comm.Comm) error {
		var port string
		if time.Sleep(time.Until(begin)); c.Rank() == 0 {
			port = <-s.portName
		}
		call(ctx, c.GrowInto, port, &g.newGrown)
		return nil
	})
	time.Sleep(time.Until(begin))
	return g
}

// The newcomers are a quorum of both groups, and are cut off at each moment of the call in turn.
func TestNewcomersNeverGoOnBesideOldMembersThatHaveNotGrown(t *testing.T) {
	outcomes := map[int64]int{}
	for cutAt := 4 * time.Millisecond; cutAt < 9*time.Millisecond; cutAt += 200 * time.Microsecond {
		var g *growth
		play(t, func(s *scene) {
			g = s.grow(1, 3, func(context.Context, *comm.Comm) error { return nil })
			time.Sleep(cutAt)
			for _, newcomer := range g.newcomers {
				s.network.Lose(g.old[0], newcomer)
				s.network.Lose(newcomer, g.old[0])
			}
		})
		if outcomes[g.oldGrown.Load()]++; g.oldGrown.Load() == 0 && g.newGrown.Load() > 0 {
			t.Errorf("with a cut after %v, only the newcomers have grown", cutAt)
		}
	}
	if outcomes[0] == 0 || outcomes[1] == 0 {
		t.Errorf("the cuts didn't span the call: the old member grew %d times in %d", outcomes[1], outcomes[0]+outcomes[1])
	}
}

// The old members wait for a verdict on one of them for longer than agree_timeout, while the newcomers wait for them.
func TestNewcomersDontExpelOldMembersThatAwaitAVerdict(t *testing.T) {
	if testing.Short() {
		t.Skip("its jobs take seconds")
	}
	for frozenAt := 9 * time.Millisecond; frozenAt < 13*time.Millisecond; frozenAt += 250 * time.Microsecond {
		play(t, func(s *scene) {
			s.options = []comm.Option{comm.WithVar("agree_timeout", (peerTimeout / 2).String())}
			g := s.grow(3, 4, func(ctx context.Context, c *comm.Comm) error {
				if c.Rank() == 2 {
					return nil
				}
				return context.Cause(ctx)
			})
			time.Sleep(frozenAt)
			defer g.old[2].Freeze()()
			time.Sleep(5 * peerTimeout)
		})
	}
}

// The first job has forced a netmod, and is killed at each moment of the call in turn. The second has forced another.
func TestAGrowIntoThatFailsForcesNoNetmodOnTheNewcomer(t *testing.T) {
	host := func(s *scene, netmod string, port chan<- string) []*networktest.Process {
		return s.start(1, 32, func(ctx context.Context, c *comm.Comm) error {
			swapErr := c.SwapNetmod(ctx, netmod)
			name, err := c.OpenPort(ctx, "")
			port <- name
			ctx, cancel := context.WithTimeout(ctx, 4*peerTimeout)
			defer cancel()
			_, _ = c.Grow(ctx, name, 0) // the newcomer judges
			return errors.Join(swapErr, err)
		})
	}
	for killAt := time.Millisecond; killAt < 5*time.Millisecond; killAt += 100 * time.Microsecond {
		play(t, func(s *scene) {
			first, second := make(chan string, 1), make(chan string, 1)
			doomed := host(s, "tcp", first)
			host(s, "shm", second)
			s.start(1, 32, func(ctx context.Context, c *comm.Comm) error {
				if _, err := c.GrowInto(ctx, <-first, 0); err == nil {
					return nil
				}
				if _, err := c.GrowInto(ctx, <-second, 0); err != nil && strings.Contains(err.Error(), "in the job that connects") {
					return err
				}
				return nil // shm can't reach another host
			})
			time.Sleep(killAt)
			doomed[0].Kill()
		})
	}
}
