package collective

import (
	"context"
	"fmt"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/p2p"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
	"github.com/troupe/troupe/internal/vars"
)

var (
	errOverlap = fmt.Errorf("%w: another goroutine of this rank is in a blocking collective; give each a coll.Key",
		faults.ErrArgument)
	// ErrInter is the error of a user's collective on an intercommunicator.
	ErrInter = fmt.Errorf("%w: an intercommunicator has no collectives; Merge it first", faults.ErrArgument)
)

// Host is the communicator that a context belongs to.
type Host interface {
	// Publish tells the members that this rank has left a collective, unless one in this process
	// has. It returns the first notice on the matter. Each member's goes to [Context.Noticed].
	Publish(notice membership.Notice) (first membership.Notice, isFirst bool)
	// Revoke revokes the communicator on this rank.
	Revoke()
}

// Context is one communicator's collectives. Its members are numbered by index, as in its messages.
type Context struct {
	self     *Rank
	scope    *calls.Scope
	messages *p2p.Context
	host     Host
	Topology      // zero until the members are known
	inter    bool // only Troupe's own collectives run, over both groups

	sequence  int64      // of the latest call without a key
	exclusive *operation // the blocking one without a key, of which there can be one
	// Most often one call runs at a time. It is then in first, which spares it the map.
	first         *operation
	others        map[callID]*operation
	othersGrew    bool
	userCalls     uint64
	lastAlgorithm *sched.Algorithm
	keys          *keyTable // nil until there is a key
	audit         audit
	team          *team // nil until a plan posts
	// apart says that a swap has taken the members off shared memory. All of them set it between the same two collectives.
	apart bool
	// fixed says that the members are of different releases, whose boards and cost models may differ.
	fixed bool
	aborts
}

// Open starts to accept the frames of a context whose members are yet to be known.
func (c *Context) Open(r *Rank, scope *calls.Scope, messages *p2p.Context, host Host) {
	c.self, c.scope, c.messages, c.host = r, scope, messages, host
	r.contexts[messages.ID] = c
	c.audit.ledgers[orderedLedger].recent, r.spareHistory = r.spareHistory, nil
}

// Form takes the members from the scope, which must have them.
func (c *Context) Form(topology *Topology) {
	c.Topology, c.inter = *topology, len(c.scope.Peers) < len(c.scope.Members)
}

// Inherit keeps c off shared memory if its parent is, and keeps its algorithms fixed.
func (c *Context) Inherit(parent *Context) { c.apart, c.fixed = parent.apart, parent.fixed }

// FixAlgorithms has c use no shared memory, and one algorithm for each collective. It must come before the first.
func (c *Context) FixAlgorithms() { c.fixed = true }

// Swapped says that the links between the members have moved to a netmod.
func (c *Context) Swapped(netmod string) {
	c.apart = vars.MediumOf(netmod) == vars.Streams
	c.reviewRoutes()
}

// Sequence returns how many collectives without a key this rank has begun, Troupe's own included.
func (c *Context) Sequence() int64 { return c.sequence }

// UserCalls returns how many collectives the program has begun.
func (c *Context) UserCalls() uint64 { return c.userCalls }

// LastAlgorithm returns what the program's latest collective without a key used, or nil.
func (c *Context) LastAlgorithm() *sched.Algorithm { return c.lastAlgorithm }

// Call runs a user's blocking collective, and takes the mailbox for it. c may be nil if the call has been refused.
func (c *Context) Call(ctx context.Context, d *Spec) error {
	if d.Refusal() != nil {
		return d.Refusal()
	}
	calls.RequireContext(ctx)
	d.SetContext(ctx)
	c.self.Enter()
	defer c.self.Leave()
	c.keys.advanceRound()
	return c.Run(ctx, d)
}

// Run runs a blocking collective. Others may enter the mailbox while it waits.
func (c *Context) Run(ctx context.Context, d *Spec) error {
	k := c.scope.NewCall(ctx, &d.Note, calls.Collective)
	if x := c.prepare(k, d, 0); x != nil {
		x.inline = true
		x.start()
	}
	k.Await()
	err := k.Err
	d.Chosen = k.Note.Chosen
	k.Recycle()
	return err
}

// Start is Call for a nonblocking collective. It ends the user's call itself.
func (c *Context) Start(ctx context.Context, d *Spec) *calls.Request {
	if d.Refusal() != nil {
		return calls.Refused(&d.Note)
	}
	calls.RequireContext(ctx)
	d.SetContext(ctx)
	defer c.self.table.ShowQueued()
	c.self.Enter()
	defer c.self.Leave()
	c.keys.advanceRound()
	k := c.scope.NewCall(ctx, &d.Note, calls.Collective)
	q := k.Detach()
	if x := c.prepare(k, d, wire.Nonblocking); x != nil {
		x.start()
		c.self.Hasten()
		c.self.Initiate(d.transferBytes())
	}
	return q
}

// Expects reports whether to keep a collective's message that no receive awaits.
func (c *Context) Expects(header *wire.Header, signature *wire.Signature) bool {
	return c.expects(idOf(header, signature), int(header.Source), signature)
}

// Handle takes a member's question or answer about a collective.
func (c *Context) Handle(from int, f *wire.Frame) {
	switch f.Kind {
	case wire.Inquiry:
		c.answerInquiry(from, f)
	case wire.Passed:
		c.passed(from, f)
	case wire.Waiting:
		c.waiting(from, f)
	}
}

// Revoke ends the running collectives of a communicator that has been revoked.
func (c *Context) Revoke() {
	for x := range c.running {
		x.stop(faults.ErrRevoked)
	}
}

// Close frees a context that has no calls left. It returns a report on those that no collective
// has compared, or nil. Merged with the other members' reports, it shows any mismatch among them.
func (c *Context) Close() *Report {
	delete(c.self.contexts, c.messages.ID)
	if c.keys != nil {
		c.keys.release()
	}
	c.aborted = nil
	c.leaveTeam()
	report := c.audit.lastReport(c.messages.Rank)
	if l := &c.audit.ledgers[orderedLedger]; l.recent != nil {
		clear(l.recent[:])
		c.self.spareHistory, l.recent = l.recent, nil
	}
	return report
}
