package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/coll/checkpoint"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

const shards = 12

// content is long for some shards, so that they wait for their receivers.
func content(step, number int) []int64 {
	return worldtest.Filled(1+number%2*worldtest.Long, 100*step+number)
}

func share(c *comm.Comm, step int) map[int][]int64 {
	own := map[int][]int64{}
	for number := c.Rank(); number < shards; number += c.Size() {
		own[number] = content(step, number)
	}
	return own
}

// load checks that a Load gives a whole checkpoint of one of the steps, dealt out evenly.
func load(ctx context.Context, t *testing.T, c *comm.Comm, store *checkpoint.Store[[]int64], steps ...int) (checkpoint.State[[]int64], error) {
	state, err := store.Load(ctx, c)
	if err != nil {
		return state, err
	}
	if own := len(state.Shards); !slices.Contains(steps, state.Step) || len(state.Owners) != shards || own < shards/c.Size() || own > (shards-1)/c.Size()+1 {
		t.Errorf("rank %d of %d has %d of %d shards of step %d, want one of %v", c.Rank(), c.Size(), own, len(state.Owners), state.Step, steps)
	}
	for number, owner := range state.Owners {
		if data, has := state.Shards[number]; has != (owner == c.Rank()) || has && !slices.Equal(data, content(state.Step, number)) {
			t.Errorf("rank %d has shard %d wrong, whose owner is %d", c.Rank(), number, owner)
		}
		clear(state.Shards[number]) // it is a copy
	}
	views, err := coll.AllgatherValue(ctx, c, fmt.Sprint(state.Step, state.Owners))
	if len(slices.Compact(views)) > 1 {
		t.Errorf("the members differ: %v", views)
	}
	return state, err
}

// without returns a communicator that lacks some ranks, or nil on those.
func without(ctx context.Context, t *testing.T, c *comm.Comm, ranks ...int) *comm.Comm {
	color := 0
	if slices.Contains(ranks, c.Rank()) {
		color = comm.NoColor
	}
	rest, err := c.Split(ctx, color, 0)
	worldtest.Is(t, err, nil)
	return rest
}

func TestEachLoadRestoresTheCopiesAndLeavesSurvivorsTheirShards(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		path.Run(t, 4, func(ctx context.Context, c *comm.Comm) error {
			store := checkpoint.NewStore[[]int64](2)
			state, err := store.Load(ctx, c)
			if err != nil || !reflect.ValueOf(state).IsZero() {
				t.Errorf("before any Save, Load gives %v and %v", state, err)
			}
			for step := 1; step <= 3; step++ {
				own := share(c, step)
				worldtest.Is(t, store.Save(ctx, c, step, own), nil)
				for _, data := range own {
					clear(data)
				}
			}
			for owned := share(c, 3); c != nil; c = without(ctx, t, c, c.Size()/2) {
				if state, err = load(ctx, t, c, store, 3); err != nil {
					return err
				}
				for number := range owned {
					worldtest.Equal(t, "owner", state.Owners[number], c.Rank())
				}
				owned = state.Shards
			}
			return nil
		})
	})
}

func TestNewcomersTakeTheStateOver(t *testing.T) {
	worldtest.Inproc.Run(t, 5, func(ctx context.Context, c *comm.Comm) error {
		store := checkpoint.NewStore[[]int64](2)
		if founders := without(ctx, t, c, 2, 3, 4); founders != nil {
			worldtest.Is(t, store.Save(ctx, founders, 7, share(founders, 7)), nil)
		}
		for _, missing := range [][]int{{0, 4}, {0, 1}, {0, 1, 2}, {}} {
			if present := without(ctx, t, c, missing...); present != nil {
				worldtest.Is(t, worldtest.Second(load(ctx, t, present, store, 7)), nil)
			}
		}
		return nil
	})
}

func TestErrLostNamesTheShardsOnEveryMember(t *testing.T) {
	worldtest.Inproc.Run(t, 5, func(ctx context.Context, c *comm.Comm) error {
		store := checkpoint.NewStore[[]int64](2)
		if founders := without(ctx, t, c, 4); founders != nil {
			worldtest.Is(t, store.Save(ctx, founders, 7, share(founders, 7)), nil)
		}
		rest := without(ctx, t, c, 0, 2)
		if rest == nil {
			return nil
		}
		worldtest.Is(t, worldtest.Second(store.Load(ctx, rest)), checkpoint.ErrLost, "shards 0, 2, 4, 6, 8, 10 of step 7")
		// The program can start again.
		worldtest.Is(t, store.Save(ctx, rest, 0, share(rest, 0)), nil)
		return worldtest.Second(load(ctx, t, rest, store, 0))
	})
}

func TestCopiesGoToAnotherProcess(t *testing.T) {
	// Ranks 0 and 1 are one world, and 2 to 5 another that has joined it.
	first, second := worldtest.Inproc.New(t, 2), worldtest.Inproc.New(t, 4)
	port, err := first[0].OpenPort(t.Context(), "")
	worldtest.Is(t, err, nil)
	worldtest.Together(t, slices.Concat(first, second), func(ctx context.Context, world *comm.Comm) error {
		join := world.GrowInto
		if world.Size() == 2 {
			join = world.Grow
		}
		c, err := join(ctx, port, 0)
		if err != nil {
			return err
		}
		store := checkpoint.NewStore[[]int64](2)
		err = errors.Join(store.Save(ctx, c, 1, share(c, 1)), c.Close(ctx))
		return errors.Join(err, worldtest.Second(load(ctx, t, world, store, 1)))
	})
}

