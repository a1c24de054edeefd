package comm

import (
	"context"

	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/network/membership"
)

// NoColor is the color of a rank that opts out of a [Comm.Split].
const NoColor = -1

func (c *Comm) derive(ctx context.Context, op string, work func(*core.Comm) (*core.Comm, error)) (*Comm, error) {
	child, err := core.Do(ctx, c.core(), op, func() (*core.Comm, error) { return work(c.core()) })
	return (*Comm)(child), err
}

// Dup makes a communicator with the same ranks and messages of its own. It is collective.
func (c *Comm) Dup(ctx context.Context) (*Comm, error) {
	return c.derive(ctx, "Dup", func(c *core.Comm) (*core.Comm, error) { return c.Dup(ctx) })
}

// Split makes a communicator for each color, with its ranks in the order of
// their keys and then of their ranks in c. It is collective. A color is any
// int from 0 up; a rank that passes [NoColor] gets nil.
func (c *Comm) Split(ctx context.Context, color, key int) (*Comm, error) {
	return c.derive(ctx, "Split", func(c *core.Comm) (*core.Comm, error) { return c.Split(ctx, color, key) })
}

// SplitByHost makes a communicator of the ranks on each host. It is collective.
func (c *Comm) SplitByHost(ctx context.Context) (*Comm, error) {
	return c.derive(ctx, "SplitByHost", func(c *core.Comm) (*core.Comm, error) {
		return c.Split(ctx, c.Placement().HostOf(c.Rank()), 0)
	})
}

// SplitByProcess makes a communicator of the ranks in each process. It is collective.
func (c *Comm) SplitByProcess(ctx context.Context) (*Comm, error) {
	return c.derive(ctx, "SplitByProcess", func(c *core.Comm) (*core.Comm, error) { return c.SplitByProcess(ctx) })
}

// Leaders makes a communicator of the lowest rank on each host. It is collective, and the other ranks get nil.
func (c *Comm) Leaders(ctx context.Context) (*Comm, error) {
	return c.derive(ctx, "Leaders", func(c *core.Comm) (*core.Comm, error) {
		color, placement := NoColor, c.Placement()
		if placement.RanksOn(placement.HostOf(c.Rank()))[0] == c.Rank() {
			color = 0
		}
		return c.Split(ctx, color, 0)
	})
}

// Create makes a communicator of a group of c's members, in the group's order.
// It is collective over c. The members of a group must all pass that group,
// and a rank that is not in the one it passes gets nil.
func (c *Comm) Create(ctx context.Context, group Group) (*Comm, error) {
	members := make([]membership.MemberID, len(group.members))
	for i, id := range group.members {
		members[i] = membership.MemberID(id)
	}
	return c.derive(ctx, "Create", func(c *core.Comm) (*core.Comm, error) { return c.Create(ctx, members) })
}

// Placement says where a communicator's ranks run.
type Placement struct {
	Hosts   int
	HostOf  []int // by rank; hosts are numbered in the order of their lowest ranks
	Uniform bool  // all hosts hold the same number of ranks
	Blocked bool  // each host's ranks are consecutive
}

// Placement returns where c's ranks run.
func (c *Comm) Placement() Placement {
	known := c.core().Placement()
	p := Placement{Hosts: known.Hosts(), HostOf: make([]int, c.Size()), Uniform: known.Uniform(), Blocked: known.Blocked()}
	for rank := range p.HostOf {
		p.HostOf[rank] = known.HostOf(rank)
	}
	return p
}
