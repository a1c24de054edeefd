package actor

import (
	"context"
	"fmt"
	"sync"

	protoactor "github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/engine/pipe"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/replica"
)

// Remote connects an actor system to those of other members, as Proto.Actor's remote does.
//
// Send, Request, RequestFuture, Respond, Forward, headers, Watch, Stop and Poison work on the PIDs of their
// actors, also on one that has come in a message. One sender's messages arrive once and in order. When a member
// ends, the watchers of its actors get Terminated, after its last message.
//
// Sending never waits. A message is a dead letter if its actor or its type is unknown, or if 64 MiB
// are already waiting for its member. That limit spares system messages and Poison, and any message that finds nothing waiting.
type Remote struct {
	router *router
	// These are nil unless it follows a service's group.
	group         *replica.Group
	stopFollowing context.CancelFunc

	mu     sync.Mutex // guards the rest, and is taken before the router's
	scope  *scope     // nil while a service's member is in no group
	closed bool
}

// Connect lets the actors in the systems of c's members reach each other by PID. It is collective.
// Spawn the actors that others know by name first, since messages may come before it returns.
//
// The connection lasts until [Remote.Close] or the end of the rank, even if c is revoked or closed. To take in the
// newcomers of a Grow, connect the new communicator and then close the old Remote: the others notice nothing.
// A rank serves one actor system for its whole life.
func (e *Extension) Connect(ctx context.Context, c *comm.Comm) (*Remote, error) {
	calls.RequireContext(ctx)
	if c == nil {
		return nil, argumentError("Connect", faults.None, "the communicator is nil")
	}
	members := map[membership.MemberID]*membership.Member{}
	for _, member := range (*core.Comm)(c).Members() {
		members[member.ID] = member
	}
	s, failure := e.router.open((*core.Comm)(c), func(id membership.MemberID) *membership.Member { return members[id] })
	if failure != nil {
		// The barrier still takes its turn, so that the others hear of this and don't wait.
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		cancel()
	}
	err := coll.Barrier(ctx, c)
	if failure == nil && err == nil {
		return &Remote{router: e.router, scope: s}, nil
	}
	if failure == nil {
		e.router.close(s)
		failure = err
	}
	return nil, callError("Connect", c.Rank(), failure)
}

// PID returns the PID of the actor that was spawned with that name in a member's system. For this
// member it is an ordinary local PID. Nothing checks that there is such an actor, or such a member.
func (r *Remote) PID(member comm.MemberID, id string) *protoactor.PID {
	if r.group != nil {
		_ = r.catchUp() // the caller may have seen a view before follow has, which reports the error
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	address := addressOf(membership.MemberID(member))
	if r.scope != nil && address == r.scope.node.address {
		return r.router.system.NewLocalPID(id)
	}
	return protoactor.NewPID(address, id)
}

// Close parts this system from the members that no other Remote connects it to. The watchers on both sides get
// Terminated, and later messages are dead letters. It is not collective, and closing again does nothing.
//
// It waits, until ctx ends, for the messages that have been sent to leave. So does the end of a rank.
func (r *Remote) Close(ctx context.Context) error {
	calls.RequireContext(ctx)
	s := r.shut()
	if s == nil {
		return nil
	}
	r.router.close(s)
	_, err := core.Do(ctx, s.comm, "Remote.Close", func() (struct{}, error) {
		return struct{}{}, s.comm.DrainPipes(ctx, func(p *pipe.Pipe) bool { return s.member(p.Member.ID) != nil })
	})
	return err
}

// shut returns the scope that is left to close, if any.
func (r *Remote) shut() *scope {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil
	}
	r.closed = true
	if r.group != nil {
		r.stopFollowing()
	}
	return r.scope
}

// callError gives a cause the name of this package's call.
func callError(op string, rank int, cause error) error {
	if inner, ok := cause.(*faults.Error); ok { //nolint:errorlint // only an outermost one repeats the prefix
		cause = inner.Err
	}
	return &faults.Error{Op: op, Rank: rank, Peer: faults.None, Tag: faults.None, Err: cause}
}

var (
	errShadowed    = fmt.Errorf("%w: actor.Register must come before remote.Start or StartMember, whose resolver claims every address", faults.ErrArgument)
	errOtherSystem = fmt.Errorf("%w: this rank already carries the messages of another actor system", faults.ErrArgument)
	errSimulated   = fmt.Errorf("%w: a simulated rank can't carry actors' messages", faults.ErrArgument)
	errRankEnded   = fmt.Errorf("%w: this rank has ended", faults.ErrClosed)
)
