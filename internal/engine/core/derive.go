package core

import (
	"cmp"
	"context"
	"fmt"

	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/collective"
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
)

// allgather describes an allgather of blocks of any length, for Troupe's own use.
func (c *Comm) allgather(own []byte, purpose wire.Purpose) *collective.Spec {
	d := collective.Internal(sched.Allgather, purpose)
	d.Element, d.Blocks = kernel.Element{Size: 1}, &collective.Blocks{Src: [][]byte{own}, Dst: make([][]byte, len(c.members))}
	return d
}

// openChild opens the communicator of those that give one color to the next collective, or
// returns nil. Each member does so first, so it is open everywhere by the time that any can send in it.
func (c *Comm) openChild(d *collective.Spec, color int) *Comm {
	if c.isInter() {
		d.Invalid = collective.ErrInter
	}
	if color == NoColor || c.scope.Closed {
		return nil
	}
	child := c.self.newComm(familyID{wire.Mix(c.context.ID, uint64(c.collectives.Sequence()+1)), wire.Mix(c.family.id.group, uint64(color))}, c)
	child.collectives.Inherit(&c.collectives)
	child.scope.Name = fmt.Sprintf("%s/%s", c.scope.Name, d.Op)
	return child
}

// complete forms a new communicator, which may be nil, or discards it after an error. It takes the mailbox.
func (c *Comm) complete(ctx context.Context, err error, list func() []*membership.Member) (*Comm, error) {
	if c == nil {
		return nil, err
	}
	r := c.self
	r.Enter()
	if err = cmp.Or(err, r.ending, c.view.refusal()); err != nil {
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
	return c.dup(ctx, collective.Internal(sched.Barrier, wire.ForDup))
}

func (c *Comm) dup(ctx context.Context, d *collective.Spec) (*Comm, error) {
	calls.RequireContext(ctx)
	c.self.Enter()
	child := c.openChild(d, 0)
	if child != nil {
		child.family.forming.Do(func() { child.family.shared = c.roster })
	}
	err := c.collectives.Run(ctx, d)
	c.self.Leave()
	return child.complete(ctx, err, nil)
}
