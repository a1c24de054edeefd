package core

import (
	"fmt"
	"unsafe"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/network/transport/ring"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
)

// executor is the state of a collective that runs a schedule over messages.
// It advances whenever its transfers complete, on whichever goroutine runs the mailbox.
type executor struct {
	shape    sched.Call
	schedule sched.Schedule
	// The schedule is kept for the next collective, which is often the same.
	built     sched.Call
	builtBy   *sched.Algorithm
	next      int
	transfers int
	ops       []*message.Op // those started since it last had no transfer
	checking  bool          // it is in the round that the pedantic variable adds
	scratch   []byte
	blocks    [][]byte // the scratch of a collective with Blocks
}

func (x *collective) start() {
	x.buildFirst()
	x.advanceHere()
}

func (x *collective) buildFirst() {
	if x.checking = x.comm.self.Settings.Pedantic && x.Kind != sched.Barrier; x.checking {
		// A barrier completes only if every rank's signature is the same.
		x.build(sched.Of(sched.Barrier)[0], &sched.Call{Kind: sched.Barrier, Rank: x.shape.Rank, Size: x.shape.Size})
	} else {
		x.build(x.Chosen, &x.shape)
	}
}

func (x *collective) build(algorithm *sched.Algorithm, shape *sched.Call) {
	if x.next = 0; x.builtBy != algorithm || x.built != *shape {
		x.builtBy, x.built = algorithm, *shape
		algorithm.Build(&x.built, &x.schedule)
	}
	if x.Blocks != nil {
		x.blocks = make([][]byte, x.schedule.Scratch)
	} else if bytes := x.schedule.Scratch * x.Element.Size; bytes > len(x.scratch) {
		x.scratch = ring.Allocate(bytes)
	}
}

// advance takes steps until one has to wait.
func (x *collective) advance() {
	for x.err == nil {
		if x.next == len(x.schedule.Steps) {
			if x.transfers > 0 || !x.nextPhase() {
				break
			}
			continue
		}
		step := &x.schedule.Steps[x.next]
		if step.Action == sched.Wait && x.transfers > 0 {
			return
		}
		if x.Custom && step.Action == sched.Combine && !x.comm.self.MayRunOperators() {
			x.advanceAside()
			return
		}
		x.next++
		x.take(step)
	}
	if x.transfers == 0 {
		x.finish()
	}
}

// nextPhase builds the schedule that follows the one which has ended, and reports whether there is one.
func (x *collective) nextPhase() bool {
	switch {
	case x.checking:
		x.checking = false
		x.build(x.Chosen, &x.shape)
	case x.needsReview():
		x.beginReview()
	default:
		return false
	}
	return true
}

func (x *collective) take(step *sched.Step) {
	switch step.Action {
	case sched.Send:
		x.send(step)
	case sched.Recv:
		x.receive(step)
	case sched.Copy:
		if x.Blocks != nil {
			copy(x.blocksOf(step.To), x.blocksOf(step.From))
		} else if step.To != step.From {
			copy(x.memory(step.To), x.memory(step.From))
		}
	case sched.Combine:
		x.combine(step)
	case sched.Wait:
	}
}

func (x *collective) memory(s sched.Span) []byte {
	buffer := x.scratch
	switch {
	case s.Len == 0:
		return nil
	case s.Buffer == sched.Src:
		buffer = x.Src
	case s.Buffer == sched.Dst:
		buffer = x.Dst
	}
	return buffer[s.Offset*x.Element.Size:][:s.Len*x.Element.Size]
}

func (x *collective) describe(t *message.Transfer, peer int) {
	t.Context, t.Partner, t.Channel, t.Tag = &x.comm.context.Context, x.comm.context.Partner(peer), x.id.channel, x.id.tag
	t.Element, t.Signature = x.Element, &x.signature
}

func (x *collective) newOp(note int) *message.Op {
	op := x.comm.self.Engine.NewOp()
	op.Owner, op.Note = x, note
	if x.transfers == 0 {
		x.ops = x.ops[:0]
	}
	x.ops = append(x.ops, op)
	x.transfers++
	return op
}

// aSend is the Note of a send's Op. A receive's is the number of its step.
const aSend = -1

func (x *collective) send(step *sched.Step) {
	var t message.Transfer
	if x.describe(&t, step.Peer); x.Blocks != nil {
		t.Data = pack(x.blocksOf(step.From))
	} else {
		t.Data = x.memory(step.From)
	}
	if engine := &x.comm.self.Engine; !engine.SendEager(&t) {
		op := x.newOp(aSend)
		op.Transfer = t
		engine.Offer(op)
	}
}

func (x *collective) receive(step *sched.Step) {
	op := x.newOp(x.next - 1)
	if x.describe(&op.Transfer, step.Peer); x.Blocks == nil {
		op.Data = x.memory(step.To)
	} else if op.Mode = message.Allocate; x.Element.IsValue() {
		op.Limit = packedLimit(step.To.Len, x.comm.self.Settings.MaxValue)
	}
	x.comm.self.Engine.Receive(op)
}

func (x *collective) combine(step *sched.Step) {
	returned := false
	defer func() {
		if !returned {
			x.operatorFailed(recover())
		}
	}()
	if x.Blocks != nil {
		x.mergeBlocks(step)
	} else if to := x.memory(step.To); len(to) > 0 {
		x.Apply(unsafe.Pointer(&to[0]), unsafe.Pointer(&x.memory(step.From)[0]), unsafe.Pointer(&x.memory(step.With)[0]), step.To.Len)
	}
	returned = true
}

// operatorFailed makes an operator's panic the collective's error, since it may run on any goroutine.
func (x *collective) operatorFailed(reason any) {
	if reason != nil {
		x.fail(fmt.Errorf("%w: operator %q panicked: %v", faults.ErrArgument, x.Operator, reason))
		return
	}
	x.comm.self.RunsOperators = false
	x.fail(fmt.Errorf("%w: operator %q called runtime.Goexit", faults.ErrArgument, x.Operator))
	if endpoint := x.comm.self.Endpoint; x.transfers == 0 && !x.onBoard {
		endpoint.Post(x.advance)
	} else {
		endpoint.Post(func() {}) // another goroutine has to run the mailbox now
	}
}

// Completed implements message.Owner.
func (x *collective) Completed(op *message.Op) {
	err := op.Err
	if err == nil && x.Blocks != nil && op.Note != aSend {
		err = unpack(x.blocksOf(x.schedule.Steps[op.Note].To), op.Data)
	}
	x.comm.self.Engine.Release(op)
	if err != nil {
		x.fail(err)
	}
	if x.transfers--; x.transfers == 0 {
		x.advance()
	}
}

// fail makes the collective end with an error, once its transfers have. It tells the members.
func (x *collective) fail(cause error) {
	switch {
	case x.deferred != 0:
		x.comm.keys.dropDeferred(x, cause)
	case x.err == nil:
		x.stop(x.comm.abort(x.id, x.Op, cause))
	}
}

// cancel is fail for a cause on this rank's side: its context, or its closing. A round that retires
// keys goes on unless the rank has failed, since the members must all get its result or none.
func (x *collective) Cancel(cause error) {
	if x.purpose != wire.ForKeys || x.comm.self.cause != nil {
		x.fail(cause)
	}
}

// stop is fail for a cause that the members know.
func (x *collective) stop(cause error) {
	if x.err != nil {
		return
	}
	x.err = cause
	if r := x.comm.self; x.onBoard {
		r.Nudge()
	} else if x.transfers > 0 {
		r.Engine.CancelIf(cause, func(op *message.Op) bool { return op.Owner == x })
	}
}
