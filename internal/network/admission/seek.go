package admission

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/auth"
)

const (
	firstPause = 10 * time.Millisecond
	// refusalTime is how long Seek bears with peers that all refuse it, in case a process with its own secret is starting too.
	refusalTime = time.Second
	// RememberedTimeouts is for how many peer_timeouts an address is probed that Peers may not list.
	RememberedTimeouts = 6
)

// Backoff spaces attempts, each twice as far as the last, and spreads those of different processes.
type Backoff struct{ Next, Longest time.Duration }

// Pause returns how long to wait this time.
func (b *Backoff) Pause() time.Duration {
	pause := max(min(b.Next, b.Longest), 2)
	b.Next = 2 * pause
	return pause/2 + rand.N(pause/2)
}

// UnfitError is why this process can't be in a group, however long it waits.
type UnfitError struct{ Err error }

func (u UnfitError) Error() string { return u.Err.Error() }
func (u UnfitError) Unwrap() error { return u.Err }

// Seek surveys the peers, and makes attempts until one reports that it is in. An attempt applies to the group that
// it is given, or founds one if that is nil. Seek returns ctx's error, or the cause of the first [UnfitError].
// Peers that all refuse it are such a cause, unless it has been a member before, and so knows its secret to be good.
func (p *Process[D]) Seek(ctx context.Context, wasMember bool, attempt func(target *Summary) (in bool, err error)) error {
	var refusedSince time.Time
	for retry := (Backoff{firstPause, p.config.Timeout / 10}); ctx.Err() == nil; p.sleep(ctx, retry.Pause(), p.resurvey) {
		var in bool
		var err error
		found := p.survey(ctx, nil)
		refused := found.refusal != nil && found.others == 0 && !wasMember
		if !refused || refusedSince.IsZero() {
			refusedSince = time.Now()
		}
		switch {
		case ctx.Err() != nil:
		case found.Whole != nil:
			p.waitToEnter(found.Whole)
			in, err = attempt(found.Whole)
		case found.partial != nil && !found.partial.Hidden:
			p.waitFor("%s", found.missing)
		case errors.Is(found.unlisted, faults.ErrArgument) && !found.listed:
			return found.unlisted
		case refused && time.Since(refusedSince) >= min(refusalTime, p.config.Timeout):
			return explainRefusal(found.refusal)
		case refused:
			p.waitFor("a peer that doesn't refuse it: %v", explainRefusal(found.refusal))
		default:
			in, err = attempt(nil)
		}
		switch unfit, isFinal := errors.AsType[UnfitError](err); {
		case in:
			return nil
		case isFinal && ctx.Err() == nil:
			return unfit.Err
		case err != nil && ctx.Err() == nil:
			p.waitFor("another try: %v", err)
		}
	}
	return ctx.Err()
}

func (p *Process[D]) waitToEnter(target *Summary) {
	if target.Hidden {
		p.waitFor("the process at %s to found the group", target.Members[0].Address)
	} else {
		p.waitFor("the group's %d members to take it in", len(target.Members))
	}
}

func explainRefusal(refusal error) error {
	if errors.Is(refusal, faults.ErrMismatch) {
		return refusal
	}
	return fmt.Errorf("%w: check %s: %w", faults.ErrArgument, auth.EnvSecret, refusal)
}
