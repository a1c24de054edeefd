package collective

import (
	"fmt"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/board"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
	"github.com/troupe/troupe/internal/sys"
)

// This file has the steps that post, read and fold. Each reports whether it has ended. If not,
// the call has failed, or it is taken again once a transfer has ended or the call has been woken.
//
// The poster alone chooses how a post travels: on its board, or as a message to each reader. So
// a reader looks at the board first, and then for a message. A message of a later round
// can't be taken for this one's, since the poster stamped the slot before it sent that.

var errEvicted = fmt.Errorf("%w: another rank has taken this one for failed", faults.ErrProcFailed)

// posting is the state of those steps.
type posting struct {
	team   *team // nil if the plan expects no shared memory
	name   board.Call
	origin board.Origin // the name's
	slots  board.Slots  // in which it has posted
	lends  bool         // it may have something on loan

	taken   int  // how many of the step's members it has dealt with
	landing bool // the step has started a receive
	outbox  []byte

	// These are about the Fold in progress.
	operands []operand // by member
	inboxes  [][]byte  // of the operands that come as messages
	borrows  bool      // some operand is on loan
}

// operand is one member's part of a fold.
type operand struct {
	data []byte      // of one on loan, only while that is pinned
	post board.Post  // zero unless it is on a board
	loan *board.Loan // while it is pinned
}

// rankOf returns the rank of a member of the plan's team.
func (x *operation) rankOf(member int) int {
	if x.plan.Team != nil {
		return x.plan.Team[member]
	}
	return member
}

func (x *operation) post(step *sched.Step) bool {
	t := x.team
	if t == nil || !t.posts {
		return x.postByMessage(step)
	}
	poster, readers := t.poster, t.peers[step.First:step.End]
	bytes := packedLen(step) * x.Element.Size
	if x.Blocks != nil {
		bytes = x.stagedBlockBytes(step)
	}
	lends := step.Action == sched.Lend && bytes > sched.CopiedBytes && poster.Lends() && x.mayWaitForReaders(bytes)
	if lends {
		bytes = 0
	}
	if !poster.Reaches(readers) || bytes > poster.MostBytes() {
		return x.postByMessage(step)
	}
	at, hashes := x.origin.At(step.Round, step.Peer), board.Hashes{Whole: x.signatureHash(), Lasting: x.lastingHash()}
	room, ok := poster.Reserve(at, bytes)
	switch {
	case !ok:
		return !x.awaitRoom(poster.Obstacles(at)) && x.postByMessage(step)
	case lends && x.Blocks != nil:
		poster.Lend(at, nil, x.blocksOf(step.From))
	case lends:
		poster.Lend(at, x.memory(step.From), nil)
	case x.Blocks != nil:
		x.stageBlocks(room, step)
	case bytes <= sched.CopiedBytes && step.Layout.Stride == 0:
		copy(room, x.memory(step.From))
	default:
		x.stage(room, step)
	}
	poster.Publish(at, &x.name, &x.signature, hashes, readers)
	x.slots |= at.Slot()
	x.lends = x.lends || lends
	return true
}

// mayWaitForReaders reports whether a loan is worth the wait for its return. A rank that needs
// nothing of its readers goes on without them if its data is as short as an eager message.
func (x *operation) mayWaitForReaders(bytes int) bool {
	return x.choice.needsAll || bytes > x.self.Settings.EagerLimit
}

// packedLen is the length of a post whose parts lie one after another.
func packedLen(step *sched.Step) int {
	if step.Layout.Stride == 0 {
		return step.From.Len
	}
	return min(step.End*step.Layout.Len, step.From.Len)
}

// stage copies the readers' parts of a post into room, one after another.
func (x *operation) stage(room []byte, step *sched.Step) {
	if step.Layout.Stride == 0 {
		x.copyToShare(room, x.memory(step.From))
		return
	}
	for member := step.First; member < step.End; member++ {
		if part := step.Layout.Part(step.From, member); member != x.plan.Member && part.Len > 0 {
			x.copyToShare(room[member*step.Layout.Len*x.Element.Size:], x.memory(part))
		}
	}
}

func (x *operation) copyToShare(to, from []byte) {
	if x.team == nil {
		copy(to, from)
	} else {
		x.team.poster.Sharer.Copy(to, from)
	}
}

