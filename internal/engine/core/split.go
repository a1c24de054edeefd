package core

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/collective"
	"github.com/troupe/troupe/internal/engine/p2p"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
)

// NoColor opts out of a Split.
const NoColor = -1

type splitChoice struct{ Color, Key int64 }

// splitTable has every member's choice in one Split. The ranks of a process share it: see [sched.AllgatherByProcess].
// A rank can succeed only while its leader is in the call too, so those that succeed have one table.
type splitTable struct {
	choices []splitChoice
	holders int                  // under World.mu
	writer  atomic.Pointer[Rank] // the leader
}

// holdSplitTable returns the table for c's next collective.
func (c *Comm) holdSplitTable() (table *splitTable, release func()) {
	w, f, sequence := c.self.world, c.family, c.collectives.Sequence()
	w.mu.Lock()
	defer w.mu.Unlock()
	if f.splits == nil {
		f.splits = map[int64]*splitTable{}
	}
	table = f.splits[sequence]
	if table == nil {
		table = &splitTable{choices: make([]splitChoice, len(c.members))}
		f.splits[sequence] = table
	}
	table.holders++
	if c.topology.ByProcess.RanksOn(c.topology.ByProcess.HostOf(c.context.Rank))[0] == c.context.Rank {
		table.writer.Store(c.self)
	}
	return table, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if table.holders--; table.holders == 0 {
			delete(f.splits, sequence)
		}
	}
}

// Split makes a communicator for each color, ordered by key and then by rank.
func (c *Comm) Split(ctx context.Context, color, key int) (*Comm, error) {
	var invalid error
	if color < NoColor {
		invalid = fmt.Errorf("%w: color %d is negative, and not NoColor", faults.ErrArgument, color)
	}
	return c.split(ctx, splitting(wire.ForSplit, invalid), color, key)
}

// splitting describes the collective of a split, but for its buffers.
func splitting(purpose wire.Purpose, invalid error) *collective.Spec {
	d := collective.Internal(sched.Allgather, purpose)
	d.Count, d.Invalid, d.ByProcess = 1, invalid, true
	return d
}

func (c *Comm) split(ctx context.Context, d *collective.Spec, color, key int) (*Comm, error) {
	calls.RequireContext(ctx)
	d.Src = p2p.Bytes([]splitChoice{{int64(color), int64(key)}})
	c.self.Enter()
	table, release := c.holdSplitTable()
	defer release()
	choices := table.choices
	d.Dst, d.Element.Size = p2p.Bytes(choices), len(d.Src)
	child := c.openChild(d, color)
	err := c.collectives.Run(ctx, d)
	c.self.Leave()
	if err == nil {
		// The leader's word may have come over a socket or a ring, which orders nothing in Go's memory model. Its mailbox does.
		table.writer.Load().Inspect(func() {})
	}
	choiceOf := func(member *membership.Member) splitChoice {
		return choices[c.topology.ByProcess.Position(c.rankOf[member])]
	}
	return child.complete(ctx, err, func() []*membership.Member {
		var members []*membership.Member
		for index, member := range c.members {
			if choices[c.topology.ByProcess.Position(index)].Color == int64(color) {
				members = append(members, member)
			}
		}
		slices.SortStableFunc(members, func(a, b *membership.Member) int { return cmp.Compare(choiceOf(a).Key, choiceOf(b).Key) })
		return members
	})
}

// SplitByProcess makes a communicator for each process.
func (c *Comm) SplitByProcess(ctx context.Context) (*Comm, error) {
	return c.Split(ctx, slices.Index(c.processes, c.self.member.Process), 0)
}

// Create makes a communicator of a group of c's members, for those that are in it.
func (c *Comm) Create(ctx context.Context, group []membership.MemberID) (*Comm, error) {
	members := make([]*membership.Member, len(group))
	for i, id := range group {
		members[i] = c.self.world.node.Monitor.Member(id)
		if _, among := c.rankOf[members[i]]; !among {
			invalid := fmt.Errorf("%w: member %v is not in the communicator", faults.ErrArgument, id)
			return c.split(ctx, splitting(wire.ForCreate, invalid), NoColor, 0)
		}
	}
	color, key := NoColor, slices.Index(members, c.self.member)
	if key >= 0 {
		color = c.rankOf[members[0]]
	}
	child, err := c.split(ctx, splitting(wire.ForCreate, nil), color, key)
	if child == nil || slices.Equal(child.members, members) {
		return child, err
	}
	child.Close(ctx)
	return nil, fmt.Errorf("%w: the members of this rank's group of %d didn't all pass that group", faults.ErrMismatch, len(group))
}
