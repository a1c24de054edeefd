package collective

import (
	"unsafe"

	"github.com/troupe/troupe/internal/board"
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
)

// tileBytes of partial results stay in the first-level cache while each member's operand is folded in.
const tileBytes = 8 << 10

// fold gathers the operands, which stay valid until they are acknowledged, and combines them once it has all.
func (x *operation) fold(step *sched.Step) bool {
	if cap(x.operands) < step.End {
		x.operands = make([]operand, step.End+2)[1:] // the margins keep other ranks' memory off these cache lines
	}
	operands, to := x.operands[:step.End], x.Dst
	if x.Blocks == nil {
		to = x.memory(step.To)
	}
	length := len(to)
	x.operands = operands
	for ; x.taken < len(operands); x.taken++ {
		o := &operands[x.taken]
		if x.taken == x.plan.Member {
			o.data, o.post = x.payload(step.From), board.Post{}
			continue
		}
		post, where := x.locate(step, x.taken)
		o.post = post
		switch {
		case where == missing:
			return false
		case where == inMessage:
			o.data = x.self.pool.get(length)
			x.landing, x.inboxes = true, append(x.inboxes, o.data)
			x.receiveInto(o.data, x.rankOf(x.taken))
		case post.Lent():
			x.borrows = true
		default:
			o.data = x.stagedOperand(post.Data(), step.Offset)
			if len(o.data) < length {
				x.fail(wire.Left(x.rankOf(x.taken)))
				return false
			}
		}
	}
	if !x.landed() || x.custom && !x.mayCombine() {
		return false
	}
	if length > 0 {
		x.combineOperands(to, step.Offset)
	}
	for member := range operands {
		if post := operands[member].post; post.Found() && !post.Acknowledge() {
			x.fail(errEvicted)
		}
	}
	x.taken, x.landing = 0, false
	x.dropOperands()
	return true
}

// stagedOperand returns a post's data from an offset in the plan's elements, which may be blocks.
func (x *operation) stagedOperand(staged []byte, offset int) []byte {
	if x.Blocks != nil {
		block, _ := stagedBlock(staged, offset) // one that is missing is too short
		return block
	}
	return staged[min(offset*x.Element.Size, len(staged)):]
}

func (x *operation) combineOperands(to []byte, offset int) {
	returned := false
	defer func() {
		if !returned {
			x.unpinOperands()
			x.operatorFailed(recover())
		}
	}()
	if x.borrows {
		x.combineBorrowed(to, offset)
	} else {
		x.applyInOrder(to, 0)
	}
	returned = true
}

// combineBorrowed takes a chunk at a time, so that a lender that has to leave doesn't wait long.
func (x *operation) combineBorrowed(to []byte, offset int) {
	chunk := max(x.self.Settings.DirectChunk/x.Element.Size, 1) * x.Element.Size
	for done := 0; done < len(to); done += chunk {
		for member := range x.operands {
			o := &x.operands[member]
			if !o.post.Found() || !o.post.Lent() {
				continue
			}
			o.loan = o.post.Pin()
			if o.loan == nil {
				x.unpinOperands()
				x.fail(wire.Left(x.rankOf(member)))
				return
			}
			if x.Blocks != nil {
				o.data = o.loan.Blocks[offset]
			} else {
				o.data = o.loan.Data[offset*x.Element.Size:]
			}
		}
		x.applyInOrder(to[done:min(done+chunk, len(to))], done)
		x.unpinOperands()
	}
}

func (x *operation) unpinOperands() {
	for i := range x.operands {
		if o := &x.operands[i]; o.loan != nil {
			o.loan.Unpin()
			o.loan, o.data = nil, nil
		}
	}
}

// dropOperands lets go of all memory but the boards'.
func (x *operation) dropOperands() {
	if own := x.plan.Member; own < len(x.operands) {
		x.operands[own].data = nil
	}
	if len(x.inboxes) > 0 {
		for _, inbox := range x.inboxes {
			x.self.pool.put(inbox)
		}
		clear(x.inboxes)
		clear(x.operands)
		x.inboxes = x.inboxes[:0]
	}
	x.operands, x.borrows = x.operands[:0], false
}

// applyInOrder sets to, which may be one of the operands, to their left fold from an offset on.
func (x *operation) applyInOrder(to []byte, offset int) {
	operands, size := x.operands, x.Element.Size
	last := len(operands) - 1
	after := func(folded int) kernel.Weights { return kernel.Weights{A: folded, B: 1, All: x.shape.Size} }
	switch last {
	case 0:
		copy(to, operands[0].data[offset:])
		return
	case 1:
		x.apply(unsafe.Pointer(&to[0]), unsafe.Pointer(&operands[0].data[offset]), unsafe.Pointer(&operands[1].data[offset]), len(to)/size, after(1))
		return
	}
	width := min(max(tileBytes/size, 1)*size, len(to))
	r := x.self
	if len(r.tile) < width {
		r.tile = make([]byte, max(width, 128))
	}
	tile := unsafe.Pointer(&r.tile[0])
	for done := 0; done < len(to); done += width {
		count, sum := min(width, len(to)-done)/size, unsafe.Pointer(&operands[0].data[offset+done])
		for i := 1; i < last; i++ {
			x.apply(tile, sum, unsafe.Pointer(&operands[i].data[offset+done]), count, after(i))
			sum = tile
		}
		x.apply(unsafe.Pointer(&to[done]), sum, unsafe.Pointer(&operands[last].data[offset+done]), count, after(last))
	}
}
