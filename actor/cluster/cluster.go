// Package cluster forms a world from the members of a Proto.Actor cluster, with no launcher.
//
// The members find each other through gossip, are admitted as a service's replicas are, and then
// meet as the processes of any job do: no message between ranks goes through the cluster.
// For replicas that come and go freely, [Peers] lets package service find them in the cluster instead.
package cluster

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	protocluster "github.com/asynkron/protoactor-go/cluster"

	"github.com/troupe/troupe/actor"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/rendezvous"
)

// World describes a world of cluster members, one rank to each. Don't change or copy it after its first use.
type World struct {
	Cluster *protocluster.Cluster // after StartMember
	Name    string                // tells the cluster's worlds apart
	Size    int

	member atomic.Pointer[member]
}

// Join makes this member a rank, and returns once the world has its size. The
// members that have waited longest found it. Any others wait until it calls
// [World.Refill], or [World.RefillUpTo], which may leave it smaller. ctx bounds the wait only.
//
// All must have the same TROUPE_SECRET, or have it as TROUPE_SECRET_PREVIOUS while
// it is being changed. One user's members on loopback need none. If
// the actor extension is registered, the rank is under the system's Root.
//
// A member that shuts down before closing its communicators has failed. One that
// only drops out of the topology goes on, for as long as the other ranks can reach it.
func (w *World) Join(ctx context.Context, opts ...comm.Option) (*comm.Comm, error) {
	g, err := gossipOf(w.Cluster)
	var c *comm.Comm
	if err == nil {
		if extension := actor.Get(w.Cluster.ActorSystem); extension != nil {
			opts = append([]comm.Option{extension.Under(w.Cluster.ActorSystem.Root)}, opts...)
		}
		c, err = w.join(ctx, g, opts)
	}
	return c, w.explain("Join", faults.None, err)
}

// Refill returns a communicator of c's survivors, in their order, followed by
// enough members from [World.Join] to give the world its size again. It waits
// for them. It is collective, and needs a majority as Shrink does.
//
// c must hold all the living ranks of the world. It stays open, so the
// survivors can go on sending to each other while they wait.
func (w *World) Refill(ctx context.Context, c *comm.Comm) (*comm.Comm, error) {
	return w.refill(ctx, "Refill", c, false)
}

// RefillUpTo is a [World.Refill] that settles for less. When any member's ctx ends, all get the survivors
// and the newcomers that have come so far, with no error, and so do those newcomers from [World.Join].
//
// That needs every survivor to have called it by then. Otherwise it is given up as Shrink is.
func (w *World) RefillUpTo(ctx context.Context, c *comm.Comm) (*comm.Comm, error) {
	return w.refill(ctx, "RefillUpTo", c, true)
}

func (w *World) refill(ctx context.Context, op string, c *comm.Comm, partial bool) (*comm.Comm, error) {
	m := w.member.Load()
	if c == nil || m == nil {
		return nil, w.explain(op, faults.None, fmt.Errorf("%w: it needs a communicator from this World's Join or Refill", faults.ErrArgument))
	}
	next, err := c.Shrink(ctx)
	if err == nil {
		next, err = m.refill(ctx, next, partial)
	}
	return next, w.explain(op, c.Rank(), err)
}

func (w *World) check() error {
	switch {
	case strings.TrimSpace(w.Name) == "":
		return fmt.Errorf("%w: it needs a name", faults.ErrArgument)
	case w.Size < 1 || w.Size > rendezvous.MaxSize:
		return fmt.Errorf("%w: its size must be from 1 to %d, not %d", faults.ErrArgument, rendezvous.MaxSize, w.Size)
	}
	return nil
}

func (w *World) explain(op string, rank int, err error) error {
	if err == nil {
		return nil
	}
	if inner, ok := err.(*faults.Error); ok { //nolint:errorlint // only an outermost one repeats the prefix
		err = inner.Err
	}
	return &faults.Error{Op: op, Rank: rank, Peer: faults.None, Tag: faults.None, Err: fmt.Errorf("world %q: %w", w.Name, err)}
}
