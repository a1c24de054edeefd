package core

import (
	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/network/transport"
	"github.com/troupe/troupe/internal/vars"
)

// Mailbox lets a test hold a rank still.
func (c *Comm) Mailbox() *mailbox.Mailbox { return &c.self.Mailbox }

// LinkWith returns the link with a member. The mailbox must be held.
func (c *Comm) LinkWith(rank int) *transport.Peer { return c.self.Endpoint.Peer(c.members[rank]) }

// Terms returns what a process without a tuning file must agree on with its job.
func Terms(settings *vars.Settings) []vars.Assignment { return new(World).mustAgree(settings) }

// LooksPerPoll returns how many words of boards the rank reads each time that it polls.
func (c *Comm) LooksPerPoll() int {
	return held(c, c.self.collectives.LooksPerPoll)
}
