package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/wire"
)

type foresight struct {
	err     error
	expires time.Time
}

type expiry struct {
	id callID
	at time.Time
}

// foresee notes a collective that this rank has yet to call, and the error that awaits it, if any.
func (c *Comm) foresee(id callID, cause error) {
	known, seen := c.known[id]
	if c.closed || known.err != nil || seen && cause == nil {
		return
	}
	if c.known == nil {
		c.known = map[callID]foresight{}
	}
	if known.err = cause; id.channel == wire.Keyed {
		known.expires = time.Now().Add(c.self.Settings.KeyExpiry)
		if c.expiries = append(c.expiries, expiry{id, known.expires}); len(c.expiries) == 1 {
			c.awaitExpiry()
		}
	}
	if c.known[id] = known; cause != nil {
		for range c.self.Engine.DropStrays(&c.context, id.channel, id.tag) {
		}
	}
}

// claim returns the error that awaits a collective which this rank is starting, if any.
func (c *Comm) claim(id callID) error {
	known := c.known[id]
	if known.err == nil || id.channel == wire.Ordered {
		delete(c.known, id)
	}
	// An expiry that has lost its purpose needn't wait for its time.
	if len(c.expiries) > 2*len(c.known)+recentAborts {
		c.expiries = slices.DeleteFunc(c.expiries, func(e expiry) bool { return c.known[e.id].expires != e.at })
	}
	return known.err
}

func (c *Comm) awaitExpiry() {
	if c.self.world.config.Simulation != nil {
		return
	}
	if c.expiryTime == nil {
		c.expiryTime = time.AfterFunc(time.Hour, func() { c.self.Endpoint.Post(c.expireKeys) })
	}
	c.expiryTime.Reset(time.Until(c.expiries[0].at))
}

func (c *Comm) expireKeys() {
	for now := time.Now(); len(c.expiries) > 0 && !c.expiries[0].at.After(now); {
		due := c.expiries[0]
		c.expiries = c.expiries[1:]
		if known := c.known[due.id]; known.expires.Equal(due.at) {
			if delete(c.known, due.id); known.err == nil {
				err := fmt.Errorf("%w: rank %d didn't call the collective within key_expiry, which is %v",
					faults.ErrAborted, c.context.Rank, c.self.Settings.KeyExpiry)
				c.foresee(due.id, c.abort(due.id, "", err))
			}
		}
	}
	if len(c.expiries) > 0 {
		c.awaitExpiry()
	} else if c.expiries = nil; len(c.known) == 0 {
		c.known = nil
	}
}

func (c *Comm) forgetKeys() {
	if c.known, c.expiries = nil, nil; c.expiryTime != nil {
		c.expiryTime.Stop()
	}
}

// expects reports whether to keep a collective's message that no receive awaits.
func (c *Comm) expects(id callID, source int, theirs *wire.Signature) bool {
	if x := c.find(id); x != nil {
		if *theirs != x.signature {
			x.fail(wire.Mismatch(c.context.Rank, &x.signature, source, theirs))
		}
		return x.err == nil
	}
	if id.channel == wire.Keyed {
		c.foresee(id, nil)
	} else if id.tag <= c.sequence {
		if past := &c.history[id.tag&7]; past.sequence == id.tag && past.signature != *theirs {
			_ = c.abort(id, "", wire.Mismatch(c.context.Rank, &past.signature, source, theirs))
		}
		return false
	}
	return len(c.known) == 0 || c.known[id].err == nil
}