// An observer fails one rank after each of its inner calls in turn, through a Save and the Load after it.
func TestARankMayFailAfterAnyPartOfACall(t *testing.T) {
	for last, reached := int64(1), true; reached; last++ {
		var calls, saved atomic.Int64
		var armed atomic.Bool
		failing := comm.WithObserver(func(call comm.Call) {
			if call.WorldRank == 1 && armed.Load() && call.Op != "Retry" && calls.Add(1) == last {
				panic("planned")
			}
		})
		errs := worldtest.Errors(worldtest.Context(t), newRanks(t, 4, failing), func(ctx context.Context, c *comm.Comm) error {
			store := checkpoint.NewStore[[]int64](2)
			worldtest.Is(t, store.Save(ctx, c, 1, share(c, 1)), nil)
			worldtest.Is(t, worldtest.Second(c.Agree(ctx, true)), nil)
			if c.Rank() == 1 {
				armed.Store(true)
			}
			_, err := comm.Retry(ctx, c, func(ctx context.Context, c *comm.Comm) error {
				if c.Size() == 4 {
					if err := store.Save(ctx, c, 2, share(c, 2)); err != nil {
						return err
					}
					saved.Store(1)
				}
				return worldtest.Second(load(ctx, t, c, store, []int{1, 2}[saved.Load():]...))
			})
			return err
		})
		worldtest.Is(t, errors.Join(slices.Delete(errs, 1, 2)...), nil)
		reached = calls.Load() >= last
		if !reached && last < 10 {
			t.Errorf("the rank made only %d calls", last-1)
		}
	}
}

// newRanks is for ranks that may fail, or leave communicators open.
func newRanks(t *testing.T, n int, opts ...comm.Option) []*comm.Comm {
	ranks, err := comm.New(t.Context(), n, opts...)
	worldtest.Is(t, err, nil)
	t.Cleanup(func() {
		for _, c := range ranks {
			worldtest.Kill(c)
		}
	})
	return ranks
}

func TestOutsideRetryAMemberThatGivesUpEndsTheCallAndSparesTheCommunicator(t *testing.T) {
	impatient, cancel := context.WithCancel(t.Context())
	defer cancel()
	beforeTransfers := comm.WithObserver(func(call comm.Call) {
		if call.WorldRank == 3 && call.Op == "AllgatherValue" {
			cancel()
		}
	})
	worldtest.Inproc.Run(t, 4, func(ctx context.Context, c *comm.Comm) error {
		store, own, want := checkpoint.NewStore[[]int64](2), ctx, faults.ErrAborted
		if c.Rank() == 3 {
			own, want = impatient, context.Canceled
		}
		worldtest.Is(t, store.Save(own, c, 1, share(c, 1)), want)
		worldtest.Is(t, store.Save(ctx, c, 2, share(c, 2)), nil)
		return worldtest.Second(load(ctx, t, c, store, 2))
	}, beforeTransfers)
}

func roundTrip[T any](t *testing.T, values ...T) {
	worldtest.Inproc.Run(t, 2, func(ctx context.Context, c *comm.Comm) error {
		store, all := checkpoint.NewStore[T](5), maps.Collect(slices.All(values))
		wildcard := comm.Irecv(ctx, c, []byte{}, comm.AnySource, comm.AnyTag) // the Store's messages are not for it
		for range 3 {
			worldtest.Is(t, store.Save(ctx, c, 1, []map[int]T{all, nil}[c.Rank()]), nil)
		}
		worldtest.Is(t, comm.Send(ctx, c, []byte{}, 1-c.Rank(), 9), nil)
		status, err := wildcard.Wait()
		worldtest.Equal(t, "tag", status.Tag, 9)
		if alone := without(ctx, t, c, 0); alone != nil {
			state, err := store.Load(ctx, alone)
			if err != nil || !reflect.DeepEqual(state.Shards, all) {
				t.Errorf("got %#v and %v, want %#v", state.Shards, err, all)
			}
		}
		return err
	}, comm.WithVar("max_value", "1KiB"))
}

func TestShardsComeBackEqual(t *testing.T) {
	type weights []float32
	type index struct {
		Postings map[string][]int
		Next     *index
	}
	roundTrip(t, nil, weights{}, weights{1.5}, make(weights, 1000))
	roundTrip(t, []byte("a"), nil)
	roundTrip(t, index{}, index{map[string][]int{"rose": {1, 2}}, &index{}})
	roundTrip(t, "", "thorn")
	roundTrip[any](t, nil, "rose")
	roundTrip[int](t)
}

