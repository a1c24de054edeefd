package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/codec"
	"github.com/troupe/troupe/internal/engine/collective"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/transport"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
)

// readiness is what each member says before a swap.
type readiness struct {
	Netmod  string
	Problem string
}

// SwapNetmod moves the links between c's members to another netmod, on all of them or on none.
func (c *Comm) SwapNetmod(ctx context.Context, nameOrPath string) error {
	r, node := c.self, c.self.world.node
	if c.isInter() {
		return collective.ErrInter
	}
	if c.belongsToGroup() {
		return errGroupOwns
	}
	r.Enter()
	id, closed := wire.Mix(wire.Mix(c.family.id.context, c.family.id.group), uint64(c.collectives.Sequence()))|1<<63, c.scope.Closed
	r.Leave()
	if closed {
		return held(c, func() error { return c.scope.Unusable })
	}
	var route *transport.Route
	_, problem := r.world.settings.CheckPluginNames(nameOrPath)
	if problem == nil {
		route, problem = node.Prepare(ctx, id, nameOrPath)
	}
	if problem == nil {
		problem = node.CheckRoute(route, c.members)
	}
	r.Enter()
	began := route != nil && r.ending == nil
	if began {
		r.Endpoint.BeginSwap(route)
	}
	err := c.swap(ctx, route, problem)
	var unused []*transport.Route
	if began {
		unused = r.Endpoint.EndSwap(route)
	} else if route != nil {
		unused = append(unused, route)
	}
	r.Leave()
	for _, old := range unused {
		node.Release(old)
	}
	return err
}

func (c *Comm) swap(ctx context.Context, route *transport.Route, problem error) error {
	failure := c.checkReadiness(ctx, route, problem)
	decision, err := c.commit(ctx, "SwapNetmod", failure)
	if err = cmp.Or(failure, err); err != nil {
		return err
	}
	if !decision.OK || c.scope.Closed {
		return fmt.Errorf("%w: a member left before the swap, so none has swapped", faults.ErrAborted)
	}
	c.self.Endpoint.Reroute(route, c.members)
	c.collectives.Swapped(route.Name)
	// The old netmod stays loaded until every member has left it.
	if err := c.collectives.Run(context.WithoutCancel(ctx), collective.Internal(sched.Barrier, wire.ForSwap)); err != nil {
		return fmt.Errorf("after the swap: %w", err)
	}
	return nil
}

func (c *Comm) checkReadiness(ctx context.Context, route *transport.Route, problem error) error {
	var own readiness
	if problem != nil {
		own.Problem = membership.Summary(problem)
	} else {
		own.Netmod = route.Name
	}
	encoded, _ := codec.Marshal(own) // it holds only text
	d := c.allgather(encoded, wire.ForSwap)
	if err := c.collectives.Run(ctx, d); err != nil || problem != nil {
		return errors.Join(problem, err)
	}
	for rank, block := range d.Blocks.Dst {
		theirs, err := codec.Unmarshal[readiness](block)
		switch {
		case err != nil:
			return err
		case theirs.Problem != "":
			return fmt.Errorf("%w: rank %d can't swap: %s", faults.ErrAborted, rank, theirs.Problem)
		case theirs.Netmod != own.Netmod:
			return fmt.Errorf("%w: rank %d swaps to %q, but rank %d to %q", faults.ErrMismatch, c.Rank(), own.Netmod, rank, theirs.Netmod)
		}
	}
	return nil
}
