package core

import (
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/message"
)

// Most receives get their message soon, in order and as it is. So a receive
// starts as a message.Glance, and becomes a call only if anything else happens
// first: the mailbox then has the rank settle its glances.

const (
	// glancePolls is how long a waiter looks for a glance's message before it posts the receive.
	glancePolls = 256
	maxGlances  = 64
)

// glanceRequest returns the request of the glance that has just been added.
func (r *Rank) glanceRequest() *Request {
	all, place := &r.requests, len(r.glancing)
	if place == len(all.places) {
		all.places = append(all.places, progress{self: r, glances: place + 1})
	}
	q := r.newRequest(&all.places[place])
	r.glancing = append(r.glancing, q)
	return q
}

func glanceComm(g *message.Glance) *Comm { return (*Comm)(g.Context.Host.(*contextHost)) }

// glanceStatus describes the message that a glance has taken.
func glanceStatus(g *message.Glance) Status {
	return status(int(g.Key.Source)-glanceComm(g).remote.first, int(g.Key.Tag), len(g.Data), kernel.Basic(g.Element))
}

// awaitGlances ends the requests of the first so many glances, or else makes them calls.
func (r *Rank) awaitGlances(count int) {
	if r.Glance(count, glancePolls) {
		r.concludeGlances()
	} else {
		r.settleGlances()
	}
}

// concludeGlances ends the requests of the glances that have their messages.
func (r *Rank) concludeGlances() {
	glances := &r.Engine.Glances
	var last *message.Glance
	var success *progress
	for i := r.concluded; i < glances.Taken; i++ {
		if g := &glances.List[i]; last == nil || !g.Resembles(last) {
			last, success = g, r.success(glanceStatus(g))
		}
		r.glancing[i].advance(success)
	}
	r.concluded = glances.Taken
	if r.concluded == len(r.glancing) {
		r.dropGlances()
	}
}

// settleGlances leaves no glance waiting. That of a blocking receive has no request: its caller ends or posts it.
func (r *Rank) settleGlances() {
	if len(r.glancing) == 0 && r.Engine.Glances.Taken > 0 {
		return
	}
	r.concludeGlances()
	for i := r.concluded; i < len(r.glancing); i++ {
		q, g := r.glancing[i], &r.Engine.Glances.List[i]
		c := glanceComm(g)
		m := Message{Note: Note{Op: "Irecv", Peer: int(g.Key.Source) - c.remote.first, Tag: int(g.Key.Tag)}, Data: g.Data, Element: kernel.Basic(g.Element)}
		k := c.newCall(g.Ctx, &m.Note)
		k.request = q
		q.advance(&k.progress)
		k.newOp(&m).Note = receiving
		r.Engine.Receive(k.op)
	}
	r.dropGlances()
}

func (r *Rank) dropGlances() {
	glances := &r.Engine.Glances
	clear(glances.List)
	clear(r.glancing)
	glances.List, glances.Taken, r.glancing, r.concluded = glances.List[:0], 0, r.glancing[:0], 0
}
