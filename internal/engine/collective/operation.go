package collective

import (
	"maps"

	"golang.org/x/sys/cpu"

	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/network/wire"
)

const (
	maxSpares = 8
	// assumedBlockBytes stands for the length of blocks that only their senders know.
	assumedBlockBytes = 1 << 10
)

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

// operation is a collective in progress.
type operation struct {
	_ cpu.CacheLinePad
	Spec
	self      *Rank // never changes
	call      *calls.Call
	comm      *Context
	id        callID
	form      wire.Form
	deferred  int // its place among the key table's deferred calls, from 1; it has no id meanwhile
	choice    choice
	signature wire.Signature
	signed    bool
	custom    bool   // combining runs the user's code
	hash      uint64 // of the signature, or 0 if nothing has needed it
	err       error
	executor
	auditEntry
	inquiries
	nextSpare *operation
	_         cpu.CacheLinePad
}

func (c *Context) find(id callID) *operation {
	if c.first != nil && c.first.id == id {
		return c.first
	}
	if len(c.others) == 0 {
		return nil
	}
	return c.others[id]
}

// running yields the collectives that have an id, in no fixed order.
func (c *Context) running(yield func(*operation) bool) {
	if c.first != nil && !yield(c.first) {
		return
	}
	maps.Values(c.others)(yield)
}

func (c *Context) list(x *operation) {
	if c.first == nil && x.id.channel != wire.Retiring { // a round outlasts many calls
		c.first = x
		return
	}
	if c.others == nil {
		c.others = map[callID]*operation{}
	}
	c.others[x.id] = x
	c.othersGrew = c.othersGrew || len(c.others) > maxSpares
}

func (c *Context) unlist(x *operation) {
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

// prepare gives the call its place among the collectives. It returns nil if the
// call is not to be started, because it has failed or the key table will start it.
func (c *Context) prepare(k *calls.Call, d *Spec, form wire.Form) *operation {
	x := c.newOperation(k, d, form)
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

func (c *Context) newOperation(k *calls.Call, d *Spec, form wire.Form) *operation {
	r := c.self
	x := r.spare
	if x == nil {
		x = &operation{self: r}
	} else {
		r.spare = x.nextSpare
		r.spares--
	}
	x.Spec = *d
	x.call, x.comm, x.form, k.Work = k, c, form, x
	if d.Uneven.Set && d.Invalid == nil {
		x.viewUneven()
	}
	x.custom = d.runsUserCode()
	k.Signal.RunsOperators = x.custom
	return x
}

// begin makes a collective that has its id a running one, and reports whether it is to be
// started. Otherwise it has ended, with an error of its own or else with the refusal.
func (x *operation) begin(refusal error) bool {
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
	case c.inter && x.Purpose == wire.ForUser:
		err = ErrInter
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
func (x *operation) tooLate() bool {
	return x.comm.scope.Unusable != nil && (!x.call.InBacklog() || x.comm.scope.Revoked || x.comm.scope.Closed)
}

// expects reports whether to keep a collective's message that no receive awaits.
func (c *Context) expects(id callID, source int, theirs *wire.Signature) bool {
	if x := c.find(id); x != nil {
		if !theirs.Matches(&x.signature) {
			x.fail(wire.Mismatch(c.messages.Rank, &x.signature, source, theirs))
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
		_ = c.abort(id, "", wire.Mismatch(c.messages.Rank, ours, source, theirs))
	}
	return false
}

// dropStrays drops the waiting messages of a collective that has failed.
func (c *Context) dropStrays(id callID) {
	for range c.self.Engine.DropStrays(&c.messages.Context, id.channel, id.tag) {
	}
}

// finish ends a collective that has no transfer left.
func (x *operation) finish() {
	c := x.comm
	if c.messages.Holds(x.id.channel) {
		for source, theirs := range c.self.Engine.DropStrays(&c.messages.Context, x.id.channel, x.id.tag) {
			if x.err == nil && !theirs.Matches(&x.signature) {
				x.err = c.abort(x.id, x.Op, wire.Mismatch(c.messages.Rank, &x.signature, source, theirs))
			}
		}
	}
	c.unlist(x)
	if x.id.channel == wire.Retiring {
		c.keys.endRound(x)
		return
	}
	if x.err != nil && x.Keyed {
		c.keys.trouble(x.Key)
	} else if x.Keyed && x.slots != 0 && !x.choice.needsAll {
		c.keys.planAnnouncement()
	}
	mismatch := c.audit.leave(x)
	if mismatch != nil {
		x.err = mismatch // every rank has found it, so none needs a notice
	}
	x.release()
}

// release ends the collective's call with x.err, and keeps x for reuse.
func (x *operation) release() {
	r, k, err := x.self, x.call, x.err
	x.retire()
	if r.spares < maxSpares {
		x.Src, x.Dst, x.Blocks = nil, nil, nil
		if x.Uneven.Set {
			x.Uneven = Uneven{}
		}
		x.call, x.comm, x.err, x.signed = nil, nil, nil, false
		x.hash, x.comparing = 0, false
		if x.behind != nil || x.askers != nil {
			x.inquiries = inquiries{}
		}
		x.nextSpare, r.spare = r.spare, x
		r.spares++
	}
	k.Signal.RunsOperators = false
	k.Finish(err)
}
