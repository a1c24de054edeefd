package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network"
	"github.com/troupe/troupe/internal/network/admission"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/transport"
	"github.com/troupe/troupe/plugins/netmod"
)

type (
	entry  = admission.Entry[seat]
	record = admission.Record[seat]
)

// seat is what members tell each other at a door. A welcome's first says where the job meets: at a rendezvous, or at a port.
type seat struct {
	Member  string // in the topology
	Attempt int

	Rendezvous string
	Port       []byte // its name, sealed
	Partial    bool   // the world is in RefillUpTo
}

// door is open while a member waits for a rank, or invites newcomers.
type door struct {
	*admission.Process[seat]
	contact admission.Contact
	close   func()
}

// openDoor takes a config that has at most Peers and Waiting.
func (m *member) openDoor(ctx context.Context, config admission.Config[seat]) (*door, error) {
	listener, address, err := m.listen(ctx)
	if err != nil {
		return nil, err
	}
	config.Name, config.Stack, config.Timeout = m.name, network.System{}, m.settings.PeerTimeout
	config.Door = transport.NewDoor(config.Stack, listener, m.secrets.Derive("door"), m.tls)
	life, end := context.WithCancel(context.Background())
	return &door{
		Process: admission.New(life, config),
		contact: admission.Contact{ID: membership.MemberID{Job: m.ticket}, Address: address},
		close:   func() { end(); config.Door.Close() },
	}, nil
}

func (d *door) stand(view record) {
	d.Stand(&admission.Standing[seat]{Record: view, Self: d.contact.ID})
}

// listen takes a free port.
func (m *member) listen(ctx context.Context) (net.Listener, string, error) {
	listener, address, err := network.Listen(ctx, network.System{}, netip.AddrPortFrom(m.ip, 0), netmod.Ports(m.settings.Ports))
	if err != nil && ctx.Err() == nil && !errors.Is(err, faults.ErrArgument) {
		err = fmt.Errorf("%w: can't listen at %v, so set the variable ip: %w", faults.ErrArgument, m.ip, err)
	}
	return listener, address.String(), err
}
