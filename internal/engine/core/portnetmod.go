package core

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/transport"
)

// netmods is the part of a meeting that chooses what joins the two groups: the netmod that either has forced.
type netmods struct {
	forced string           // by this group
	route  *transport.Route // held until the meeting ends
	// The members' ids for the route's netmod, by rank.
	listeners, remoteListeners []uint64
}

func (m *meeting) findForced() {
	c := m.comm
	m.forced = cmp.Or(share(m, held(c, func() string { return c.self.Endpoint.Forced(c.members) }))...)
}

func (m *meeting) prepareRoute(brief briefing) {
	var listener uint64
	if m.err == nil {
		m.err = m.whileOpen(func() error {
			m.route = m.comm.self.Endpoint.HoldRoute(brief.Netmod)
			return nil
		})
	}
	if m.err == nil && m.route == nil {
		m.err = m.loadNetmod(brief.Netmod, brief.Context|1<<63)
	}
	if m.err == nil {
		listener = m.route.Listener()
	}
	m.listeners = share(m, listener)
}

// loadNetmod takes only a name, so that another job can't have this one run a file of its choice.
func (m *meeting) loadNetmod(name string, id uint64) (err error) {
	w := m.comm.self.world
	if strings.ContainsAny(name, `/\`) {
		return fmt.Errorf("%w: %.80q is not the name of a netmod", faults.ErrMismatch, name)
	}
	_, err = w.settings.CheckPluginNames(name)
	if err == nil {
		m.route, err = w.node.Prepare(m.ctx, id, name)
	}
	if err != nil {
		return fmt.Errorf("netmod %s is forced for the groups, but rank %d can't load it: %w", name, m.comm.Rank(), err)
	}
	return nil
}

// linkGroups runs before any member may send to the other group. Members of one job have their links already.
func (m *meeting) linkGroups(remote []*membership.Member) {
	var others []*membership.Member
	var listeners []uint64
	for rank, member := range remote {
		if member.ID.Job != m.comm.self.member.ID.Job {
			others, listeners = append(others, member), append(listeners, m.remoteListeners[rank])
		}
	}
	m.comm.self.Endpoint.Link(m.route, others, listeners)
}

// adoptRoute puts the links within a group of newcomers on the route too. That is for good, so they must have grown.
func (m *meeting) adoptRoute() {
	r := m.comm.self
	r.Enter()
	defer r.Leave()
	if r.ending == nil && m.forced != m.route.Name {
		r.Endpoint.Link(m.route, m.comm.members, m.listeners)
	}
}

func (m *meeting) releaseRoute() {
	if m.route != nil {
		m.comm.self.world.node.Release(m.route)
	}
}
