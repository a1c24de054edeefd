package core

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/collective"
	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/engine/p2p"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
)

// RemoteSize returns the size of the other group, or 0 if there is none.
func (c *Comm) RemoteSize() int {
	if !c.isInter() {
		return 0
	}
	return c.remote.count
}

// merger is what each member says in a Merge.
type merger struct {
	generation uint64 // of its process's memberships
	high       bool
}

// Merge makes one communicator of both groups. The one that says high comes last.
func (c *Comm) Merge(ctx context.Context, high bool) (*Comm, error) {
	r := c.self
	if !c.isInter() {
		return nil, fmt.Errorf("%w: only an intercommunicator can be merged", faults.ErrArgument)
	}
	all := make([]merger, len(c.members))
	d := collective.Internal(sched.Allgather, wire.ForMerge)
	d.Count, d.Src, d.Dst = 1, p2p.Bytes([]merger{{r.world.node.Monitor.Generation(), high}}), p2p.Bytes(all)
	d.Element.Size = len(d.Src)
	r.Enter()
	var child *Comm
	if !c.scope.Closed {
		child = r.newComm(familyID{wire.Mix(c.context.ID, uint64(c.collectives.Sequence()+1)), c.family.id.group}, c)
		child.scope.Name = c.scope.Name + "/Merge"
	}
	err := c.collectives.Run(ctx, d)
	r.Leave()
	highs, generation := make([]bool, len(all)), uint64(0)
	for i, member := range all {
		highs[i], generation = member.high, max(generation, member.generation)
	}
	second := max(c.local.first, c.remote.first)
	if err == nil && (slices.Contains(highs[:second], !highs[0]) || slices.Contains(highs[second:], !highs[second])) {
		err = fmt.Errorf("%w: in one group, some ranks passed high as true and some as false", faults.ErrMismatch)
	}
	merged, err := child.complete(ctx, err, func() []*membership.Member {
		if highs[0] && !highs[second] {
			return slices.Concat(c.members[second:], c.members[:second])
		}
		return c.members
	})
	// Groups of one job have their membership already.
	if err == nil && slices.ContainsFunc(c.processes, func(p *membership.Process) bool { return p.Job != r.member.ID.Job }) {
		r.world.node.Monitor.Unite(membership.GroupID{Generation: generation + 1, Context: merged.context.ID}, merged.processes)
	}
	return merged, err
}

// Disconnect closes c once every member's calls on it have ended, or at the first error.
func (c *Comm) Disconnect(ctx context.Context) error {
	r := c.self
	d := collective.Internal(sched.Barrier, wire.ForPort)
	d.Op = "Disconnect"
	r.Enter()
	var never mailbox.Signal
	d.Invalid = r.Await(ctx, &never, mailbox.When(func() bool { return c.scope.Pending() == 0 }))
	err := c.collectives.Run(ctx, d)
	r.Leave()
	return cmp.Or(err, c.Close(ctx))
}
