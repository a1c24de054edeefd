package core

import (
	"context"

	"github.com/troupe/troupe/internal/match"
	"github.com/troupe/troupe/internal/message"
	"github.com/troupe/troupe/internal/network/membership"
)

// DepositHeld sends an encoded value from a rank to itself, for a caller inside
// the rank's Receive. If it is never received, lost is called on another goroutine.
//
// Unlike a send it never polls, which would begin the actor's next message within this one.
func (c *Comm) DepositHeld(data []byte, tag int, lost func()) {
	r := c.self
	m := &Message{Note: Note{Op: "Tell", Peer: c.Rank(), Tag: tag}, Data: data, Element: Value}
	if c.check(context.Background(), m, 0) != nil || len(data) > r.Settings.MaxValue {
		go lost()
		return
	}
	// An offer, however short, tells whether the value was received.
	m.Mode = message.Synchronous
	op := r.Engine.NewOp()
	c.describe(&op.Transfer, m)
	op.Owner = &deposit{r, lost}
	r.Engine.Offer(op)
	r.Engine.Report()
	r.Hasten()
}

// deposit owns the send of a value that an actor has told a rank. It is no call
// of the program's, so Close neither waits for it nor reports it.
type deposit struct {
	rank *Rank
	lost func()
}

// Completed implements message.Owner.
func (d *deposit) Completed(op *message.Op) {
	if op.Err != nil {
		go d.lost()
	}
	d.rank.Engine.Release(op)
}

func isDeposit(op *message.Op) bool {
	_, is := op.Owner.(*deposit)
	return is
}

// PostReceive gives a Receive its place among the receives now, and returns the rest of it, to be called once.
func (c *Comm) PostReceive(ctx context.Context, m *Message) (finish func() error) {
	if c.refuses(&m.Note) {
		return m.refusal
	}
	r := c.self
	r.Enter()
	defer r.Leave()
	if err := c.check(ctx, m, match.Any); err != nil {
		return func() error { return err }
	}
	k := c.newCall(ctx, &m.Note)
	k.receive(m)
	return func() error { return held(c, func() error { return k.complete(m) }) }
}

// Suspect reports a hint that the process of a member has failed, which its next
// heartbeat clears. It does nothing if the member is unknown, or in this process.
func (c *Comm) Suspect(job string, rank int) {
	node := c.self.world.node
	if member := node.Monitor.Member(membership.MemberID{Job: job, Rank: rank}); member != nil {
		node.Monitor.Suspect(member.Process)
	}
}
