package core

import (
	"context"
	"fmt"
	"maps"

	"golang.org/x/sys/cpu"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
)

const (
	maxSpareCollectives = 8
	// assumedBlockBytes stands for the length of blocks that only their senders know.
	assumedBlockBytes = 1 << 10
)

var (
	errOverlap = fmt.Errorf("%w: another goroutine of this rank is in a blocking collective; give each a coll.Key",
		faults.ErrArgument)
	errInter = fmt.Errorf("%w: an intercommunicator has no collectives; Merge it first", faults.ErrArgument)
)

// Collective describes one rank's part in a collective, with buffers as package sched has them.
type Collective struct {
	calls.Note
	Kind     sched.Kind
	Root     int
	Count    int
	Element  kernel.Element
	Src, Dst []byte
	InPlace  bool
	Blocks   *Blocks // in place of Src and Dst, where each block has a length of its own
	Uneven   Uneven  // in place of Blocks, where those are the caller's slices

	Operator    string
	Commutative bool
	Apply       kernel.Func
	Custom      bool // combining runs the user's code

	Algorithm string
	Key       int64 // not negative
	Keyed     bool
	Invalid   error // what is wrong with the arguments

	purpose wire.Purpose
}

// callID tells a communicator's collectives apart.
type callID struct {
	tag     int64
	use     uint32 // of its key
	channel wire.Channel
}

// idOf returns which collective a signed frame is about.
func idOf(header *wire.Header, signature *wire.Signature) callID {
	return callID{tag: header.Tag, use: signature.Use, channel: header.Channel}
}

// collectives is a communicator's record of its collectives.
type collectives struct {
	sequence  int64       // of the latest one without a key
	exclusive *collective // the blocking one without a key, of which there can be one
	// Most often one call runs at a time. It is then in first, which spares it the map.
	first         *collective
	others        map[callID]*collective
	othersGrew    bool
	userCalls     uint64
	lastAlgorithm *sched.Algorithm
	keys          *keyTable // nil until there is a key
	audit         audit
	team          *team // nil until a plan posts
	// apart says that a swap has taken the members off shared memory. All of them set it between the same two collectives.
	apart bool
	// mismatchAtClose is what the comparison with the members that closed earlier has found.
	mismatchAtClose error
	aborts
}

// collective is one in progress.
type collective struct {
	_ cpu.CacheLinePad
	Collective
	call      *calls.Call
	comm      *Comm
	id        callID
	form      wire.Form
	deferred  int // its place among the key table's deferred calls, from 1; it has no id meanwhile
	choice    choice
	signature wire.Signature
	signed    bool
	hash      uint64 // of the signature, or 0 if nothing has needed it
	err       error
	executor
	auditEntry
	inquiries
	user      userOperator
	nextSpare *collective
	_         cpu.CacheLinePad
}

func (c *Comm) find(id callID) *collective {
	if c.first != nil && c.first.id == id {
		return c.first
	}
	if len(c.others) == 0 {
		return nil
	}
	return c.others[id]
}

// running yields the collectives that have an id, in no fixed order.
func (c *Comm) running(yield func(*collective) bool) {
	if c.first != nil && !yield(c.first) {
		return
	}
	maps.Values(c.others)(yield)
}

func (c *Comm) list(x *collective) {
	if c.first == nil {
		c.first = x
		return
	}
	if c.others == nil {
		c.others = map[callID]*collective{}
	}
	c.others[x.id] = x
	c.othersGrew = c.othersGrew || len(c.others) > maxSpareCollectives
}

func (c *Comm) unlist(x *collective) {
	if c.exclusive == x {
		c.exclusive = nil
	}
	if c.first == x {
		c.first = nil
		return
	}
	delete(c.others, x.id)
	if len(c.others) == 0 && c.othersGrew {
		c.others, c.othersGrew = nil, false // a map never shrinks
	}
}

// requireContext panics on a nil context while that still leaves the rank's state whole.
func requireContext(ctx context.Context) {
	if ctx == nil {
		panic("troupe: nil context")
	}
}

// Run runs a blocking collective.
func (c *Comm) Run(ctx context.Context, d *Collective) error {
	if d.Refusal() != nil {
		return d.Refusal()
	}
	requireContext(ctx)
	c.self.Enter()
	defer c.self.Leave()
	return c.run(ctx, d)
}

