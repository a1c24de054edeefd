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

// refill takes newcomers in one at a time. Each then takes part in what is left of it.
func (m *member) refill(ctx context.Context, c *comm.Comm) (*comm.Comm, error) {
	current, err := c.Shrink(ctx)
	for err == nil && current.Size() < m.size {
		var grown *comm.Comm
		if grown, err = m.admit(ctx, current); grown != nil {
			_ = current.Close(ctx) // it was never the user's
			current = grown
		}
		previous := current
		if current = nil; err == nil {
			current, err = previous.Shrink(ctx)
		}
		_ = previous.Close(ctx)
	}
	return current, err
}

// admit returns neither a communicator nor an error if it is worth another try.
func (m *member) admit(ctx context.Context, c *comm.Comm) (*comm.Comm, error) {
	var port string
	var own error
	if c.Rank() == 0 {
		if port, own = c.OpenPort(ctx, ""); own == nil {
			defer c.ClosePort(port) //nolint:errcheck // it fails only if the rank has ended
			defer m.invite(port)()
		}
	}
	grown, err := c.Grow(ctx, port, 0)
	if err == nil {
		return grown, nil
	}
	// A newcomer's failure must not end the wait, but one member's deadline must end it for all.
	own = cmp.Or(own, ctx.Err())
	again, err := c.Agree(context.WithoutCancel(ctx), own == nil)
	if again {
		m.pause(ctx.Done())
	}
	if again || err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("it has %d of %d members: %w", c.Size(), m.size, cmp.Or(own, errGivenUp))
}

var errGivenUp = fmt.Errorf("%w: another member has stopped waiting", faults.ErrAborted)

// invite keeps a port's name in gossip until stop is called.
func (m *member) invite(port string) (stop func()) {
	done := make(chan struct{})
	var posting sync.WaitGroup
	posting.Go(func() {
		defer m.withdraw(m.invitationKey())
		for again := true; again; again = m.pause(done) {
			post(m.board, m.invitationKey(), invitation{Member: m.id, Port: port})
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
