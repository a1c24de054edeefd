package comm_test

import (
	"context"
	"errors"
	"io"
	"runtime"
	"sync"
	"testing"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/worldtest"
	"github.com/troupe/troupe/plugins/netmod/chaos"
	"github.com/troupe/troupe/plugins/netmod/tcp"
)

// waitsFor are the calls that can't end without a peer.
var waitsFor = map[string]func(ctx context.Context, c *comm.Comm, peer int) error{
	"Recv": func(ctx context.Context, c *comm.Comm, peer int) error {
		return worldtest.Second(comm.Recv[int](ctx, c, nil, peer, 0))
	},
	"wildcard": func(ctx context.Context, c *comm.Comm, _ int) error {
		return worldtest.Second(comm.Recv[int](ctx, c, nil, comm.AnySource, 0))
	},
	"Probe": func(ctx context.Context, c *comm.Comm, peer int) error {
		return worldtest.Second(comm.Probe(ctx, c, peer, 0))
	},
	"Ssend": func(ctx context.Context, c *comm.Comm, peer int) error { return comm.Ssend(ctx, c, []int{1}, peer, 0) },
	"Send": func(ctx context.Context, c *comm.Comm, peer int) error {
		return comm.Send(ctx, c, make([]int64, worldtest.Long), peer, 0)
	},
	"Discard": func(ctx context.Context, c *comm.Comm, peer int) error {
		return comm.WaitAll(comm.Discard(ctx, c, peer, 0))
	},
	"Barrier":  func(ctx context.Context, c *comm.Comm, _ int) error { return coll.Barrier(ctx, c) },
	"Ibarrier": func(ctx context.Context, c *comm.Comm, _ int) error { return comm.WaitAll(coll.Ibarrier(ctx, c)) },
	"keyed":    func(ctx context.Context, c *comm.Comm, _ int) error { return coll.Barrier(ctx, c, coll.Key(1)) },
}

func TestEveryWaitEnds(t *testing.T) {
	type scene struct {
		waiter, peer *comm.Comm
		cancel       func()
	}
	closeIt := func(c *comm.Comm) { worldtest.Is(t, c.Close(context.Background()), nil) }
	for _, ending := range []struct {
		name    string
		derived bool
		class   error
		cause   func(scene)
	}{
		{"with its context", false, context.Canceled, func(s scene) { s.cancel() }},
		{"when the peer fails", false, faults.ErrProcFailed, func(s scene) { worldtest.Kill(s.peer) }},
		{"when the peer finishes", false, faults.ErrClosed, func(s scene) { closeIt(s.peer) }},
		{"when the peer closes the communicator", true, faults.ErrClosed, func(s scene) { closeIt(s.peer) }},
		{"when the peer revokes", false, faults.ErrRevoked, func(s scene) { s.peer.Revoke() }},
		{"when its own rank finishes", false, faults.ErrClosed, func(s scene) { closeIt(s.waiter) }},
		{"when its own rank closes the communicator", true, faults.ErrClosed, func(s scene) { closeIt(s.waiter) }},
	} {
		t.Run(ending.name, func(t *testing.T) {
			worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
				for _, early := range []bool{true, false} {
					ranks := path.New(t, 2)
					if ending.derived {
						ranks = duplicates(t, ranks)
					}
					ctx, cancel := context.WithCancel(worldtest.Context(t))
					s := scene{ranks[0], ranks[1], cancel}
					if early {
						ending.cause(s)
					}
					var waits sync.WaitGroup
					for name, wait := range waitsFor {
						waits.Go(func() {
							if err := wait(ctx, s.waiter, 1); !errors.Is(err, ending.class) {
								t.Errorf("%s, started after the cause %v: got %v, want %v", name, early, err, ending.class)
							}
						})
					}
					if !early {
						worldtest.Until(t, "all wait", func() bool { return len(s.waiter.Pending()) == len(waitsFor) })
						ending.cause(s)
					}
					waits.Wait()
					cancel()
				}
			})
		})
	}
}

// duplicates returns a Dup of each rank, which the test's cleanup closes.
func duplicates(t *testing.T, ranks []*comm.Comm) []*comm.Comm {
	dups := make([]*comm.Comm, len(ranks))
	worldtest.Together(t, ranks, func(ctx context.Context, c *comm.Comm) (err error) {
		dups[c.Rank()], err = c.Dup(ctx)
		return err
	})
	t.Cleanup(func() {
		worldtest.Together(t, dups, func(ctx context.Context, c *comm.Comm) error { return c.Close(ctx) })
	})
	return dups
}

func TestTheLastMessagesOfAnEndedRankArrive(t *testing.T) {
	const messages = 100
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		for _, class := range []error{faults.ErrClosed, faults.ErrProcFailed} {
			ctx, ranks := worldtest.Context(t), path.New(t, 2)
			for i := range messages {
				worldtest.Is(t, comm.Send(ctx, ranks[1], []int{i}, 0, 0), nil)
			}
			if errors.Is(class, faults.ErrProcFailed) {
				worldtest.Kill(ranks[1])
			}
			worldtest.Is(t, ranks[1].Close(ctx), nil)
			for i := range messages {
				got := []int{-1}
				if _, err := comm.Recv(ctx, ranks[0], got, []int{comm.AnySource, 1}[i%2], 0); err != nil || got[0] != i {
					t.Fatalf("message %d: got %d and %v", i, got[0], err)
				}
			}
			worldtest.Is(t, worldtest.Second(comm.Recv[int](ctx, ranks[0], nil, 1, 0)), class)
		}
	})
}

