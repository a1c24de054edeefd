package replica

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/auth"
	"github.com/troupe/troupe/internal/vars"
)

const (
	firstPause = 10 * time.Millisecond
	// refusalTime is how long Join bears with peers that all refuse it, in case a replica with its own secret is starting too.
	refusalTime = time.Second
	// rememberedTimeouts is for how many peer_timeouts an address is probed that Peers may not list.
	rememberedTimeouts = 6
)

// backoff spaces attempts, each twice as far as the last, and spreads those of different processes.
type backoff struct{ next, longest time.Duration }

func (b *backoff) pause() time.Duration {
	pause := max(min(b.next, b.longest), 2)
	b.next = 2 * pause
	return pause/2 + mathrand.N(pause/2)
}

// run keeps a replica in a group until it leaves, or until its first Join turns out to be in vain.
func (g *Group) run() {
	var outcome error
	defer func() { g.finish(outcome) }()
	for afterLoss := (backoff{g.timeout / 20, g.timeout}); ; {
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
			if time.Since(began) > rememberedTimeouts*g.timeout {
				afterLoss.next = g.timeout / 20
			}
			g.sleep(g.stay, afterLoss.pause(), nil)
		}
	}
}

// seek returns once this process is a member or a founder. It returns nil if it is to leave, or with an error that Join must report.
func (g *Group) seek() (*member, error) {
	var refusedSince time.Time
	for retry := (backoff{firstPause, g.timeout / 10}); g.stay.Err() == nil; g.sleep(g.stay, retry.pause(), g.resurvey) {
		var m *member
		var err error
		found := g.survey(g.stay, nil)
		refused := found.refusal != nil && found.replicas == 0 && !g.hasJoined()
		if !refused || refusedSince.IsZero() {
			refusedSince = time.Now()
		}
		switch {
		case g.stay.Err() != nil:
		case found.whole != nil:
			m, err = g.join(found.whole)
		case found.partial != nil && !found.partial.Hidden:
			g.waitFor("%s", found.missing)
		case errors.Is(found.unlisted, faults.ErrArgument) && !found.listed:
			err = unfitError{found.unlisted}
		case refused && time.Since(refusedSince) >= min(refusalTime, g.timeout):
			err = unfitError{explainRefusal(found.refusal)}
		case refused:
			g.waitFor("a peer that doesn't refuse it: %v", explainRefusal(found.refusal))
		default:
			m, err = g.found()
		}
		unfit, isFinal := errors.AsType[unfitError](err)
		switch {
		case m != nil:
			return m, nil
		case isFinal && !g.hasJoined() && g.stay.Err() == nil:
			return nil, unfit.error
		case isFinal:
			g.logger.Error("this process can't join its group", "cause", err)
			g.sleep(g.stay, g.timeout, nil)
		case err != nil:
			g.waitFor("another try: %v", err)
		}
	}
	return nil, nil
}

func explainRefusal(refusal error) error {
	if errors.Is(refusal, faults.ErrMismatch) {
		return refusal
	}
	return fmt.Errorf("%w: check %s: %w", faults.ErrArgument, auth.EnvSecret, refusal)
}

// start makes this process's next incarnation.
func (g *Group) start(terms []vars.Assignment) (*member, entry, error) {
	ip := g.replica.Door.Addr().AddrPort().Addr().Unmap()
	if ip.IsUnspecified() {
		ip = g.directory.chooseIP(g.stack)
	}
	in, err := g.replica.Start(g.stay, g.service, cmp.Or(g.replica.Settings.IP, ip), terms)
	if err != nil {
		return nil, entry{}, unfitError{err}
	}
	own := entry{Seat: in.Seat(), Meta: g.config.Meta, Release: g.replica.Release, Tuning: g.replica.Tuning, Features: g.features}
	own.Seat.Key = g.replica.Secrets.Seal(own.Seat.Key)
	return &member{group: g, incarnation: in}, own, nil
}

func (g *Group) join(target *summary) (*member, error) {
	if target.Hidden {
		g.waitFor("the replica at %s to found the group", target.Members[0].Address)
	} else {
		g.waitFor("the group's %d members to take it in", len(target.Members))
	}
	m, own, err := g.start(target.Terms)
	if err != nil {
		return nil, err
	}
	welcome, terms, err := g.apply(own, target)
	if err == nil {
		err = m.install(*welcome, terms)
	}
	if err != nil {
		m.incarnation.End(g.life, errNoGroup)
		return nil, err
	}
	return m, nil
}

func (g *Group) found() (*member, error) {
	m, own, err := g.start(nil)
	if err != nil {
		return nil, err
	}
	hidden := identity{Group: rand.Text(), Founded: time.Now().UnixNano(), Context: mathrand.Uint64() | 1, Hidden: true}
	if err := m.install(record{hidden, []entry{own}}, nil); err != nil {
		m.incarnation.End(g.life, errNoGroup)
		return nil, err
	}
	return m, nil
}