// postByMessage sends each reader its part. A Post must leave its span free, so it sends from a copy.
func (x *operation) postByMessage(step *sched.Step) bool {
	if step.Action == sched.Post {
		if x.transfers > 0 {
			return false // an earlier round may still be using the outbox
		}
		pool := &x.self.pool
		pool.put(x.outbox)
		x.outbox = pool.get(packedLen(step) * x.Element.Size)
		x.stage(x.outbox, step)
	}
	packed := sched.Layout{Stride: step.Layout.Len, Len: step.Layout.Len}
	for member := step.First; member < step.End; member++ {
		switch {
		case member == x.plan.Member:
		case step.Action == sched.Post:
			part, size := packed.Part(sched.Span{Len: packedLen(step)}, member), x.Element.Size
			x.send(x.outbox[part.Offset*size:][:part.Len*size], x.rankOf(member))
		default:
			x.send(x.payload(step.Layout.Part(step.From, member)), x.rankOf(member))
		}
	}
	return true
}

// loansReturned reports whether all that the call has lent has been read, and then takes it back.
func (x *operation) loansReturned() bool {
	poster := x.team.poster
	unread, reader := poster.Unread(poster.Loans(&x.name))
	for spins := x.spins(); reader != nil && spins > 0; spins-- {
		sys.Pause()
		unread, reader = poster.Unread(unread)
	}
	if reader != nil {
		x.awaitReaders(unread, reader)
		return false
	}
	x.endLoans()
	return true
}

func (x *operation) endLoans() {
	if x.lends {
		x.lends = false
		x.team.poster.EndLoans(x.team.poster.Loans(&x.name))
	}
}

// Where a member's post is.
const (
	missing = iota // the call now waits for it, or has failed
	onBoard
	inMessage
)

func (x *operation) locate(step *sched.Step, member int) (post board.Post, where int) {
	if x.team == nil {
		return post, inMessage
	}
	peer, at := x.team.peers[member], x.origin.At(step.Round, step.Peer)
	post, found := peer.Find(at)
	if !found {
		if context := &x.comm.messages.Context; context.Holds(x.id.channel) && context.Queued(x.id.channel, x.rankOf(member), x.id.tag) {
			return board.Post{}, inMessage
		}
		for spins := x.spins(); !found && spins > 0; spins-- {
			sys.Pause()
			post, found = peer.Find(at)
		}
	}
	switch {
	case !found:
		x.awaitPost(member, at)
		return post, missing
	case post.Hash() != x.signatureHash() && !x.meet(post, member):
		return post, missing
	}
	return post, onBoard
}

// spins is how often to look for a post before waiting. Only a caller that has nothing else to do looks twice.
func (x *operation) spins() int {
	if x.inline && x.team.posts {
		return x.team.spins
	}
	return 0
}

// meet compares the signature of a post whose hash differs, and reports whether it is of the same call.
func (x *operation) meet(post board.Post, member int) bool {
	theirs := post.Signature()
	x.hash = 0 // Meet may change the digests
	if !x.signature.Meet(&theirs) {
		x.fail(wire.Mismatch(x.comm.messages.Rank, &x.signature, x.rankOf(member), &theirs))
	}
	return x.err == nil
}

// landed reports whether the step's receives have ended.
func (x *operation) landed() bool { return x.err == nil && (!x.landing || x.transfers == 0) }

func (x *operation) read(step *sched.Step) bool {
	for count := step.End - step.First; x.taken < count && x.err == nil; x.taken++ {
		member := step.First
		if count > 1 { // each rank begins after itself, so that none is everyone's first
			member = (x.plan.Member + 1 + x.taken) % count
		}
		if member == x.plan.Member {
			continue
		}
		to := step.Layout.Part(step.To, member)
		switch post, where := x.locate(step, member); {
		case where == missing:
			return false
		case where == inMessage:
			x.landing = true
			x.receive(to, x.rankOf(member), member)
		case x.Blocks != nil:
			x.conclude(post, member, x.readBlocks(to, post, step.Offset))
		default:
			x.conclude(post, member, x.readPost(x.memory(to), post, step.Offset*x.Element.Size))
		}
	}
	if !x.landed() {
		return false
	}
	x.taken, x.landing = 0, false
	return true
}

// conclude acknowledges a post, and fails the call unless all of it could be read.
func (x *operation) conclude(post board.Post, member int, whole bool) {
	if !post.Acknowledge() {
		x.fail(errEvicted)
	} else if !whole {
		x.fail(wire.Left(x.rankOf(member)))
	}
}

// readPost fills to from an offset in a post, and reports whether it could.
func (x *operation) readPost(to []byte, post board.Post, offset int) bool {
	if !post.Lent() {
		data := post.Data()
		return len(to) == 0 || offset+len(to) <= len(data) && copy(to, data[offset:]) > 0
	}
	for chunk := x.self.Settings.DirectChunk; len(to) > 0; {
		loan := post.Pin()
		if loan == nil {
			return false
		}
		copied := copy(to[:min(len(to), chunk)], loan.Data[offset:])
		loan.Unpin()
		to, offset = to[copied:], offset+copied
	}
	return true
}
