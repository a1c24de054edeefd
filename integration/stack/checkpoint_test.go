package stack

import (
	"context"
	"errors"
	"slices"

	"github.com/troupe/troupe/coll/checkpoint"
	"github.com/troupe/troupe/comm"
)

const shards = 7

// The rows of the table for checkpoints.
const (
	killsInSave     = "kill in a Save"
	killsInLoad     = "kill in a Load"
	lostCheckpoints = "ErrLost"
)

// storeCall is a Save or a Load, as some member has made it.
type storeCall struct {
	epoch     int
	members   []int
	succeeded bool
	step      int // that it saved or loaded
}

// epoch grows from each attempt to the next, since one that is repeated has fewer members. It is the step that the attempt saves.
func epoch(r *round, c *comm.Comm) int { return (r.number+2)*100 - c.Size() }

// shardAt is in one case longer than the smaller of the network's buffers, so that faults cut it.
func shardAt(step, number int) []int {
	length := 1 + number
	if number == 1 {
		length = 600
	}
	return slices.Repeat([]int{step<<8 | number}, length)
}

// checkpointStep loads what an earlier round or attempt has saved, and saves anew.
func checkpointStep(ctx context.Context, m *member, r *round, c *comm.Comm) error {
	h := m.process.trial.history
	if m.store == nil {
		m.store = checkpoint.NewStore[[]int](m.process.trial.plan.copies)
	}
	load := &storeCall{epoch: epoch(r, c), members: m.numbers(c)}
	known := h.lastStoreCall(load.members)
	var state checkpoint.State[[]int]
	err := m.record(load, killsInLoad, func() (step int, err error) {
		state, err = m.store.Load(ctx, c)
		return state.Step, err
	})
	own := map[int][]int{}
	switch {
	case errors.Is(err, checkpoint.ErrLost):
		m.checkLoss(known, load, err)
	case err != nil:
		return err
	default:
		m.checkState(c, state, known, load)
	}
	for number := range shards {
		if owner, dealt := state.Owners[number]; owner == c.Rank() && dealt || !dealt && number%c.Size() == c.Rank() {
			own[number] = shardAt(load.epoch, number)
		}
	}
	save := &storeCall{epoch: load.epoch, members: load.members}
	return m.record(save, killsInSave, func() (int, error) { return save.epoch, m.store.Save(ctx, c, save.epoch, own) })
}

func (m *member) record(call *storeCall, row string, run func() (step int, err error)) error {
	h := m.process.trial.history
	h.update(func() { h.storeCalls = append(h.storeCalls, call) })
	wasDead := m.dead()
	step, err := run()
	if m.dead() && !wasDead {
		h.count(row)
	}
	h.update(func() { call.step, call.succeeded = step, err == nil })
	return err
}

// lastStoreCall returns the latest that has succeeded anywhere, of those that any of the members took part in.
func (h *history) lastStoreCall(members []int) (last storeCall) {
	h.update(func() {
		for _, call := range h.storeCalls {
			shared := slices.ContainsFunc(call.members, func(number int) bool { return slices.Contains(members, number) })
			if call.succeeded && shared && call.epoch >= last.epoch && call.step >= last.step {
				last = *call
			}
		}
	})
	return last
}

func (m *member) checkState(c *comm.Comm, state checkpoint.State[[]int], known storeCall, load *storeCall) {
	if state.Step < known.step {
		m.violate("loaded step %d, although %v had step %d", state.Step, known.members, known.step)
	}
	if state.Step == 0 {
		return
	}
	if own := len(state.Shards); len(state.Owners) != shards || own < shards/c.Size() || own > (shards-1)/c.Size()+1 {
		m.violate("loaded %d shards, with the owners %v", own, state.Owners)
	}
	for number, owner := range state.Owners {
		if data, has := state.Shards[number]; has != (owner == c.Rank()) || has && !slices.Equal(data, shardAt(state.Step, number)) {
			m.violate("loaded shard %d of step %d wrong", number, state.Step)
		}
	}
	h, same := m.process.trial.history, true
	h.update(func() {
		if first, seen := h.loaded[load.epoch]; seen && slices.Equal(first.members, load.members) {
			same = first.step == state.Step
		}
		h.loaded[load.epoch] = load
	})
	if !same {
		m.violate("loaded step %d, and another member a different one", state.Step)
	}
}

// checkLoss allows ErrLost only if enough processes have lost members since the copies
// were last known to be complete, or since a later call that may have replaced them.
func (m *member) checkLoss(known storeCall, load *storeCall, err error) {
	t, excused := m.process.trial, false
	processes := func(members []int) int {
		distinct := map[*process]bool{}
		for _, number := range members {
			distinct[t.members[number].process] = true
		}
		return len(distinct)
	}
	t.history.update(func() {
		excused = slices.ContainsFunc(t.history.storeCalls, func(call *storeCall) bool {
			missing := slices.DeleteFunc(slices.Clone(call.members), func(number int) bool { return slices.Contains(load.members, number) })
			return call.epoch >= known.epoch && len(missing) >= min(t.plan.copies, len(call.members)) &&
				processes(missing) >= min(t.plan.copies, processes(call.members))
		})
	})
	if !excused {
		m.violate("got %v on %v, although %v had %d copies", err, load.members, known.members, t.plan.copies)
	}
	if load.members[0] == m.number {
		t.history.count(lostCheckpoints)
	}
}

// aimAtCheckpoints makes every round but the last save and load, and kills processes at any moment of that.
func (p *plan) aimAtCheckpoints(d dice) {
	rounds := p.rounds[:len(p.rounds)-1]
	for i := range rounds {
		if rounds[i].workload != grow {
			rounds[i].workload = checkpoints
		}
	}
	kind := faultKinds[slices.IndexFunc(faultKinds, func(kind *faultKind) bool { return kind.name == kill })]
	order, at := d.Perm(len(p.ranks)), rounds[1].at
	for i := range min(len(order)-1, 1+d.IntN(3)) {
		if d.oneIn(3) { // otherwise it strikes the recovery from the one before
			at = pick(d, rounds...).at
		}
		at += d.between(0, 30*p.network.Latency)
		p.faults = append(p.faults, fault{kind: kind, at: at, these: order[i : i+1], those: slices.Concat(order[:i], order[i+1:])})
	}
}
