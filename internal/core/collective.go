package core

import (
	"context"
	"fmt"

	"golang.org/x/sys/cpu"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/board"
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
)

const (
	maxSpareCollectives = 8
	keptScratchBytes    = 4 << 20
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
	Note
	Kind     sched.Kind
	Root     int
	Count    int
	Element  kernel.Element
	Src, Dst []byte
	InPlace  bool
	Blocks   *Blocks // in place of Src and Dst, where each block has a length of its own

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
	channel wire.Channel
	tag     int64
}

// collectives is a communicator's record of its collectives.
type collectives struct {
	sequence      int64 // of the latest one without a key
	blocking      *collective
	running       map[callID]*collective // the others
	history       [8]pastCall            // by sequence number, modulo the length
	userCalls     uint64
	lastAlgorithm *sched.Algorithm
	aborts
}

type pastCall struct {
	sequence  int64
	signature wire.Signature
}

// collective is one in progress.
type collective struct {
	_ cpu.CacheLinePad
	Collective
	call      *call
	comm      *Comm
	id        callID
	signature wire.Signature
	signed    bool
	err       error
	direct    board.Call
	onBoard   bool
	awaited   int // the rank that it waits for on the board
	executor
	user      userOperator
	nextSpare *collective
	_         cpu.CacheLinePad
}

func (c *Comm) find(id callID) *collective {
	if c.blocking != nil && c.blocking.id == id {
		return c.blocking
	}
	if len(c.running) == 0 {
		return nil
	}
	return c.running[id]
}

// requireContext panics on a nil context while that still leaves the rank's state whole.
func requireContext(ctx context.Context) {
	if ctx == nil {
		panic("troupe: nil context")
	}
}

// Run runs a blocking collective.
func (c *Comm) Run(ctx context.Context, d *Collective) error {
	if c.refuses(&d.Note) {
		return d.refusal()
	}
	requireContext(ctx)
	c.self.Enter()
	defer c.self.Leave()
	return c.run(ctx, d)
}

func (c *Comm) run(ctx context.Context, d *Collective) error {
	k := c.newCall(ctx, &d.Note)
	if x := k.prepare(d, 0); x != nil && x.onBoard {
		x.runOnBoard()
	} else if x != nil {
		x.start()
	}
	k.await()
	err := k.err
	d.algorithm = k.note.algorithm
	k.recycle()
	return err
}

// Start starts a nonblocking collective. It ends the user's call itself.
func (c *Comm) Start(ctx context.Context, d *Collective) *Request {
	if c.refuses(&d.Note) {
		return failedRequest(&d.Note)
	}
	requireContext(ctx)
	defer c.self.showQueued()
	c.self.Enter()
	defer c.self.Leave()
	k := c.newCall(ctx, &d.Note)
	q := k.detach()
	if x := k.prepare(d, wire.Nonblocking); x != nil {
		x.start()
		c.self.Hasten()
	}
	return q
}

// prepare gives the call its place among the collectives. It returns nil if the call has already failed.
func (k *call) prepare(d *Collective, form wire.Form) *collective {
	c := k.comm
	id := callID{wire.Keyed, d.Key}
	if !d.Keyed {
		c.sequence++
		id = callID{wire.Ordered, c.sequence}
	} else if c.running[id] != nil {
		k.finish(fmt.Errorf("%w: a collective with this key is still running", faults.ErrArgument))
		return nil
	}
	x := c.self.newCollective()
	x.Collective = *d
	x.call, x.comm, x.id, k.collective = k, c, id, x
	if d.Custom {
		x.guardOperator()
	}
	exclusive := !d.Keyed && form&wire.Nonblocking == 0
	err := c.admits(k.ctx)
	if exclusive && c.blocking == nil {
		c.blocking = x
	} else {
		if c.running == nil {
			c.running = map[callID]*collective{}
		}
		if c.running[id] = x; exclusive {
			err = errOverlap
		}
	}
	switch {
	case d.Invalid != nil:
		err = d.Invalid
	case c.isInter() && d.purpose == wire.ForUser:
		err = errInter
	case err == nil:
		err = x.choose(form)
	}
	if len(c.known) > 0 {
		if foreseen := c.claim(id); err == nil {
			err = foreseen
		}
	}
	if err != nil {
		x.fail(err)
		x.finish()
		return nil
	}
	x.onBoard = exclusive && x.fitsBoard()
	return x
}

func (r *Rank) newCollective() *collective {
	x := r.spareCollective
	if x == nil {
		return new(collective)
	}
	r.spareCollective = x.nextSpare
	r.spareCollectives--
	return x
}

// finish ends a collective that has no transfer left.
func (x *collective) finish() {
	c, r, k := x.comm, x.comm.self, x.call
	if past := &c.history[x.id.tag&7]; x.signed && !x.Keyed && past.sequence < x.id.tag {
		past.sequence = x.id.tag
		past.signature = x.signature
	}
	if c.context.Holds(x.id.channel) {
		for source, theirs := range r.Engine.DropStrays(&c.context, x.id.channel, x.id.tag) {
			if x.err == nil && *theirs != x.signature {
				x.err = c.abort(x.id, x.Op, wire.Mismatch(c.context.Rank, &x.signature, source, theirs))
			}
		}
	}
	if c.blocking == x {
		c.blocking = nil
	} else if delete(c.running, x.id); len(c.running) == 0 && x.Keyed {
		c.running = nil // a map never shrinks
	}
	err := x.err
	if err != nil && x.Keyed && c.unusable == nil {
		c.foresee(x.id, fmt.Errorf("%w: a collective with this key has already failed: %s", faults.ErrAborted, summary(err)))
	}
	if r.spareCollectives < maxSpareCollectives {
		x.Src, x.Dst, x.Blocks, x.direct.Src, x.direct.Dst = nil, nil, nil, nil, nil
		x.call, x.comm, x.err, x.onBoard, x.signed, x.blocks = nil, nil, nil, false, false, nil
		if len(x.scratch) > keptScratchBytes {
			x.scratch = nil
		}
		x.nextSpare, r.spareCollective = r.spareCollective, x
		r.spareCollectives++
	}
	k.signal.RunsOperators = false
	k.finish(err)
}
