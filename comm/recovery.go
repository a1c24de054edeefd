package comm

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/core"
)

// Revoke makes every member's calls on c end with ErrRevoked, now and later,
// but for Agree, Shrink and Close. One rank's call is enough.
func (c *Comm) Revoke() {
	c.core().Aside(func() {
		_ = c.do(context.Background(), "Revoke", func() error {
			c.core().Revoke()
			return nil
		})
	})
}

// Agree gives every surviving member the AND of the flags that were
// contributed, even while ranks fail. It is collective. A member that can't
// reach a majority of those that may be alive gets ErrNoQuorum.
//
// When ctx ends, the members decide whether to give the call up. If they do, it
// returns the context's error where that has ended, and ErrAborted elsewhere,
// also to a member that calls later. So the next call pairs with the next call.
func (c *Comm) Agree(ctx context.Context, ok bool) (bool, error) {
	return core.Do(ctx, c.core(), "Agree", func() (bool, error) { return c.core().Agree(ctx, ok) })
}

// Shrink gives every surviving member the same new communicator, without the
// failed and finished ranks, in the old order. It is collective, and needs a
// majority and is given up as [Comm.Agree] is.
func (c *Comm) Shrink(ctx context.Context) (*Comm, error) {
	defer c.core().NoteFailuresSeen()
	return c.derive(ctx, "Shrink", func(c *core.Comm) (*core.Comm, error) { return c.Shrink(ctx) })
}

// Failed lists the ranks that this one knows to have failed. Others may know of more, or fewer.
func (c *Comm) Failed() []int {
	defer c.core().NoteFailuresSeen()
	return c.core().Failed()
}

// AckFailed acknowledges the failures known so far. While one is not
// acknowledged, a receive from [AnySource] returns ErrProcFailed rather than wait.
// On a rank that has itself failed, calls on c return ErrClosed from then on.
func (c *Comm) AckFailed() {
	c.core().Aside(func() {
		c.core().AckFailed()
		c.core().NoteFailuresSeen()
	})
}

// Retry runs step on every member until it has succeeded on all that are left.
// When ranks have failed it shrinks the communicator, and calls step again with
// the new one. So a step must be fit to repeat, and keep its result apart until
// Retry has returned. Retry is collective. While a step runs, Agree, Shrink and
// Retry on its communicator are ErrArgument, since a member whose step has
// failed earlier would skip them.
//
// As soon as a member fails, or its step does, the step's context is cancelled
// everywhere, with ErrRevoked as its cause. All that was derived from the step's
// communicator is revoked, and closed too if the attempt has made it. A step
// that succeeds keeps its context, so its requests may outlive it.
//
// Retry returns the communicator to go on with, also along with an error. If
// that is not c, then c has been closed. A step that fails although no rank
// has is not repeated: every member gets an error, its own if it has one. An
// attempt is given up as [Comm.Agree] is, and its step may then not run at all.
// With a decision, the result is revoked only if the others have given the next attempt up too.
func Retry(ctx context.Context, c *Comm, step func(context.Context, *Comm) error) (*Comm, error) {
	for {
		attempt, err := c.core().Attempt(ctx, func(ctx context.Context) error { return step(ctx, c) })
		if !attempt.Succeeded {
			c.core().NoteFailuresSeen()
		}
		c = (*Comm)(attempt.Next)
		switch failure := attempt.Failure; {
		case err != nil || attempt.Succeeded:
			return c, err
		case !attempt.Shrunk:
			if failure == nil || errors.Is(failure, faults.ErrRevoked) || attempt.Interrupted && errors.Is(failure, context.Canceled) {
				failure = fmt.Errorf("%w: the step failed on another rank", faults.ErrAborted)
			}
			if _, ours := errors.AsType[*faults.Error](failure); !ours {
				failure = &faults.Error{Op: "Retry", Rank: c.Rank(), Peer: faults.None, Tag: faults.None, Err: failure}
			}
			return c, failure
		}
	}
}
