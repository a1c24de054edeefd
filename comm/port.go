package comm

import (
	"context"

	"github.com/troupe/troupe/internal/engine/core"
)

// OpenPort opens a port at which other jobs can [Comm.Connect], and returns its
// name. The name holds the address and a secret, so pass it on as you would a
// password. It is not collective: the port belongs to this rank, whichever
// communicator it accepts with, until [Comm.ClosePort] or the rank's end.
//
// The address is "IP:PORT", "IP", ":PORT" or "". Without an IP it is the job's
// own, which is loopback unless the job spans hosts or the ip variable is set.
// Without a port it is a free one, within the ports variable. An IP that this host
// doesn't have is taken to be forwarded to it, as by NAT.
func (c *Comm) OpenPort(ctx context.Context, address string) (name string, err error) {
	return core.Do(ctx, c.core(), "OpenPort", func() (string, error) { return c.core().OpenPort(ctx, address) })
}

// ClosePort closes a port that this rank has opened. Those who wait at it get
// ErrClosed, and the communicators made through it live on.
func (c *Comm) ClosePort(name string) error {
	return c.do(context.Background(), "ClosePort", func() error { return c.core().ClosePort(name) })
}

// Accept waits for a group to [Comm.Connect] to a port, and returns an
// intercommunicator with it. It is collective. The name counts only at root,
// which must have opened the port. The port stays open for more.
//
// In an intercommunicator, Rank and Size describe this rank's own group, and a
// rank that is given to a call, or comes back from one, is in the remote group.
// The collectives of package coll need a [Comm.Merge] first.
func (c *Comm) Accept(ctx context.Context, name string, root int) (*Comm, error) {
	return c.derive(ctx, "Accept", func(c *core.Comm) (*core.Comm, error) { return c.Accept(ctx, name, root) })
}

// Connect returns an intercommunicator with the group that calls [Comm.Accept]
// on a port. It is collective, and the name counts only at root. It waits to be
// accepted until ctx's deadline or, without one, for the start_timeout variable.
//
// A malformed name is ErrArgument and a closed port ErrClosed. Jobs that differ
// in a variable on which all ranks must agree both get ErrMismatch.
func (c *Comm) Connect(ctx context.Context, name string, root int) (*Comm, error) {
	return c.derive(ctx, "Connect", func(c *core.Comm) (*core.Comm, error) { return c.Connect(ctx, name, root) })
}

// RemoteSize returns the number of ranks in an intercommunicator's remote group, and 0 for any other communicator.
func (c *Comm) RemoteSize() int { return c.core().RemoteSize() }

// Merge makes an ordinary communicator of an intercommunicator's two groups. It
// is collective over both. The group that passes high comes last; if both pass
// the same, the one that connected does.
func (c *Comm) Merge(ctx context.Context, high bool) (*Comm, error) {
	return c.derive(ctx, "Merge", func(c *core.Comm) (*core.Comm, error) { return c.Merge(ctx, high) })
}

// Disconnect is a collective [Comm.Close] that first lets every member's
// requests on c end. After an error, c is closed all the same.
func (c *Comm) Disconnect(ctx context.Context) error {
	return c.do(ctx, "Disconnect", func() error { return c.core().Disconnect(ctx) })
}

// Grow takes in the next group that calls [Comm.GrowInto] on a port. It returns
// a communicator in which c's members keep their ranks and the newcomers follow.
// It is collective, with the arguments of [Comm.Accept], and leaves c open.
// Even while ranks fail, all that are left get the communicator or none does.
func (c *Comm) Grow(ctx context.Context, name string, root int) (*Comm, error) {
	return c.derive(ctx, "Grow", func(c *core.Comm) (*core.Comm, error) { return c.Grow(ctx, name, root) })
}

// GrowInto is the newcomers' side of [Comm.Grow], with the arguments of [Comm.Connect].
func (c *Comm) GrowInto(ctx context.Context, name string, root int) (*Comm, error) {
	return c.derive(ctx, "GrowInto", func(c *core.Comm) (*core.Comm, error) { return c.GrowInto(ctx, name, root) })
}
