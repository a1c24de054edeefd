package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/auth"
)

// refill takes newcomers in one at a time. Each then takes part in what is left of it. It takes
// over a communicator that has just been shrunk. With partial, it returns what it has when a member gives up.
func (m *member) refill(ctx context.Context, current *comm.Comm, partial bool) (*comm.Comm, error) {
	for current.Size() < m.size {
		grown, gaveUp, err := m.admit(ctx, current, partial)
		if grown != nil {
			_ = current.Close(ctx) // it was never the user's
			current = grown
		}
		if gaveUp != nil {
			err = m.settle(ctx, current, partial, gaveUp)
		}
		if err != nil {
			_ = current.Close(ctx)
			return nil, err
		}
		current, err = dropFailed(ctx, current)
		if err != nil || gaveUp != nil {
			return current, err
		}
	}
	return current, nil
}

// dropFailed shrinks c and closes it. All its members are in refill, so the wait ends by itself, and no deadline undoes an admission.
func dropFailed(ctx context.Context, c *comm.Comm) (*comm.Comm, error) {
	defer c.Close(ctx)
	return c.Shrink(context.WithoutCancel(ctx))
}

// settle returns nil if all the members will do with a world that is not full.
func (m *member) settle(ctx context.Context, c *comm.Comm, partial bool, gaveUp error) error {
	all, err := c.Agree(context.WithoutCancel(ctx), partial)
	if all || err != nil {
		return err
	}
	return fmt.Errorf("it has %d of %d members: %w", c.Size(), m.size, gaveUp)
}

// admit returns nothing at all if it is worth another try. gaveUp is set on all the members or on none.
func (m *member) admit(ctx context.Context, c *comm.Comm, partial bool) (grown *comm.Comm, gaveUp, err error) {
	var port string
	var own error
	if c.Rank() == 0 {
		port, own = c.OpenPort(ctx, "")
		if own == nil {
			defer c.ClosePort(port) //nolint:errcheck // it fails only if the rank has ended
			defer m.invite(invitation{Member: m.id, Port: port, Partial: partial})()
		}
	}
	grown, err = c.Grow(ctx, port, 0)
	if err == nil {
		return grown, nil, nil
	}
	// A newcomer's failure must not end the wait, but one member's deadline must end it for all.
	own = cmp.Or(own, ctx.Err())
	again, err := c.Agree(context.WithoutCancel(ctx), own == nil)
	if again {
		m.pause(ctx.Done())
	}
	if again || err != nil {
		return nil, nil, err
	}
	return nil, cmp.Or(own, errGivenUp), nil
}

var errGivenUp = fmt.Errorf("%w: another member has stopped waiting", faults.ErrAborted)

// invite keeps a port's name in gossip until stop is called.
func (m *member) invite(invited invitation) (stop func()) {
	done := make(chan struct{})
	var posting sync.WaitGroup
	posting.Go(func() {
		defer m.withdraw(m.invitationKey())
		for again := true; again; again = m.pause(done) {
			post(m.board, m.invitationKey(), invited)
		}
	})
	return func() {
		close(done)
		posting.Wait()
	}
}

// answerInvitation returns nil if there is none. Of those who answer one, the first gets in.
func (w *waiter) answerInvitation(ctx context.Context) *attempt {
	invitations, _, _ := read[invitation](w.board, w.invitationKey()) // after an error, the next round tries again
	for _, invited := range invitations {
		stands := func(v view) bool { return slices.Contains(v.members, invited.Member) }
		if !stands(w.view) || w.spent[invited.Port] {
			continue
		}
		w.partial = invited.Partial
		return try(ctx, invited.Port, stands, func(ctx context.Context) (*comm.Comm, error) {
			alone, err := w.start(ctx, 0, 1, "", auth.Secrets{})
			if err != nil {
				return nil, err
			}
			defer alone.Close(ctx)
			return alone.GrowInto(ctx, invited.Port, 0)
		})
	}
	return nil
}
