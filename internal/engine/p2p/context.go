// Package p2p is the one way in which a user's message is sent and received, for any
// element type, blocking or not. It checks a call, lists it with package calls if
// it has to wait, and hands it to the protocol in package message.
//
// A [Rank] holds what one rank's communicators share, and a [Context] is one
// communicator's messages. Both belong to the goroutine that holds the rank's
// mailbox, and there is no other lock. The methods that take a [Message] take the
// mailbox themselves, unless they say otherwise. The rest expect it to be held.
package p2p

import (
	"iter"
	"maps"

	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/network/membership"
)

// Rank is what one rank's contexts share.
type Rank struct {
	box   *mailbox.Mailbox
	table *calls.Table
	// Spare keeps transfers for reuse.
	Spare calls.Pool
	// Failed lists members in the order in which their links were lost. See [Context.ReviewWildcards].
	Failed []*membership.Member
}

// Init readies the rank that has this mailbox and this table.
func (r *Rank) Init(box *mailbox.Mailbox, table *calls.Table) { r.box, r.table = box, table }

// Host is the communicator that a context belongs to.
type Host interface {
	message.Host
	// Met says that the context deals with the member at an index for the first time.
	Met(index int)
}

// Context is one communicator's messages. Its members are numbered by index, which in an
// intercommunicator runs through both groups. The user's ranks count from the first peer.
type Context struct {
	message.Context
	box   *mailbox.Mailbox
	table *calls.Table
	rank  *Rank
	scope *calls.Scope

	firstPeer, peers int
	recent           [8]*message.Partner // by index, modulo the length
	partners         map[int]*message.Partner
	indexOf          map[*membership.Member]int
	host             Host

	wildcards wildcards
	counts    counts
}

// Open starts to accept the messages of a context whose members are yet to be known.
func (c *Context) Open(r *Rank, id uint64, scope *calls.Scope, host Host) {
	c.ID, c.Host, c.host = id, host, host
	c.box, c.table, c.rank, c.scope, c.partners = r.box, r.table, r, scope, map[int]*message.Partner{}
	c.box.Engine.Open(&c.Context)
}

// Form takes the members from the scope, which must have them. indexOf is their reverse, and is only read.
func (c *Context) Form(indexOf map[*membership.Member]int, firstPeer int) {
	c.indexOf, c.firstPeer, c.peers = indexOf, firstPeer, len(c.scope.Peers)
	c.Rank = indexOf[c.box.Endpoint.Self]
}

// Partner returns this rank's dealings with the member at an index.
func (c *Context) Partner(index int) *message.Partner {
	p := c.RecentPartner(index)
	if p != nil {
		return p
	}
	p = c.partners[index]
	if p == nil {
		p = &message.Partner{Peer: &c.box.Endpoint.Peer(c.scope.Members[index]).Peer, Rank: index}
		c.partners[index] = p
		c.host.Met(index)
	}
	c.recent[index&7] = p
	return p
}

// RecentPartner is Partner if that costs nothing, and else nil.
func (c *Context) RecentPartner(index int) *message.Partner {
	if p := c.recent[index&7]; p != nil && p.Rank == index {
		return p
	}
	return nil
}

// Partners yields those that the context has dealt with, in no fixed order.
func (c *Context) Partners() iter.Seq[*message.Partner] { return maps.Values(c.partners) }

// PartnerClosed takes the news that the member at an index is done with the context.
func (c *Context) PartnerClosed(index int) {
	isNews := c.box.Engine.PartnerClosed(&c.Context, c.Partner(index))
	if isNews {
		c.ReviewWildcards()
	}
}
