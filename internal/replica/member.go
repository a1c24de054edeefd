package replica

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/codec"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/engine/rpc"
	"github.com/troupe/troupe/internal/network/admission"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/vars"
)

// member is this process from its admission or founding to its departure. It belongs to the goroutine in Group.run.
type member struct {
	group       *Group
	incarnation *core.Incarnation
	view        record
	revoked     <-chan struct{}    // closed when some member wants the view changed
	better      *admission.Summary // the group that it wants to leave for
}

// install makes a view this process's, for the engine, for visitors and, unless it is hidden, for the program.
func (m *member) install(view record, terms []vars.Assignment) (err error) {
	g := m.group
	spec := core.ViewSpec{Epoch: view.Epoch, Context: view.Context, Mixed: isMixed(&view), Terms: terms}
	for _, e := range view.Members {
		seat := core.Seat{ID: e.ID, Card: e.Detail.Card, Key: e.Detail.Key}
		if g.replica != nil {
			// Without a secret in common the pair is out of touch, which is for a verdict.
			seat.Key, _ = g.replica.Secrets.Open(seat.Key)
			if e.Release != g.replica.Release {
				seat.Card.Socket = "" // their rings may differ
			}
		}
		spec.Seats = append(spec.Seats, seat)
	}
	m.view = view
	m.revoked, err = m.incarnation.Install(spec, func(c *core.Comm) {
		if view.Hidden {
			m.stand()
		} else {
			m.publish(c)
		}
	})
	if err == nil && !view.Hidden {
		g.logger.Info("a new view", "epoch", view.Epoch, "members", len(view.Members), "self", m.incarnation.Self().String())
	}
	return err
}

func (m *member) stand() {
	m.group.admission.Stand(&admission.Standing[detail]{Record: m.view, Self: m.incarnation.Self(), Terms: m.incarnation.Terms})
}

// publish runs with the mailbox held.
func (m *member) publish(c *core.Comm) {
	g, calls := m.group, m.incarnation.Calls
	view := View{Epoch: m.view.Epoch, Serving: len(m.view.Members) >= g.config.Min, Comm: c}
	var roster []*rpc.Link
	for rank, member := range c.Members() {
		e := &m.view.Members[rank]
		link := calls.Link(member, e.Detail.Meta, g.shares(e, rpc.FeatureTrace))
		roster, view.Members = append(roster, link), append(view.Members, link.Member)
	}
	view.Self = view.Members[c.Rank()]
	var refusal error
	if !view.Serving {
		refusal = fmt.Errorf("%w: the view has %d members, and Min is %d", faults.ErrNoQuorum, len(view.Members), g.config.Min)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	calls.SetView(roster, refusal)
	g.view, g.latestComm, g.waitsFor = view, c, ""
	m.stand()
	g.announce()
	if !g.hasJoined() {
		close(g.joined)
	}
}

// serve goes from view to view, and ends the incarnation. It returns nil if this member has gone of its own accord, with no call cut short.
func (m *member) serve() (err error) {
	g := m.group
	defer context.AfterFunc(g.life, func() { m.incarnation.Stop(errLeft) })()
	stays := true
	if m.view.Hidden {
		stays, err = m.found()
	}
	if stays && err == nil {
		err = m.followViews()
	}
	if err == nil && !m.view.Hidden {
		err = m.drain()
	}
	m.end(err)
	if g.life.Err() != nil && !m.view.Hidden {
		return context.Canceled
	}
	return err
}

// found reports whether this founder has founded a group, and not given way.
func (m *member) found() (founded bool, err error) {
	g, first := m.group, m.view
	applications, founded := g.admission.Gather(g.stay, &first, g.config.Min, m.revoked)
	if founded {
		first.Epoch = g.admission.See(0)
		return true, m.install(first.Next(core.NextView(first.Context), first.Members, applications), nil)
	}
	select {
	case <-m.revoked: // its rank has failed
		return false, errNoGroup
	default:
		return false, nil
	}
}

// followViews returns once this member is not in the next view.
func (m *member) followViews() error {
	findings, stop := m.group.admission.Watch(m.group.stay)
	defer stop()
	for {
		m.awaitChange(findings)
		if stays, err := m.change(); !stays || err != nil {
			return err
		}
	}
}

func (m *member) drain() error {
	g, ctx := m.group, m.group.life
	g.admission.Stand(nil)
	if g.stay.Err() == nil { // it is needed in the better group, and no program has set a deadline
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 2*g.timeout)
		defer cancel()
	}
	return m.incarnation.Calls.Drain(ctx)
}

