package collective

import (
	"unsafe"

	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
)

// executor is the state of a collective that runs its plan. No step blocks. The plan advances
// when its transfers complete or a board shows what it awaits, on whichever goroutine runs the mailbox.
type executor struct {
	shape     sched.Call
	plan      *sched.Plan
	next      int
	transfers int
	ops       []*message.Op // those started since it last had no transfer
	checking  bool          // it is in the round that the pedantic variable adds
	inline    bool          // a blocking call's own goroutine is advancing it, and will then wait for it

	scratch []byte
	blocks  [][]byte // the scratch of a collective with Blocks
	held    [][]byte // from the pool
	uneven  Blocks

	posting
	wait   wait
	wakeUp message.Op
}

func (x *operation) start() {
	x.buildFirst()
	x.advanceHere()
}

func (x *operation) buildFirst() {
	x.checking = x.self.Settings.Pedantic && x.Kind != sched.Barrier
	if x.checking { // a barrier completes only if every rank's signature is the same
		x.build(sched.Of(sched.Barrier)[0], &sched.Call{Kind: sched.Barrier, Rank: x.shape.Rank, Size: x.shape.Size})
	} else {
		x.buildChosen()
	}
}

func (x *operation) buildChosen() {
	if x.choice.planned {
		x.beginPlan(x.shape.Sharing)
		return
	}
	x.build(x.Chosen, &x.shape)
	x.choice.planned = true
}

// build makes a plan the current one. The collective holds it until it needs another, which may be in a later call.
func (x *operation) build(algorithm *sched.Algorithm, shape *sched.Call) {
	if x.plan != nil {
		x.plan.Release()
	}
	x.plan, x.choice.planned = x.self.plans.Plan(algorithm, shape), false
	x.beginPlan(shape.Sharing)
}

func (x *operation) beginPlan(sharing sched.Sharing) {
	x.next, x.team = 0, nil
	if c := x.comm; x.plan.Posts && sharing != sched.SharesNothing {
		if c.team == nil {
			c.makeTeam()
		}
		x.team = c.team
		x.name.Context, x.name.Tag, x.name.Source, x.name.Channel = c.messages.ID, x.id.tag, int32(c.messages.Rank), x.id.channel
		x.origin = x.name.Origin()
	}
	switch {
	case x.plan.Scratch == 0:
	case x.Blocks != nil:
		x.blocks = append(x.blocks[:0], make([][]byte, x.plan.Scratch)...)
	default:
		x.scratch = x.hold(x.plan.Scratch * x.Element.Size)
	}
}

// retire gives back all that the call has taken to run its plans.
func (x *operation) retire() {
	if x.Blocks != nil {
		if x.err == nil {
			x.deliverUneven()
		}
		clear(x.uneven.Src)
		clear(x.uneven.Dst)
		clear(x.blocks)
	}
	if len(x.held) > 0 || x.outbox != nil {
		pool := &x.self.pool
		for _, buffer := range x.held {
			pool.put(buffer)
		}
		pool.put(x.outbox)
		clear(x.held)
		x.held, x.scratch, x.outbox = x.held[:0], nil, nil
	}
	if len(x.operands) > 0 {
		x.dropOperands()
	}
	x.team, x.slots, x.taken, x.landing, x.inline = nil, 0, 0, false, false
	x.wait.partner, x.wait.left, x.wait.givenUp = nil, false, false
}

// advance takes steps until one has to wait.
func (x *operation) advance() {
	if x.wait.kind != forNothing {
		x.self.waiters.remove(x)
	}
	for x.err == nil {
		if steps := x.plan.Steps; x.next < len(steps) {
			if !x.take(&steps[x.next]) {
				break
			}
			x.next++
		} else if x.transfers > 0 || x.lends && !x.loansReturned() {
			break
		} else if x.checking || x.needsReview() {
			x.nextPhase()
		} else {
			x.finish()
			return
		}
	}
	x.inline = false
	if x.err == nil {
		return
	}
	x.endLoans()
	if x.transfers == 0 {
		x.finish()
	}
}

// nextPhase builds the plan that follows the one which has ended.
func (x *operation) nextPhase() {
	if x.checking {
		x.checking = false
		x.buildChosen()
	} else {
		x.beginReview()
	}
}

// take takes a step, or goes on with it, and reports whether it has ended.
func (x *operation) take(step *sched.Step) bool {
	switch step.Action {
	case sched.Post, sched.Lend:
		return x.post(step)
	case sched.Read:
		return x.read(step)
	case sched.Fold:
		return x.fold(step)
	case sched.Send:
		x.send(x.payload(step.From), step.Peer)
	case sched.Recv:
		x.receive(step.To, step.Peer, 0)
	case sched.Copy:
		x.copy(step.To, step.From)
	case sched.Pack, sched.Unpack:
		step.Pieces(x.copy)
	case sched.Combine:
		if !x.mayCombine() {
			return false
		}
		x.combine(step)
	case sched.Move, sched.MoveBackward:
		x.move(step)
	case sched.WriteHeader:
		x.Subdomain.WriteHeader(x.memory(step.To))
	case sched.CheckHeader:
		x.checkHeader(step)
	case sched.Wait:
		return x.transfers == 0 && (!x.lends || x.loansReturned())
	}
	return true
}

