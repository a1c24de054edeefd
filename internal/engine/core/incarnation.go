package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/collective"
	"github.com/troupe/troupe/internal/engine/rpc"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
	"github.com/troupe/troupe/internal/vars"
)

// A view has a number, its context, from which those of its communicators and of the next view follow.
const (
	nextViewSalt = iota + 1
	userSalt
	controlSalt
	callsSalt
)

const (
	// replicaCallsContext carries the calls of a world that belongs to a replica.
	replicaCallsContext = 3
	// mostFailedExchanges in a row, with no member lost, show that the members can't work together.
	mostFailedExchanges = 8
)

// NextView returns the context of the view that follows another.
func NextView(context uint64) uint64 { return wire.Mix(context, nextViewSalt) }

// Incarnation is a rank as one member of a service's group, from its first view to its last.
// One goroutine drives it, and any may call Stop or the getters.
//
// A member opens the communicators of the next view as soon as it has the current one, and a
// newcomer opens them before it knows any member. So they are open everywhere when anybody sends.
type Incarnation struct {
	Calls *rpc.Endpoint

	rank   *Rank
	owns   bool  // the rank is a replica's, and exists for this alone
	origin *Comm // has the first members, and whether a swap has taken them off shared memory

	// Under the mailbox.
	members       []*membership.Member // of the latest view
	current, next viewComms
	stopped       error
}

// viewComms are the user's communicator of a view, and the one on which its members agree on the next.
type viewComms struct {
	context uint64
	user    *view
	control *Comm
}

// Seat is a member of a view. One that this process doesn't know yet needs the card and the key.
type Seat struct {
	ID   membership.MemberID
	Card membership.Card
	Key  []byte
}

// ViewSpec describes a view to [Incarnation.Install].
type ViewSpec struct {
	Epoch, Context uint64
	Seats          []Seat
	Mixed          bool              // its members are of different releases
	Terms          []vars.Assignment // of which a newcomer takes those that SetAll may have changed
}

// incarnate needs the mailbox.
func (c *Comm) incarnate(service *rpc.Service, callsContext uint64, owns bool) *Incarnation {
	r := c.self
	in := &Incarnation{rank: r, owns: owns, origin: c, members: c.members}
	in.Calls = rpc.NewEndpoint(service, &r.Mailbox, callsContext, r.world.logger)
	r.incarnations = append(r.incarnations, in)
	return in
}

// Incarnate makes c's members a group. It is collective. It calls install, which must install
// a first view with the given context and c's members, and returns once all have done so.
func (c *Comm) Incarnate(ctx context.Context, service *rpc.Service, install func(in *Incarnation, context uint64) error) error {
	if !c.self.Concurrent() {
		return fmt.Errorf("%w: a simulated rank can't run handlers beside its program", faults.ErrArgument)
	}
	dup, err := c.Dup(ctx)
	if err != nil {
		return err
	}
	r := c.self
	r.Enter()
	dup.leaveParent() // the group outlives whatever c belongs to
	first := wire.Mix(dup.context.ID, dup.family.id.group)
	var in *Incarnation
	if err = dup.scope.Unusable; err == nil {
		in = dup.incarnate(service, wire.Mix(first, callsSalt), false)
	}
	r.Leave()
	barrier := collective.Internal(sched.Barrier, wire.ForView)
	if barrier.Invalid = err; err == nil {
		barrier.Invalid = install(in, first)
	}
	err = cmp.Or(barrier.Invalid, dup.collectives.Call(ctx, barrier))
	r.Enter()
	dup.free(errCommClosed)
	r.Leave()
	if err != nil && in != nil {
		in.End(ctx, err)
	}
	return err
}

// MethodObservers returns those that c's world was given.
func (c *Comm) MethodObservers() []rpc.Observer { return c.self.world.config.MethodObservers }

// Self returns the member's name.
func (in *Incarnation) Self() membership.MemberID { return in.rank.member.ID }

// Ended is closed once its rank has ended.
func (in *Incarnation) Ended() <-chan struct{} { return in.rank.ended }

// PeerTimeout returns its rank's variable of that name.
func (in *Incarnation) PeerTimeout() time.Duration { return in.rank.world.settings.PeerTimeout }

func (in *Incarnation) openView(context uint64) viewComms {
	user := in.rank.newComm(familyID{context: wire.Mix(context, userSalt)}, nil)
	control := in.rank.newComm(familyID{context: wire.Mix(context, controlSalt)}, nil)
	user.scope.Name, control.scope.Name = "view", "change of view"
	return viewComms{context, newView(user), control}
}

// Install makes a view the current one. It returns a channel that is closed when a member wants to change it.
//
// It calls installed with the mailbox held, so that what that does comes before any frame of a new member's.
func (in *Incarnation) Install(spec ViewSpec, installed func(*Comm)) (revoked <-chan struct{}, err error) {
	r := in.rank
	r.Enter()
	defer r.Leave()
	if in.stopped != nil {
		return nil, in.stopped
	}
	in.closeView(&in.current)
	if in.next.user == nil {
		in.next = in.openView(spec.Context)
		in.adopt(spec.Terms)
	}
	in.current, in.next = in.next, in.openView(NextView(spec.Context))
	met := in.seat(spec.Seats)
	user := in.current.user.root
	for _, c := range []*Comm{user, in.current.control} {
		c.collectives.Inherit(&in.origin.collectives)
		if spec.Mixed || c != user { // the members of a change of view need no boards for it
			c.collectives.FixAlgorithms()
		}
		c.form(func() []*membership.Member { return in.members })
	}
	if in.owns {
		r.Endpoint.AvoidMemory(spec.Mixed)
		r.world.node.Monitor.Unite(membership.GroupID{Generation: spec.Epoch, Context: spec.Context}, user.processes)
		r.world.node.Monitor.Part(met, true)
	}
	installed(user)
	// A link, even an unused one, is how the rank hears of a member's end.
	if slices.ContainsFunc(in.members, func(m *membership.Member) bool { return r.Endpoint.Peer(m).Lost() != nil }) {
		user.applyRevoke()
	}
	r.Engine.Report()
	return in.current.user.revoked, nil
}

