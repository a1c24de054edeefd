package core

import (
	"context"
	"fmt"
	"slices"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/p2p"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/rendezvous"
)

// OpenPort opens a port that belongs to this rank, and returns its name.
func (c *Comm) OpenPort(ctx context.Context, address string) (string, error) {
	r := c.self
	r.Enter() // the rank must not end, and take the node with it, before the port is on its list
	defer r.Leave()
	if err := c.admits(ctx); err != nil {
		return "", err
	}
	if r.world.replica != nil {
		return "", errGroupOwns
	}
	port, err := r.world.ports.Open(ctx, address, r.world.node.IP())
	if err != nil {
		return "", err
	}
	r.ports = append(r.ports, port)
	return port.Name.Reveal(), nil
}

// ClosePort closes one of this rank's ports.
func (c *Comm) ClosePort(name string) error {
	r := c.self
	r.Enter()
	defer r.Leave()
	port, err := r.findPort(name)
	if err == nil {
		r.ports = slices.DeleteFunc(r.ports, func(other *rendezvous.Port) bool { return other == port })
		port.Close()
	}
	return err
}

func (r *Rank) findPort(name string) (*rendezvous.Port, error) {
	parsed, err := rendezvous.ParsePortName(name)
	if err != nil {
		return nil, err
	}
	for _, port := range r.ports {
		if port.Name == parsed {
			return port, nil
		}
	}
	return nil, fmt.Errorf("%w: %v has been closed, or another rank opened it", faults.ErrClosed, parsed)
}

func (r *Rank) closePorts() {
	for _, port := range r.ports {
		port.Close()
	}
	r.ports = nil
}

// Accept makes an intercommunicator with the next group that connects to the root's port.
func (c *Comm) Accept(ctx context.Context, name string, root int) (*Comm, error) {
	m := &meeting{ctx: ctx, comm: c, root: root, role: accepts}
	defer m.releaseRoute()
	return m.run(func(ctx context.Context) (*rendezvous.Parley, error) {
		c.self.Enter()
		port, err := c.self.findPort(name)
		c.self.Leave()
		if err != nil {
			return nil, err
		}
		return port.Accept(ctx)
	})
}

// Connect makes an intercommunicator with the group that accepts at a port.
func (c *Comm) Connect(ctx context.Context, name string, root int) (*Comm, error) {
	m := &meeting{ctx: ctx, comm: c, root: root, role: connects}
	defer m.releaseRoute()
	return m.connect(name)
}

func (m *meeting) connect(name string) (*Comm, error) {
	w := m.comm.self.world
	return m.run(func(ctx context.Context) (*rendezvous.Parley, error) {
		port, err := rendezvous.ParsePortName(name)
		if err != nil {
			return nil, err
		}
		if _, bounded := ctx.Deadline(); bounded {
			return w.ports.Knock(ctx, port)
		}
		limited, cancel := context.WithTimeout(ctx, w.settings.StartTimeout)
		defer cancel()
		parley, err := w.ports.Knock(limited, port)
		if err != nil && limited.Err() != nil && ctx.Err() == nil {
			err = fmt.Errorf("%w (variable start_timeout is %v)", err, w.settings.StartTimeout)
		}
		return parley, err
	})
}

// forgetGuests drops the rank's records of the members that the node has forgotten, once no communicator has them.
func (r *Rank) forgetGuests() {
	r.Endpoint.Forget()
	comms := r.openComms()
	var contexts []*p2p.Context
	for _, c := range comms {
		contexts = append(contexts, &c.context)
	}
	useless := func(member *membership.Member) bool {
		return member.Forgotten() && !slices.ContainsFunc(comms, func(c *Comm) bool {
			_, among := c.rankOf[member]
			return among
		})
	}
	r.p2p.ForgetFailed(contexts, useless)
	r.calls.ForgetFailed(useless)
}
