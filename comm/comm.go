package comm

import (
	"context"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/core"
)

// Comm is one rank's handle on a communicator: a group of ranks, and a space
// in which their messages meet no others. Make one with [Run], [New] or [Join],
// or derive it from another.
type Comm core.Comm

func (c *Comm) core() *core.Comm { return (*core.Comm)(c) }

// do runs a call that has no result, as the error handler and the observers must see it.
func (c *Comm) do(ctx context.Context, op string, work func() error) error {
	_, err := core.Do(ctx, c.core(), op, func() (struct{}, error) { return struct{}{}, work() })
	return err
}

// Rank returns this rank's number, from 0 to Size-1.
func (c *Comm) Rank() int { return c.core().Rank() }

// Size returns the number of ranks, ended ones included.
func (c *Comm) Size() int { return c.core().Size() }

// Close says that this rank is done with c. It is not collective, and what was
// derived from c lives on. Receives and blocking calls in progress on c end with
// ErrClosed, and messages that this rank has not received are refused or dropped.
//
// Close waits, until ctx ends, for the nonblocking sends and collectives on c, so
// their requests may be dropped. Its error counts those that have failed, now or
// earlier, and whose errors no Wait has returned, and likewise the messages that
// didn't fit an [Irecv]. It leaves out the calls that the program has cancelled
// or revoked, or that needed a rank which it knows has failed.
//
// Closing the last communicator of a rank from [New] or [Join] ends that rank.
// If ctx ends before its messages are delivered, the rank counts as failed, and
// Close returns ctx's error. Messages that are on their way get one more second,
// and so does telling the other ranks and the publishers.
// Closing again, or closing nil, does nothing.
func (c *Comm) Close(ctx context.Context) error {
	if c == nil {
		return nil
	}
	return c.do(ctx, "Close", func() error { return c.core().Close(ctx) })
}

// Abort revokes c and fails this rank, whose later calls return ErrAborted.
// It publishes an event first. The process lives on.
func (c *Comm) Abort(cause error) {
	if c.core().AbortFromCallback(cause) {
		return
	}
	_ = c.do(context.Background(), "Abort", func() error {
		c.core().Abort(cause)
		return nil
	})
}

// SwapNetmod moves the links between c's members to another transport, named as
// in [WithNetmod], while messages are in flight. It is collective. If any member
// can't load the new one, all stay on the old one and get the reason.
func (c *Comm) SwapNetmod(ctx context.Context, nameOrPath string) error {
	return c.do(ctx, "SwapNetmod", func() error { return c.core().SwapNetmod(ctx, nameOrPath) })
}

// Netmod names the transport of this rank's messages in c. Several are joined by "+".
func (c *Comm) Netmod() string { return c.core().Netmod() }

// Events returns the bus that carries the fault events of c's world in this process.
// The world closes it: closing it sooner would stop the publishers.
func (c *Comm) Events() *faults.Bus { return c.core().Bus() }

// Name returns the name that errors and logs give c on this rank.
func (c *Comm) Name() string { return c.core().Name() }

// SetName renames c on this rank.
func (c *Comm) SetName(name string) { c.core().SetName(name) }

// Info returns a copy of the keys and values that this rank has set on c, or
// on its parent before c was derived. They mean nothing to Troupe.
func (c *Comm) Info() map[string]string { return c.core().Info() }

// SetInfo sets a key of c's info on this rank. An empty value removes it.
func (c *Comm) SetInfo(key, value string) { c.core().SetInfo(key, value) }

// ErrorHandler is called with each error of a call on c, which then returns
// that error. For a request it is called by the first wait. It may call Troupe,
// and then gets those calls' errors too, up to four deep. If it panics or calls
// runtime.Goexit, its rank fails.
type ErrorHandler func(c *Comm, err error)

// AbortOnError is the handler that makes any error fatal to the rank.
func AbortOnError(c *Comm, err error) { c.core().Abort(err) }

// SetErrorHandler sets this rank's handler for c, which communicators derived
// later inherit. With nil, the default, errors are only returned.
func (c *Comm) SetErrorHandler(handler ErrorHandler) {
	if handler == nil {
		c.core().SetErrorHandler(nil)
		return
	}
	c.core().SetErrorHandler(func(failed *core.Comm, err error) { handler((*Comm)(failed), err) })
}