// mayCombine reports whether this goroutine may run the operator. If not, another goes on with the plan.
func (x *operation) mayCombine() bool {
	if x.custom && !x.self.MayRunOperators() {
		x.advanceAside()
		return false
	}
	return true
}

func (x *operation) memory(s sched.Span) []byte {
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

func (x *operation) copy(to, from sched.Span) {
	if x.Blocks == nil {
		copy(x.memory(to), x.memory(from))
		return
	}
	for i, block := range x.blocksOf(from) {
		x.setBlock(to, i, block)
	}
}

// payload returns a span as it travels in a message.
func (x *operation) payload(s sched.Span) []byte {
	if x.Blocks != nil {
		return x.pack(x.blocksOf(s))
	}
	return x.memory(s)
}

func (x *operation) describe(t *message.Transfer, peer int) {
	t.Context, t.Partner, t.Channel, t.Tag = &x.comm.messages.Context, x.comm.messages.Partner(peer), x.id.channel, x.id.tag
	t.Element, t.Signature = x.Element, &x.signature
}

// noTarget is the Note of an Op that leaves nothing to be done. Another's is the number of its Recv, or the member in a Read.
const noTarget = -1

func (x *operation) newOp(note int) *message.Op {
	op := x.self.Engine.NewOp()
	op.Owner, op.Note = x, note
	if x.transfers == 0 {
		x.ops = x.ops[:0]
	}
	x.ops = append(x.ops, op)
	x.transfers++
	return op
}

func (x *operation) send(data []byte, peer int) {
	var t message.Transfer
	x.describe(&t, peer)
	t.Data = data
	if engine := &x.self.Engine; !engine.SendEager(&t) {
		op := x.newOp(noTarget)
		op.Transfer = t
		engine.Offer(op)
	}
}

func (x *operation) receiveInto(data []byte, peer int) {
	op := x.newOp(noTarget)
	x.describe(&op.Transfer, peer)
	op.Data = data
	x.self.Engine.Receive(op)
}

// receive starts to fill a span of the current step, which is a Recv, or a Read from a member.
func (x *operation) receive(to sched.Span, peer, member int) {
	if x.Blocks == nil {
		x.receiveInto(x.memory(to), peer)
		return
	}
	op := x.newOp(x.next)
	if x.landing {
		op.Note = member
	}
	x.describe(&op.Transfer, peer)
	op.Mode = message.Allocate
	if x.Element.IsValue() {
		op.Limit = packedLimit(to.Len, x.self.Settings.MaxValue)
	}
	x.self.Engine.Receive(op)
}

// target returns the blocks that a receive is for. A Read stays the current step until its receives have ended.
func (x *operation) target(op *message.Op) sched.Span {
	if x.landing {
		step := &x.plan.Steps[x.next]
		return step.Layout.Part(step.To, op.Note)
	}
	return x.plan.Steps[op.Note].To
}

func (x *operation) combine(step *sched.Step) {
	returned := false
	defer func() {
		if !returned {
			x.operatorFailed(recover())
		}
	}()
	weights := kernel.Weights{A: int(step.Weights[0]), B: int(step.Weights[1]), All: x.shape.Size}
	if x.Blocks != nil {
		x.mergeBlocks(step, weights)
	} else if to := x.memory(step.To); len(to) > 0 {
		x.apply(unsafe.Pointer(&to[0]), unsafe.Pointer(&x.memory(step.From)[0]), unsafe.Pointer(&x.memory(step.With)[0]), step.To.Len, weights)
	}
	returned = true
}

// Completed implements message.Owner.
func (x *operation) Completed(op *message.Op) {
	if op == &x.wakeUp {
		x.transfers--
		x.advance()
		return
	}
	err := op.Err
	if err != nil {
		err = x.explain(op)
	} else if op.Note != noTarget {
		err = x.unpack(x.target(op), op.Data)
	}
	x.self.Engine.Release(op)
	x.hash = 0 // a receive may have changed the signature's digests
	if err != nil {
		x.fail(err)
	}
	x.transfers--
	if x.transfers == 0 {
		x.advance()
	}
}

// fail makes the collective end with an error, once its transfers have. It tells the members.
func (x *operation) fail(cause error) {
	switch {
	case x.deferred != 0:
		x.comm.keys.dropDeferred(x, cause)
	case x.err == nil:
		x.stop(x.comm.abort(x.id, x.Op, cause))
	}
}

// Cancel is fail for a cause on this rank's side: its context, or its closing. A round that retires
// keys goes on unless the rank has failed, since the members must all get its result or none.
func (x *operation) Cancel(cause error) {
	if x.Purpose != wire.ForKeys || x.self.failed() {
		x.fail(cause)
	}
}

// stop is fail for a cause that the members know.
func (x *operation) stop(cause error) {
	if x.err != nil {
		return
	}
	x.err = cause
	x.wake()
	for _, op := range x.ops {
		if op.Owner == x && !op.Done { // else it has ended, and may be another call's by now
			x.self.Engine.Cancel(op, cause)
		}
	}
}