func TestTheLastRankLeftReceivesItsOwnMessageByWildcard(t *testing.T) {
	ctx, ranks := worldtest.Context(t), worldtest.Inproc.New(t, 2)
	worldtest.Is(t, ranks[1].Close(ctx), nil)
	for range 3 {
		worldtest.Is(t, comm.Send(ctx, ranks[0], []int{1}, 0, 0), nil)
		worldtest.Is(t, worldtest.Second(comm.Recv(ctx, ranks[0], make([]int, 1), comm.AnySource, 0)), nil)
	}
	worldtest.Is(t, worldtest.Second(comm.Recv(ctx, ranks[0], make([]int, 1), comm.AnySource, 0)), faults.ErrClosed)
}

func TestABodyFailsItsOwnRankAlone(t *testing.T) {
	for _, failure := range []struct {
		name, word string
		class      error
		fail       func() error
	}{
		{"error", io.EOF.Error(), io.EOF, func() error { return io.EOF }},
		{"panic", "end_test.go", faults.ErrProcFailed, func() error { panic("oh no") }},
		{"panic with an error", "panic", io.EOF, func() error { panic(io.EOF) }},
		{"Goexit", "Goexit", faults.ErrProcFailed, func() error { runtime.Goexit(); return nil }},
	} {
		t.Run(failure.name, func(t *testing.T) {
			worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
				err := path.Try(t, 3, func(ctx context.Context, c *comm.Comm) error {
					if c.Rank() == 1 {
						return failure.fail()
					}
					worldtest.Is(t, worldtest.Second(comm.Recv[int](ctx, c, nil, 1, 0)), faults.ErrProcFailed, "rank 1")
					worldtest.Equal(t, "failed ranks", c.Failed(), []int{1})
					worldtest.Is(t, worldtest.Second(comm.Sendrecv[int](ctx, c, nil, 2-c.Rank(), 0, nil, 2-c.Rank(), 0)), nil)
					return nil
				})
				worldtest.Is(t, err, failure.class, failure.word)
				if failed, ok := errors.AsType[*faults.Error](err); !ok || failed.Rank != 1 || err.Error() != failed.Error() {
					t.Errorf("want only rank 1's error, got %v", err)
				}
			})
		})
	}
}

func TestRunReturnsTheErrorsOfTheBodiesAsTheyAre(t *testing.T) {
	var own error
	err := worldtest.Inproc.Try(t, 2, func(ctx context.Context, c *comm.Comm) error {
		if c.Rank() == 0 {
			return io.EOF
		}
		own = comm.Send[int](ctx, c, nil, 7, 0)
		return own
	})
	first := &faults.Error{Op: "Run", Rank: 0, Peer: faults.None, Tag: faults.None, Err: io.EOF}
	worldtest.Equal(t, "the error", err, errors.Join(first, own))
}

func TestJoinAloneIsAWorldOfOne(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	c, err := comm.Join(ctx, core.NewOption[comm.Option](func(config *core.Config) { config.Environ = []string{} }))
	if cancel(); err != nil {
		t.Fatal(err)
	}
	worldtest.Equal(t, "rank and size", []int{c.Rank(), c.Size()}, []int{0, 1})
	worldtest.Is(t, coll.Barrier(t.Context(), c), nil)
	worldtest.Is(t, errors.Join(c.Close(t.Context()), c.Close(t.Context())), nil)
	worldtest.Is(t, coll.Barrier(t.Context(), c), faults.ErrClosed)
}

func TestAnUnsentMessageOfAFailedRankIsNotMistakenForARevocation(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		err := path.Try(t, 2, func(ctx context.Context, c *comm.Comm) error {
			if c.Rank() == 0 {
				comm.Isend(ctx, c, make([]int64, worldtest.Long), 1, 0)
				worldtest.Is(t, comm.Send(ctx, c, []int64{1}, 1, 0), nil)
				return faults.ErrRevoked // as from another communicator
			}
			worldtest.Is(t, worldtest.Second(comm.Recv[int](ctx, c, nil, 0, 1)), faults.ErrProcFailed)
			worldtest.Is(t, worldtest.Second(comm.Recv(ctx, c, make([]int64, worldtest.Long), 0, 0)), faults.ErrProcFailed)
			return nil
		})
		worldtest.Is(t, err, faults.ErrRevoked)
	})
}

func TestCloseReportsMessagesThatItGaveUpOn(t *testing.T) {
	cable, control := chaos.Wrap(tcp.New(), chaos.Options{})
	ranks := worldtest.Processes.New(t, 2, comm.WithLinkedNetmod(cable), comm.WithNetmod(cable.Name))
	control.Partition()
	defer control.Heal()
	worldtest.Is(t, comm.Send(t.Context(), ranks[0], []int{1}, 1, 0), nil)
	worldtest.Is(t, ranks[0].Close(worldtest.Cancelled()), context.Canceled, "last messages")
	worldtest.Is(t, ranks[0].Close(t.Context()), nil)
	worldtest.Is(t, worldtest.Second(comm.Recv(t.Context(), ranks[1], []int{0}, 0, 0)), faults.ErrProcFailed, "last messages")
}
