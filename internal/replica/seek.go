package replica

import (
	"cmp"
	"time"

	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/network/admission"
	"github.com/troupe/troupe/internal/vars"
)

// run keeps a replica in a group until it leaves, or until its first Join turns out to be in vain.
func (g *Group) run() {
	var outcome error
	defer func() { g.finish(outcome) }()
	for afterLoss := (admission.Backoff{Next: g.timeout / 20, Longest: g.timeout}); ; {
		m, err := g.seek()
		if m == nil {
			outcome = err
			return
		}
		began := time.Now()
		err = m.serve()
		switch {
		case g.stay.Err() != nil:
			outcome = err
			return
		case err == nil: // it has found a better group
		default:
			g.logger.Warn("this process is out of its group, and will join again", "cause", err)
			if time.Since(began) > admission.RememberedTimeouts*g.timeout {
				afterLoss.Next = g.timeout / 20
			}
			g.sleep(afterLoss.Pause())
		}
	}
}

// seek returns once this process is a member or a founder. It returns nil if it is to leave, or with an error that Join must report.
func (g *Group) seek() (m *member, err error) {
	for {
		err = g.admission.Seek(g.stay, g.hasJoined(), func(target *admission.Summary) (in bool, err error) {
			m, err = g.enter(target)
			return err == nil, err
		})
		switch {
		case err == nil:
			return m, nil
		case g.stay.Err() != nil:
			return nil, nil
		case !g.hasJoined():
			return nil, err
		}
		g.logger.Error("this process can't join its group", "cause", err)
		g.sleep(g.timeout)
	}
}

// enter has a new incarnation apply to a group, or become a founder if that is nil.
func (g *Group) enter(target *admission.Summary) (*member, error) {
	var terms []vars.Assignment
	if target != nil {
		terms = target.Terms
	}
	in, own, err := g.start(terms)
	if err != nil {
		return nil, admission.UnfitError{Err: err}
	}
	m, view := &member{group: g, incarnation: in}, new(admission.Alone(own, true))
	if target != nil {
		view, terms, err = g.admission.Apply(g.stay, own, target)
	}
	if err == nil {
		err = m.install(*view, terms)
	}
	if err != nil {
		in.End(g.life, errNoGroup)
		return nil, err
	}
	return m, nil
}

// start makes this process's next incarnation.
func (g *Group) start(terms []vars.Assignment) (*core.Incarnation, entry, error) {
	ip := g.replica.Door.Addr().AddrPort().Addr().Unmap()
	if ip.IsUnspecified() {
		ip = g.admission.ChooseIP()
	}
	in, err := g.replica.Start(g.stay, g.service, cmp.Or(g.replica.Settings.IP, ip), terms)
	if err != nil {
		return nil, entry{}, err
	}
	seat := in.Seat()
	return in, entry{
		Contact: admission.Contact{ID: seat.ID, Address: seat.Card.Address, Host: seat.Card.Host, Release: g.replica.Release},
		Detail:  detail{Card: seat.Card, Key: g.replica.Secrets.Seal(seat.Key), Meta: g.config.Meta, Tuning: g.replica.Tuning, Features: g.features},
	}, nil
}

// sleep ends early if the program asks to leave.
func (g *Group) sleep(d time.Duration) {
	select {
	case <-g.stack.After(d):
	case <-g.stay.Done():
	}
}
