package core

import (
	"context"
	"runtime"

	"github.com/troupe/troupe/internal/board"
	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/network/transport"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
	"github.com/troupe/troupe/internal/sys"
)

// boardSpins is how often a rank with a CPU of its own reads a word of the board before it polls its mailbox too.
const boardSpins = 64

// findSeat gives the members a board if they all can have one. It is collective,
// and takes the mailbox. Without a board, direct algorithms run over messages.
func (c *Comm) findSeat(ctx context.Context, purpose wire.Purpose) {
	r := c.self
	if !c.direct || len(c.members) == 1 {
		return
	}
	r.Enter()
	id := mix(mix(c.family.id.context, c.family.id.group), uint64(c.sequence)) | 1
	shares := r.Endpoint.Shares(c.members)
	r.Leave()
	var b *board.Board
	var memory []byte
	switch shares {
	case transport.SharesAddresses:
		b = c.localBoard(id)
	case transport.SharesSegments:
		size := len(c.members)
		chunk := board.SharedChunk(size, r.world.settings.DirectChunk)
		var err error
		if memory, err = r.world.node.MapSegment(ctx, c.members[0].Process, id, board.Bytes(size, chunk)); err == nil {
			b = board.InSegment(memory, size, chunk)
		}
	}
	if b != nil {
		b.Arrive()
	}
	r.Enter()
	defer r.Leave()
	barrier := internal(sched.Barrier, purpose)
	barrier.unaudited = true
	_ = c.run(ctx, barrier) // it only gives the others time to arrive
	release := func() {}
	if c.context.Rank == 0 {
		release = r.world.node.WithdrawSegment(id)
	}
	c.unmapBoard = func() {
		if release(); memory != nil {
			sys.Unmap(memory)
		}
	}
	if b != nil && b.Decide() && !c.closed {
		c.sit(b)
	} else {
		c.stand()
	}
}

// localBoard returns the board that this process's members have under an id.
func (c *Comm) localBoard(id uint64) *board.Board {
	w, f := c.self.world, c.family
	w.mu.Lock()
	defer w.mu.Unlock()
	if f.board == nil || f.boardID != id {
		f.board, f.boardID = board.InProcess(len(c.members), w.settings.DirectChunk), id
	}
	return f.board
}

func (c *Comm) sit(b *board.Board) {
	if len(c.members) == 1 {
		return
	}
	c.seat = b.Seat(c.context.Rank, (*boardWaiter)(c))
	c.seat.Sharer = c.self.Endpoint.NewSharer()
	if c.self.Endpoint.Polling() != transport.PollCrowded && c.self.member.Process.Ranks <= runtime.GOMAXPROCS(0) {
		c.seat.Spins = boardSpins
	}
}

// stand gives up the board, on which no collective may be running.
func (c *Comm) stand() {
	if c.seat = nil; c.unmapBoard != nil {
		c.unmapBoard()
		c.unmapBoard = nil
	}
}

func (x *collective) fitsBoard() bool {
	seat := x.comm.seat
	if seat == nil || !x.Chosen.Direct() || x.Blocks != nil || x.comm.self.Settings.Pedantic {
		return false
	}
	d := &x.direct
	d.Sequence, d.Signature, d.Kind, d.Root, d.Apply = x.id.tag, &x.signature, x.Kind, x.Root, x.Apply
	d.BlockBytes, d.ElementBytes, d.Src, d.Dst, d.InPlace = x.Count*x.Element.Size, x.Element.Size, x.Src, x.Dst, x.InPlace
	if x.hash == 0 {
		x.hash = x.signature.Hash()
	}
	d.Hash = x.hash
	return seat.Fits(d)
}

func (x *collective) runOnBoard() {
	seat, returned := x.comm.seat, false
	defer func() {
		if !returned {
			x.operatorFailed(recover())
		}
		seat.End()
		if x.err != nil || !x.needsReview() {
			x.finish()
			return
		}
		x.onBoard = false
		x.beginReview()
		x.advanceHere()
	}()
	if err := seat.Run(&x.direct); err != nil {
		x.fail(err)
	}
	returned = true
}

// boardWaiter is a Comm as its seat sees it.
type boardWaiter Comm

func (w *boardWaiter) Await(peer int) error {
	c := (*Comm)(w)
	x := c.blocking
	x.awaited = peer
	err := c.self.Await(x.call.Ctx, &x.call.Signal, w)
	switch {
	case x.err != nil:
		return x.err
	case c.seat.Met():
		return nil
	case err != nil:
		return err
	}
	return w.awaitedPartner().Gone()
}

// awaitedPartner is nil until the wait has lasted, so that a collective opens no link that it doesn't need.
func (w *boardWaiter) awaitedPartner() *message.Partner {
	return w.context.RecentPartner(w.blocking.awaited)
}

func (w *boardWaiter) Met() bool {
	if w.seat.Met() || w.blocking.err != nil {
		return true
	}
	p := w.awaitedPartner()
	return p != nil && p.Gone() != nil
}

func (w *boardWaiter) Sleep() {
	c := (*Comm)(w)
	c.self.Engine.Watch(&c.context.Context, c.context.Partner(c.blocking.awaited))
	c.seat.Sleep()
}

func (w *boardWaiter) Kick(peer int) {
	w.self.Engine.Tell((*Comm)(w).context.Partner(peer).Peer, wire.Header{Kind: wire.Kick, Context: w.context.ID}, nil)
}
