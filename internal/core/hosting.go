package core

import (
	"context"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/link"
	"github.com/troupe/troupe/internal/match"
	"github.com/troupe/troupe/internal/message"
)

// DepositHeld sends an encoded value from a rank to itself, for a caller inside
// the rank's Receive. If it is never delivered, lost is called on another goroutine.
//
// Unlike a send it never polls, which would begin the actor's next message within this one.
func (c *Comm) DepositHeld(data []byte, tag int, lost func()) {
	r := c.self
	m := &Message{Note: Note{Op: "Tell", Peer: c.Rank(), Tag: tag}, Data: data, Element: Value}
	if c.check(context.Background(), m, 0) != nil || len(data) > r.Settings.MaxValue {
		go lost()
		return
	}
	defer r.Hasten()
	var t message.Transfer
	if c.describe(&t, m); r.Engine.SendEager(&t) {
		return
	}
	k := c.newCall(context.Background(), &m.Note)
	k.detach()
	done := make(chan struct{})
	k.done = done
	q := k.request
	k.send(m)
	go func() {
		if <-done; held(c, func() bool { return q.progress().call != nil }) {
			lost()
		}
	}()
}

// PostReceive gives a Receive its place among the receives now, and returns the rest of it, to be called once.
func (c *Comm) PostReceive(ctx context.Context, m *Message) (finish func() error) {
	if c == nil {
		return func() error { return errNilComm }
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

// Suspect counts the process of a member as failed, on the word of something
// that can't be sure. It does nothing if the member is unknown, or in this process.
func (c *Comm) Suspect(job string, rank int, cause string) {
	node := c.self.world.node
	if member := node.Member(link.MemberID{Job: job, Rank: rank}); member != nil {
		node.Lose(member.Process, link.End{Fate: link.Suspected, Cause: cause}, faults.ProcsUnreachable)
	}
}