// end ends the incarnation, for a reason unless it is by choice.
func (m *member) end(reason error) {
	g, ctx, cause := m.group, m.group.life, errNoGroup
	if g.stay.Err() != nil {
		cause = errLeft
	} else if reason != nil {
		cause = fmt.Errorf("%w: %s", errNoGroup, membership.Summary(reason))
	}
	if reason != nil { // there is no use in waiting for peers that are out of reach
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		cancel()
	} else if g.stay.Err() == nil { // as in drain: a member that takes none of its actors' messages must not keep it from the better group
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 2*g.timeout)
		defer cancel()
	}
	g.withdraw(cause)
	if g.replica != nil && !m.view.Hidden {
		g.replica.Joined(m.incarnation)
		for _, e := range m.view.Members { // Peers may be out of order
			g.admission.Remember(e.Address)
		}
	}
	m.incarnation.End(ctx, cause)
}

// awaitChange returns when the view is to change.
func (m *member) awaitChange(findings <-chan admission.Finding) {
	g, leave := m.group, m.group.stay.Done()
	var gathered <-chan time.Time
	for {
		var wanted bool
		select {
		case <-m.revoked:
			return
		case <-gathered:
			return
		case <-leave:
			leave, wanted = nil, true
		case <-g.admission.Wished():
			wanted = len(g.admission.ReadyFor(&m.view)) > 0
		case found := <-findings:
			wanted = m.consider(found.Whole)
		}
		if wanted && gathered == nil {
			gathered = g.stack.After(admission.GatheringTime)
		}
	}
}

// consider reports whether this member now wants to leave for a group, which may be nil.
func (m *member) consider(other *admission.Summary) bool {
	g := m.group
	if other == nil || !other.Beats(m.view.Summary()) {
		return false
	}
	if err := errors.Join(g.replica.Fits(other.Terms), g.checkMembers(other)); err != nil {
		g.logger.Error("this group can't merge with another of its name", "at", other.Members[0].Address, "cause", err)
		return false
	}
	m.better = other
	return true
}

// change agrees on the next view, and installs it if this member stays.
func (m *member) change() (stays bool, err error) {
	g := m.group
	var applications []*application
	contributions, err := m.incarnation.Exchange(func() []byte {
		applications = g.admission.ReadyFor(&m.view)
		encoded, _ := codec.Marshal(m.wish(applications)) // it holds only text and numbers
		return encoded
	})
	if err != nil {
		return false, err
	}
	wishes := map[membership.MemberID]wish{}
	for _, c := range contributions {
		w, err := codec.Decode[wish](c.Data, codec.Options{Lenient: true})
		if err != nil {
			return false, err
		}
		if wishes[c.From] = w; w.Better != "" && g.replica != nil {
			g.admission.Remember(w.Better)
			g.admission.Resurvey()
		}
	}
	next := nextView(&m.view, wishes, applications)
	if !next.Has(m.incarnation.Self()) {
		return false, nil
	}
	m.better = nil // if it has heard of one too late for its wish, it looks again
	return true, m.install(next, nil)
}

func (m *member) wish(applications []*application) wish {
	w := wish{Leaves: m.group.stay.Err() != nil}
	if m.better != nil {
		w.Leaves, w.Better = true, m.better.Members[0].Address
	}
	for _, a := range applications {
		w.Ready = append(w.Ready, a.Entry.ID)
	}
	return w
}