// seat finds a view's members, and returns the processes that are new here.
func (in *Incarnation) seat(seats []Seat) (met []*membership.Process) {
	known := make(map[membership.MemberID]*membership.Member, len(in.members))
	for _, member := range in.members {
		known[member.ID] = member
	}
	in.members = make([]*membership.Member, len(seats))
	for i, seat := range seats {
		if known[seat.ID] == nil {
			process := in.rank.world.node.Meet(seat.Card, seat.Key)
			known[seat.ID], met = process.Members[0], append(met, process)
		}
		in.members[i] = known[seat.ID]
	}
	return met
}

func (in *Incarnation) adopt(terms []vars.Assignment) {
	for _, term := range terms {
		if v, err := vars.Lookup(term.Name); err == nil && v.Scope == vars.AllEqual {
			_ = in.rank.set(v, term.Value) // a value that this release can't take has kept it out already
		}
	}
}

func (in *Incarnation) lose(member *membership.Member) {
	in.Calls.Lose(member)
	if v := in.current.user; v != nil && slices.Contains(in.members, member) {
		v.root.applyRevoke()
	}
	if w := in.rank.world; in.owns && member.Process.Host == w.job.Host {
		w.node.MeasureCrowding()
	}
}

// Contribution is what one member has said in an Exchange.
type Contribution struct {
	From membership.MemberID
	Data []byte
}

// Exchange ends the current view, which brings the other members here too. All that are left then
// get the same contributions, one from each of them, in the view's order. own is asked at each attempt.
// After an error this member is out: the others have given it up, or too few of them are in reach.
func (in *Incarnation) Exchange(own func() []byte) ([]Contribution, error) {
	r := in.rank
	r.Enter()
	c, stopped := in.current.control, in.stopped
	if stopped == nil {
		in.current.user.end()
	}
	r.Leave()
	if stopped != nil {
		return nil, stopped
	}
	for failures := 0; ; {
		gathered, result, err := c.attemptExchange(own)
		c = result.Next
		r.Enter()
		in.current.control = c
		if in.stopped != nil {
			c.free(errCommClosed)
		}
		err = cmp.Or(in.stopped, err)
		r.HandOff()
		r.Leave()
		if !result.Shrunk {
			failures++
		}
		switch {
		case err != nil:
			return nil, err
		case result.Succeeded:
			return gathered, nil
		case failures == mostFailedExchanges:
			return nil, errors.Join(fmt.Errorf("%w: the members can't agree on a view", faults.ErrAborted), result.Failure)
		}
	}
}

// attemptExchange is an attempt of Retry that no observer sees. It has no deadline, since every wait in it ends with a verdict.
func (c *Comm) attemptExchange(own func() []byte) (gathered []Contribution, result Attempt, err error) {
	ctx, result := context.Background(), Attempt{Next: c}
	number, stepCtx, err := c.beginAttempt(ctx)
	if err != nil {
		return nil, result, err
	}
	if stepCtx != nil {
		d := c.allgather(own(), wire.ForView)
		result.Failure = c.collectives.Call(stepCtx, d)
		for rank := 0; rank < len(c.members) && result.Failure == nil; rank++ {
			gathered = append(gathered, Contribution{c.members[rank].ID, d.Blocks.Dst[rank]})
		}
	}
	err = c.decideAttempt(ctx, number, &result)
	return gathered, result, err
}

func (in *Incarnation) closeView(v *viewComms) {
	if v.user != nil {
		v.user.end()
		v.control.free(errCommClosed)
	}
	*v = viewComms{}
}

// Stop ends the views and the calls at once, which then fail with cause. End must follow.
func (in *Incarnation) Stop(cause error) {
	in.rank.Enter()
	defer in.rank.Leave()
	in.stop(cause, !in.owns)
}

func (in *Incarnation) stop(cause error, rankLivesOn bool) {
	r := in.rank
	if in.stopped != nil {
		return
	}
	in.stopped = cause
	r.incarnations = slices.DeleteFunc(slices.Clone(r.incarnations), func(other *Incarnation) bool { return other == in })
	in.Calls.Close(cause, rankLivesOn)
	in.closeView(&in.current)
	in.closeView(&in.next)
	r.Engine.Report()
}

// stopIncarnations is for a rank that is about to end, in failure if there is a cause.
func (r *Rank) stopIncarnations(cause error) {
	reason := errRankDone
	if cause != nil {
		reason = failedBy(cause)
	}
	for _, in := range r.incarnations {
		in.stop(reason, false)
	}
}

// End stops the incarnation. It also ends the rank, if that is a replica's or has no communicator left.
func (in *Incarnation) End(ctx context.Context, cause error) {
	r := in.rank
	in.Stop(cause)
	r.Enter()
	last := in.owns || len(r.comms) == 0 && !r.driven
	r.Leave()
	if last {
		r.end(ctx, nil)
	}
}
