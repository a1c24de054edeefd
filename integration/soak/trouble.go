package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/coll/checkpoint"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/integration/internal/drill"
	"github.com/troupe/troupe/plugins/netmod"
	"github.com/troupe/troupe/plugins/netmod/chaos"
	"github.com/troupe/troupe/plugins/netmod/tcp"
)

// unreliableName is the netmod whose links are reset and stalled.
const unreliableName = "unreliable"

func newUnreliable(seed uint64) (netmod.Netmod, *chaos.Control) {
	inner := tcp.New()
	inner.Name = unreliableName
	return chaos.Wrap(inner, chaos.Options{Seed: seed, ResetAfter: 4 << 20})
}

// overBadNetwork works while one process's links are reset or cut off, too briefly for a verdict.
// The job then stays on that netmod until the next swap.
func (w *worker) overBadNetwork(ctx context.Context, d drill.Drill) error {
	if err := d.Comm.SwapNetmod(ctx, unreliableName); err != nil {
		return err
	}
	victim, outage := d.Plan.IntN(d.Comm.Size()), drill.Pick(d, 0, time.Millisecond, 50*time.Millisecond)
	return d.ExchangeAround(ctx, func() error {
		if d.Comm.Rank() == victim {
			w.network.Partition()
			w.network.Reset()
			time.AfterFunc(outage, w.network.Heal)
			report{NetworkFault: true}.send()
		}
		return nil
	})
}

// underDeadlines has the ranks agree, some of them late and some out of time. All must get one decision.
func underDeadlines(ctx context.Context, d drill.Drill) error {
	c, err := d.Comm.Dup(ctx) // a step can't agree on its own communicator
	if err != nil {
		return err
	}
	defer c.Close(ctx)
	dissenter, late := d.Plan.IntN(2*c.Size()), d.Plan.IntN(c.Size())
	limited, cancel := context.WithTimeout(ctx, rand.N(4*time.Millisecond))
	defer cancel()
	if c.Rank() == late {
		time.Sleep(rand.N(time.Millisecond))
	}
	agreed, err := c.Agree(limited, c.Rank() != dissenter)
	gaveUp := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, faults.ErrAborted)
	if err != nil && !gaveUp {
		return err
	}
	all, err := coll.AllgatherValue(ctx, d.Comm, [2]bool{gaveUp, agreed})
	if err != nil {
		return err
	}
	if len(slices.Compact(slices.Clone(all))) > 1 || agreed && dissenter < c.Size() {
		return fmt.Errorf("%w: with rank %d against, the ranks gave up and agreed as %v", drill.ErrWrong, dissenter, all)
	}
	if gaveUp && c.Rank() == 0 {
		report{GaveUp: true}.send()
	}
	return nil
}

const shards = 16

// saver is one rank's part in the job's checkpoints.
type saver struct {
	store *checkpoint.Store[[]int]
	saved int // the latest step that this rank knows to be safe
}

// newSaver keeps more copies than there are newcomers, so that no kills can lose a shard.
func newSaver() *saver { return &saver{store: checkpoint.NewStore[[]int](newcomers + 1)} }

func shardAt(step, number int) []int {
	return slices.Repeat([]int{step, number}, 1+(step+number)%7*500)
}

// advance loads the checkpoint, checks it, and saves the next.
func (s *saver) advance(ctx context.Context, d drill.Drill) error {
	c := d.Comm
	state, err := s.store.Load(ctx, c)
	if err != nil {
		return err
	}
	if state.Step < s.saved || state.Step > 0 && len(state.Owners) != shards {
		return fmt.Errorf("%w: after step %d was saved, step %d is loaded, with %d shards", drill.ErrWrong, s.saved, state.Step, len(state.Owners))
	}
	next := map[int][]int{}
	for number := range shards {
		if state.Step > 0 && state.Owners[number] == c.Rank() && !slices.Equal(state.Shards[number], shardAt(state.Step, number)) {
			return fmt.Errorf("%w: shard %d of step %d has changed", drill.ErrWrong, number, state.Step)
		}
		if number%c.Size() == c.Rank() {
			next[number] = shardAt(state.Step+1, number)
		}
	}
	if err := s.store.Save(ctx, c, state.Step+1, next); err != nil {
		return err
	}
	s.saved = state.Step + 1
	if c.Rank() == 0 {
		report{Saved: true}.send()
	}
	return nil
}