func (c *Comm) run(ctx context.Context, d *Collective) error {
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

// Start starts a nonblocking collective. It ends the user's call itself.
func (c *Comm) Start(ctx context.Context, d *Collective) *calls.Request {
	if d.Refusal() != nil {
		return calls.Refused(&d.Note)
	}
	requireContext(ctx)
	defer c.self.calls.ShowQueued()
	c.self.Enter()
	defer c.self.Leave()
	k := c.scope.NewCall(ctx, &d.Note, calls.Collective)
	q := k.Detach()
	if x := c.prepare(k, d, wire.Nonblocking); x != nil {
		x.start()
		c.self.Hasten()
		c.self.Initiate(max(len(d.Src), len(d.Dst)))
	}
	return q
}

// prepare gives the call its place among the collectives. It returns nil if the
// call is not to be started, because it has failed or the key table will start it.
func (c *Comm) prepare(k *calls.Call, d *Collective, form wire.Form) *collective {
	x := c.newCollective(k, d, form)
	var begun bool
	if d.Keyed {
		begun = c.keyTable().admit(x)
	} else {
		c.sequence++
		x.id.tag, x.id.use, x.id.channel = c.sequence, 0, wire.Ordered
		begun = x.begin(c.aborted.claim(c.sequence))
	}
	if !begun {
		return nil
	}
	return x
}

func (c *Comm) newCollective(k *calls.Call, d *Collective, form wire.Form) *collective {
	r := c.self
	x := r.spareCollective
	if x == nil {
		x = new(collective)
	} else {
		r.spareCollective = x.nextSpare
		r.spareCollectives--
	}
	x.Collective = *d
	x.call, x.comm, x.form, k.Work = k, c, form, x
	if d.Uneven.Set && d.Invalid == nil {
		x.viewUneven()
	}
	if d.Custom {
		x.guardOperator()
	}
	return x
}

// begin makes a collective that has its id a running one, and reports whether it is to be
// started. Otherwise it has ended, with an error of its own or else with the refusal.
func (x *collective) begin(refusal error) bool {
	c := x.comm
	exclusive := !x.Keyed && x.form&wire.Nonblocking == 0
	err := x.call.Ctx.Err()
	if x.tooLate() {
		err = c.scope.Unusable
	}
	c.list(x)
	if exclusive && c.exclusive != nil {
		err = errOverlap
	} else if exclusive {
		c.exclusive = x
	}
	switch {
	case x.Invalid != nil:
		err = x.Invalid
	case c.isInter() && x.purpose == wire.ForUser:
		err = errInter
	case err == nil:
		err = x.choose()
	}
	if err == nil {
		err = refusal
	}
	if x.id.channel != wire.Retiring {
		c.audit.enter(x)
	}
	if err != nil {
		x.fail(err)
		x.finish()
		return false
	}
	return true
}

// tooLate reports whether the communicator takes no more calls. One that was deferred before it began to close still counts.
func (x *collective) tooLate() bool {
	return x.comm.scope.Unusable != nil && (!x.call.InBacklog() || x.comm.scope.Revoked || x.comm.closed)
}

// expects reports whether to keep a collective's message that no receive awaits.
func (c *Comm) expects(id callID, source int, theirs *wire.Signature) bool {
	if x := c.find(id); x != nil {
		if !theirs.Matches(&x.signature) {
			x.fail(wire.Mismatch(c.context.Rank, &x.signature, source, theirs))
		}
		x.wakeFor(source)
		return x.err == nil || id.channel == wire.Retiring
	}
	switch {
	case id.channel == wire.Retiring:
		return c.keyTable().invite(id.tag)
	case id.channel == wire.Keyed && c.keyTable().expects(id):
		return true
	case id.channel == wire.Ordered && id.tag > c.sequence:
		return c.aborted.cause(id.tag) == nil
	}
	// This ends the call on the ranks that are still in it. If none is, the audit finds the mismatch.
	if ours := c.audit.signatureOf(id); ours != nil && !ours.Matches(theirs) {
		_ = c.abort(id, "", wire.Mismatch(c.context.Rank, ours, source, theirs))
	}
	return false
}

// dropStrays drops the waiting messages of a collective that has failed.
func (c *Comm) dropStrays(id callID) {
	for range c.self.Engine.DropStrays(&c.context.Context, id.channel, id.tag) {
	}
}

// finish ends a collective that has no transfer left.
func (x *collective) finish() {
	c := x.comm
	if c.context.Holds(x.id.channel) {
		for source, theirs := range c.self.Engine.DropStrays(&c.context.Context, x.id.channel, x.id.tag) {
			if x.err == nil && !theirs.Matches(&x.signature) {
				x.err = c.abort(x.id, x.Op, wire.Mismatch(c.context.Rank, &x.signature, source, theirs))
			}
		}
	}
	c.unlist(x)
	if x.id.channel == wire.Retiring {
		k, result, err := x.call, x.Blocks.Dst[0], x.err
		x.release()
		k.Recycle()
		c.keys.concludeRound(result, err)
		return
	}
	if x.err != nil && x.Keyed {
		c.keys.trouble(x.Key)
	} else if x.Keyed && x.slots != 0 && !x.signature.NeedsAll() {
		c.keys.planAnnouncement()
	}
	mismatch := c.audit.leave(x)
	if mismatch != nil {
		x.err = mismatch // every rank has found it, so none needs a notice
	}
	x.release()
}

// release ends the collective's call with x.err, and keeps x for reuse.
func (x *collective) release() {
	r, k, err := x.comm.self, x.call, x.err
	x.retire()
	if r.spareCollectives < maxSpareCollectives {
		x.Src, x.Dst, x.Blocks = nil, nil, nil
		if x.Uneven.Set {
			x.Uneven = Uneven{}
		}
		x.call, x.comm, x.err, x.signed = nil, nil, nil, false
		x.hash, x.comparing = 0, false
		if x.behind != nil || x.askers != nil {
			x.inquiries = inquiries{}
		}
		x.nextSpare, r.spareCollective = r.spareCollective, x
		r.spareCollectives++
	}
	k.Signal.RunsOperators = false
	k.Finish(err)
}
