package replica

import (
	"context"
	"fmt"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/engine/rpc"
	"github.com/troupe/troupe/internal/network"
	"github.com/troupe/troupe/internal/network/admission"
)

// Over makes a group of a communicator's members. It is collective.
func Over(ctx context.Context, c *core.Comm, methods []rpc.Handler) (*Group, error) {
	calls.RequireContext(ctx)
	if c == nil {
		return nil, userError("Over", fmt.Errorf("%w: the communicator is nil", faults.ErrArgument))
	}
	config := Config{Name: c.Name(), Min: 1, Methods: methods}
	g, invalid := newGroup(config, c.MethodObservers(), nil)
	if invalid != nil {
		config.Methods = nil
		g, _ = newGroup(config, nil, nil) // it still takes its part, so that the others hear of the error
	}
	g.stack, g.logger, g.bus = network.System{}, c.Logger(), c.Bus()
	g.admission = admission.New(g.stay, admission.Config[detail]{})
	m := &member{group: g}
	err := c.Incarnate(ctx, g.service, func(in *core.Incarnation, context uint64) error {
		if invalid != nil {
			return invalid
		}
		first := record{Identity: admission.Identity{Epoch: 1, Context: context}}
		for _, member := range c.Members() {
			first.Members = append(first.Members, entry{Contact: admission.Contact{ID: member.ID}, Detail: detail{Features: g.features}})
		}
		m.incarnation, g.timeout = in, in.PeerTimeout()
		return m.install(first, nil)
	})
	if err != nil {
		return nil, userError("Over", err)
	}
	go func() {
		outcome := m.serve()
		select { // nobody rejoins
		case <-g.stay.Done():
		case <-m.incarnation.Ended():
		}
		g.finish(outcome)
	}()
	return g, nil
}
