// Package chaos makes any netmod unreliable on purpose, so that you can test how
// a program copes with delays, resets and partitions. It never corrupts or
// reorders bytes. It imports only the netmod contract.
package chaos

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/plugins/netmod"
)

// Options says which faults happen by themselves. The zero value has none.
type Options struct {
	// Seed decides the faults of the first connection, the second, and so on.
	Seed uint64
	// MaxDelay holds up each write for a random time up to this.
	MaxDelay time.Duration
	// ResetAfter resets each connection once this end has written a random
	// number of bytes, from 1 to twice this. Zero means never.
	ResetAfter int
}

// Control causes faults on demand. It is safe for concurrent use.
type Control struct {
	options Options

	mu        sync.Mutex
	made      uint64
	resets    int
	conns     map[*conn]bool
	listeners map[*listener]bool
	isolated  bool
	cutFrom   map[*Control]bool
	changed   chan struct{} // closed and replaced when a stalled call should look again
}

// Wrap returns inner with faults added, under the same name, and the handle that controls them.
func Wrap(inner netmod.Netmod, options Options) (netmod.Netmod, *Control) {
	c := &Control{
		options: options, conns: map[*conn]bool{}, listeners: map[*listener]bool{},
		cutFrom: map[*Control]bool{}, changed: make(chan struct{}),
	}
	outer := inner
	outer.HandOver = false
	outer.Listen = func(ctx context.Context, config netmod.Config) (net.Listener, error) {
		plain, err := inner.Listen(ctx, config)
		if err != nil {
			return nil, err
		}
		l := &listener{Listener: plain, control: c}
		c.update(func() { c.listeners[l] = true })
		return l, nil
	}
	outer.Dial = func(ctx context.Context, config netmod.Config, address string) (net.Conn, error) {
		for {
			changed, cut := c.isCut(address)
			if !cut {
				break
			}
			select {
			case <-changed:
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
		plain, err := inner.Dial(ctx, config, address)
		if err != nil {
			return nil, err
		}
		return c.adopt(plain, address), nil
	}
	return outer, c
}

// Partition cuts this netmod off from the given ones, or from everyone if none
// is given. As with a pulled cable there is no error: dials, reads and writes
// stall until Heal or their deadlines.
func (c *Control) Partition(from ...*Control) {
	c.update(func() { c.isolated = c.isolated || len(from) == 0 })
	for _, other := range from {
		c.update(func() { c.cutFrom[other] = true })
		other.update(func() { other.cutFrom[c] = true })
	}
}

// Heal ends every partition that this netmod is part of. What had stalled goes on, with nothing lost.
func (c *Control) Heal() {
	var others []*Control
	c.update(func() {
		others = slices.Collect(maps.Keys(c.cutFrom))
		clear(c.cutFrom)
		c.isolated = false
	})
	for _, other := range others {
		other.update(func() { delete(other.cutFrom, c) })
	}
}

// Reset breaks every open connection now.
func (c *Control) Reset() {
	c.mu.Lock()
	conns := slices.Collect(maps.Keys(c.conns))
	c.mu.Unlock()
	for _, open := range conns {
		open.reset()
	}
}

// Resets returns how many connections have been reset, so a test can check that it tested something.
func (c *Control) Resets() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.resets
}

func (c *Control) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	close(c.changed)
	c.changed = make(chan struct{})
}

// isCut reports whether traffic with a dialled address is stalled. An accepted
// connection has no such address: its dialling end stalls both directions.
func (c *Control) isCut(dialled string) (changed <-chan struct{}, cut bool) {
	c.mu.Lock()
	changed, cut = c.changed, c.isolated
	others := slices.Collect(maps.Keys(c.cutFrom))
	c.mu.Unlock()
	return changed, cut || slices.ContainsFunc(others, func(other *Control) bool { return other.listensOn(dialled) })
}

func (c *Control) listensOn(address string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for l := range c.listeners {
		if l.Addr().String() == address {
			return true
		}
	}
	return false
}

type listener struct {
	net.Listener
	control *Control
}

func (l *listener) Accept() (net.Conn, error) {
	plain, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.control.adopt(plain, ""), nil
}

func (l *listener) Close() error {
	l.control.update(func() { delete(l.control.listeners, l) })
	return l.Listener.Close()
}