func TestAMistakeFailsEveryMemberAndCostsNoCheckpoint(t *testing.T) {
	shared := checkpoint.NewStore[any](2)
	worldtest.Inproc.Run(t, 2, func(ctx context.Context, c *comm.Comm) error {
		rank, store := c.Rank(), checkpoint.NewStore[any](2)
		worldtest.Is(t, store.Save(ctx, c, 1, map[int]any{rank: "good"}), nil)
		worldtest.Is(t, store.Save(ctx, c, 2, map[int]any{5: nil}), faults.ErrArgument, "shard 5", "rank 0 and rank 1")
		worldtest.Is(t, store.Save(ctx, c, 2+rank, nil), faults.ErrMismatch, "step 2", "step 3")
		unfit := []map[int]any{{7: func() {}}, nil}[rank]
		worldtest.Is(t, store.Save(ctx, c, 2, unfit), []error{faults.ErrArgument, faults.ErrAborted}[rank], "shard 7")
		worldtest.Is(t, checkpoint.NewStore[any](0).Save(ctx, c, 2, nil), faults.ErrArgument, "copies")
		worldtest.Is(t, (*checkpoint.Store[any])(nil).Save(ctx, c, 2, nil), faults.ErrArgument, "NewStore")
		worldtest.Is(t, checkpoint.NewStore[any](1+rank).Save(ctx, c, 2, nil), faults.ErrMismatch, "copies")
		worldtest.Is(t, worldtest.Second(checkpoint.NewStore[chan int](1).Load(ctx, c)), faults.ErrArgument, "chan")
		worldtest.Is(t, store.Save(ctx, nil, 2, nil), faults.ErrArgument, "nil")
		if rank == 0 {
			worldtest.Is(t, store.Save(ctx, c, 0, nil), faults.ErrMismatch, "Save", "Load")
			worldtest.Is(t, store.Save(ctx, c, 2, nil), faults.ErrMismatch, "types")
		} else {
			worldtest.Is(t, worldtest.Second(store.Load(ctx, c)), faults.ErrMismatch, "Save", "Load")
			worldtest.Is(t, checkpoint.NewStore[int](2).Save(ctx, c, 2, nil), faults.ErrMismatch, "types")
		}
		if err := shared.Save(ctx, c, 1, nil); err == nil {
			t.Error("two ranks could share a Store")
		}
		state, err := store.Load(ctx, c)
		worldtest.Equal(t, "state", state, checkpoint.State[any]{Step: 1, Shards: map[int]any{rank: "good"}, Owners: map[int]int{0: 0, 1: 1}})
		return err
	})
}

func TestAStoreHoldsAtMostTwoCheckpoints(t *testing.T) {
	const ranks, copies, bytes = 3, 2, 1 << 20
	comms, data := worldtest.Inproc.New(t, ranks), make([]byte, bytes)
	var stores [ranks]*checkpoint.Store[[]byte]
	for rank := range stores {
		stores[rank] = checkpoint.NewStore[[]byte](copies)
	}
	before := worldtest.Heap()
	for step := range 6 {
		worldtest.Together(t, comms, func(ctx context.Context, c *comm.Comm) error {
			err := stores[c.Rank()].Save(ctx, c, step, map[int][]byte{c.Rank() + step/3*ranks: data})
			return errors.Join(err, worldtest.Second(stores[c.Rank()].Load(ctx, c)))
		})
		if held := worldtest.Heap() - before; held > 2*ranks*copies*bytes+bytes/2 {
			t.Errorf("after step %d, %d bytes are held", step, held)
		}
	}
	runtime.KeepAlive(&stores)
}

// BenchmarkSave gives the time of a Save of 64 MiB a rank with two copies, over that of a Sendrecv of as much.
// The first two make the Store's memory, and are given apart.
func BenchmarkSave(b *testing.B) {
	for _, path := range []worldtest.Path{worldtest.Inproc, worldtest.Processes, worldtest.TCP} {
		b.Run(string(path), func(b *testing.B) {
			path.Run(b, 2, func(ctx context.Context, c *comm.Comm) error {
				store, other := checkpoint.NewStore[[]int64](2), 1-c.Rank()
				out, in := worldtest.Filled(8<<20, 1), worldtest.Filled(8<<20, 2)
				var saves, exchanges []time.Duration
				for step := range 2 + b.N {
					err := coll.Barrier(ctx, c)
					began := time.Now()
					err = errors.Join(err, store.Save(ctx, c, step, map[int][]int64{c.Rank(): out}))
					saved := time.Now()
					err = errors.Join(err, worldtest.Second(comm.Sendrecv(ctx, c, in, other, 0, out, other, 0)))
					if err != nil {
						return err
					}
					saves, exchanges = append(saves, saved.Sub(began)), append(exchanges, time.Since(saved))
				}
				if c.Rank() == 0 {
					b.ReportMetric(median(saves[2:]), "ns/op")
					b.ReportMetric(median(saves[2:])/median(exchanges), "x-Sendrecv")
					b.ReportMetric(float64(saves[0])/median(exchanges), "first-x-Sendrecv")
				}
				return nil
			})
		})
	}
}

func median(times []time.Duration) float64 {
	return float64(slices.Sorted(slices.Values(times))[len(times)/2])
}
