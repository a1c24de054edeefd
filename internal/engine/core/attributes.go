package core

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/p2p"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/sched"
)

// held returns what read gives while the mailbox is held.
func held[T any](c *Comm, read func() T) T {
	c.self.Enter()
	defer c.self.Leave()
	return read()
}

// inspect is held for what a callback may call too. See Mailbox.Inspect.
func inspect[T any](r *Rank, read func() T) (result T) {
	r.Inspect(func() { result = read() })
	return result
}

// Name returns the name that c has on this rank.
func (c *Comm) Name() string { return inspect(c.self, func() string { return c.scope.Name }) }

// SetName renames c on this rank.
func (c *Comm) SetName(name string) { c.self.Inspect(func() { c.scope.Name = name }) }

// Info returns a copy of c's info.
func (c *Comm) Info() map[string]string {
	return inspect(c.self, func() map[string]string { return maps.Clone(c.info) })
}

// SetInfo sets a key of c's info, or removes it if the value is empty.
func (c *Comm) SetInfo(key, value string) {
	c.self.Inspect(func() {
		switch {
		case value == "":
			delete(c.info, key)
		case c.info == nil:
			c.info = map[string]string{key: value}
		default:
			c.info[key] = value
		}
	})
}

// SetErrorHandler sets what is called with each error before it is returned.
func (c *Comm) SetErrorHandler(handler func(*Comm, error)) {
	c.self.Inspect(func() { c.setHandler(handler) })
}

func (c *Comm) setHandler(handler func(*Comm, error)) {
	c.handler, c.scope.Handler = handler, nil
	if handler != nil {
		c.scope.Handler = func(err error) { handler(c, err) }
	}
}

// inherit gives c the error handler and the info of the communicator that it comes from.
func (c *Comm) inherit(parent *Comm) {
	c.setHandler(parent.handler)
	c.info = maps.Clone(parent.info)
}

// Members returns this rank's group. The caller must not change it.
func (c *Comm) Members() []*membership.Member { return c.members[c.local.first:][:c.local.count] }

// Peers returns the group that this rank sends to. The caller must not change it.
func (c *Comm) Peers() []*membership.Member { return c.members[c.remote.first:][:c.remote.count] }

// Placement says which members share a host.
func (c *Comm) Placement() *sched.Placement {
	if c.isInter() {
		return c.self.world.collectives.TopologyOf(c.Members()).Placement
	}
	return c.topology.Placement
}

// Bus returns the bus of this process's ranks.
func (c *Comm) Bus() *faults.Bus { return c.self.world.bus }

// Logger returns the world's logger.
func (c *Comm) Logger() *slog.Logger { return c.self.world.logger }

// PID returns the rank's actor.
func (c *Comm) PID() *actor.PID { return c.self.PID }

// MaxValue returns the limit on an encoded value.
func (c *Comm) MaxValue() int { return inspect(c.self, func() int { return c.self.Settings.MaxValue }) }

// LastAlgorithm returns what the user's latest collective without a key used, or nil.
func (c *Comm) LastAlgorithm() *sched.Algorithm {
	return inspect(c.self, func() *sched.Algorithm { return c.collectives.LastAlgorithm() })
}

// Netmod names what carries this rank's messages in c. Several are joined by "+".
func (c *Comm) Netmod() string {
	names := map[string]bool{}
	c.self.Inspect(func() {
		for _, member := range c.members {
			if member != c.self.member || len(c.members) == 1 {
				names[c.self.Endpoint.Netmod(member)] = true
			}
		}
	})
	return strings.Join(slices.Sorted(maps.Keys(names)), "+")
}

// Encrypted reports whether any of this rank's messages in c go through TLS.
func (c *Comm) Encrypted() bool {
	return inspect(c.self, func() bool { return slices.ContainsFunc(c.members, c.self.Endpoint.Encrypts) })
}

// Counts returns how many collectives the user has called on c, and the message counts by peer and tag.
func (c *Comm) Counts() (collectives uint64, messages []p2p.Count) {
	c.self.Inspect(func() { collectives, messages = c.collectives.UserCalls(), c.context.Counts() })
	return collectives, messages
}

// Failed lists the ranks that are known to have failed.
func (c *Comm) Failed() []int {
	c.self.world.node.Monitor.Need(c.Peers()...)
	var failed []int
	for rank, member := range c.Peers() {
		if member.Fate().Failed() {
			failed = append(failed, rank)
		}
	}
	return failed
}

// AckFailed lets receives from any source wait in spite of the failures known so far.
func (c *Comm) AckFailed() {
	c.self.Enter()
	defer c.self.Leave()
	c.context.AckFailed()
	// A rank's own failure can be acknowledged too, or a loop that reads ErrProcFailed as another's would never end.
	if own := c.scope.Unusable; errors.Is(own, faults.ErrProcFailed) {
		c.scope.Unusable = fmt.Errorf("%w: %s", faults.ErrClosed, membership.Summary(own))
	}
}

// Suspect reports a hint that the process of a member has failed, which its next
// heartbeat clears. It does nothing if the member is unknown, or in this process.
func (c *Comm) Suspect(job string, rank int) {
	node := c.self.world.node
	if member := node.Monitor.Member(membership.MemberID{Job: job, Rank: rank}); member != nil {
		node.Monitor.Suspect(member.Process)
	}
}
