package core

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
)

// NoColor opts out of a Split.
const NoColor = -1

// internal describes a collective that Troupe runs for a purpose of its own.
func internal(kind sched.Kind, purpose wire.Purpose) *Collective {
	return &Collective{Note: calls.Note{Op: purpose.String(), Peer: faults.None, Tag: faults.None}, Kind: kind, purpose: purpose}
}

// allgather describes an allgather of blocks of any length, for Troupe's own use.
func (c *Comm) allgather(own []byte, purpose wire.Purpose) *Collective {
	d := internal(sched.Allgather, purpose)
	d.Element, d.Blocks = kernel.Element{Size: 1}, &Blocks{Src: [][]byte{own}, Dst: make([][]byte, len(c.members))}
	return d
}

// derive makes a communicator of those that give one color, which may be NoColor. Without a list, it shares c's roster.
// Each member opens the new context before the collective, so it is open
// everywhere by the time that any member can send in it.
func (c *Comm) derive(ctx context.Context, d *Collective, color int, list func() []*membership.Member) (*Comm, error) {
	requireContext(ctx)
	r := c.self
	if c.isInter() {
		d.Invalid = errInter
	}
	r.Enter()
	var child *Comm
	if color != NoColor && !c.closed {
		id := familyID{mix(c.context.ID, uint64(c.sequence+1)), mix(c.family.id.group, uint64(color))}
		child = r.newComm(id, c)
		child.apart = c.apart
		if list == nil {
			child.family.forming.Do(func() { child.family.shared = c.roster })
		}
		child.scope.Name = fmt.Sprintf("%s/%s", c.scope.Name, d.Op)
	}
	err := c.run(ctx, d)
	r.Leave()
	return child.complete(ctx, err, list)
}

// complete forms a new communicator, which may be nil, or discards it after an error. It takes the mailbox.
func (c *Comm) complete(ctx context.Context, err error, list func() []*membership.Member) (*Comm, error) {
	if c == nil {
		return nil, err
	}
	r := c.self
	r.Enter()
	if err = cmp.Or(err, r.ending); err != nil {
		c.discard()
		last := len(r.comms) == 0 && !r.driven // its parent was closed meanwhile
		if r.Leave(); last {
			r.end(ctx, nil)
		}
		return nil, err
	}
	c.form(list)
	r.Leave()
	return c, nil
}

// Dup makes a communicator with the same members.
func (c *Comm) Dup(ctx context.Context) (*Comm, error) {
	return c.derive(ctx, internal(sched.Barrier, wire.ForDup), 0, nil)
}

type splitChoice struct{ Color, Key int64 }

// Split makes a communicator for each color, ordered by key and then by rank.
func (c *Comm) Split(ctx context.Context, color, key int) (*Comm, error) {
	var invalid error
	if color < NoColor {
		invalid = fmt.Errorf("%w: color %d is negative, and not NoColor", faults.ErrArgument, color)
	}
	return c.split(ctx, wire.ForSplit, color, key, invalid)
}

func (c *Comm) split(ctx context.Context, purpose wire.Purpose, color, key int, invalid error) (*Comm, error) {
	choices := make([]splitChoice, len(c.members))
	d := internal(sched.Allgather, purpose)
	d.Count, d.Src, d.Dst, d.Invalid = 1, Bytes([]splitChoice{{int64(color), int64(key)}}), Bytes(choices), invalid
	d.Element.Size = len(d.Src)
	return c.derive(ctx, d, color, func() []*membership.Member {
		var members []*membership.Member
		for index, chosen := range choices {
			if chosen.Color == int64(color) {
				members = append(members, c.members[index])
			}
		}
		slices.SortStableFunc(members, func(a, b *membership.Member) int {
			return cmp.Compare(choices[c.rankOf[a]].Key, choices[c.rankOf[b]].Key)
		})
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
			return c.split(ctx, wire.ForCreate, NoColor, 0, fmt.Errorf("%w: member %v is not in the communicator", faults.ErrArgument, id))
		}
	}
	color, key := NoColor, slices.Index(members, c.self.member)
	if key >= 0 {
		color = c.rankOf[members[0]]
	}
	child, err := c.split(ctx, wire.ForCreate, color, key, nil)
	if child == nil || slices.Equal(child.members, members) {
		return child, err
	}
	child.Close(ctx)
	return nil, fmt.Errorf("%w: the members of this rank's group of %d didn't all pass that group", faults.ErrMismatch, len(group))
}
