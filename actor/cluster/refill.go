package cluster

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/admission"
)

// headStartRounds is how long a spare that has been welcomed has the port to itself. It may have frozen.
const headStartRounds = 3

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
			var stop func()
			if stop, own = m.invite(ctx, port, partial); own == nil {
				defer stop()
			} else {
				port = "" // which fails the Grow for all
			}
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

// invite opens a door for the spares, and tells them of it until stop is called.
func (m *member) invite(ctx context.Context, port string, partial bool) (stop func(), err error) {
	d, err := m.openDoor(ctx, admission.Config[seat]{})
	if err != nil {
		return nil, err
	}
	own := entry{Contact: d.contact, Detail: seat{Port: m.secrets.Derive("port").Seal([]byte(port)), Partial: partial}}
	inviting, cancel := context.WithCancel(context.Background())
	var tasks sync.WaitGroup
	tasks.Go(func() {
		defer m.withdraw(m.invitationKey())
		for again := true; again; again = m.pause(inviting.Done()) {
			post(m.board, m.invitationKey(), invitation{m.ticket, d.contact.Address})
		}
	})
	tasks.Go(func() {
		for inviting.Err() == nil {
			m.welcomeOne(inviting, d, own)
		}
	})
	return func() {
		cancel()
		tasks.Wait()
		d.close()
	}, nil
}

// welcomeOne gives the port's name to the first spare that is ready. It returns once that has had a head start on the next.
func (m *member) welcomeOne(ctx context.Context, d *door, own entry) {
	alone := admission.Alone(own, false)
	d.stand(alone)
	var ready []*admission.Application[seat]
	for len(ready) == 0 {
		select {
		case <-d.Wished():
			ready = d.ReadyFor(&alone)
		case <-ctx.Done():
			return
		}
	}
	welcome := alone.Next(alone.Context+1, alone.Members, ready[:1])
	d.stand(welcome)
	for range headStartRounds {
		m.pause(ctx.Done())
	}
}
