package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/faults"
)

// settleRounds is how long the eldest caller listens before it founds, since
// it may not have heard yet of an elder one, or of a world that is running.
const settleRounds = 3

// waiter is a member that has no rank yet. One goroutine makes its attempts, a second follows the gossip, and others list its peers. mu is a leaf.
type waiter struct {
	*member
	door *door

	mu       sync.Mutex
	notice   notice
	view     view
	settled  int             // rounds for which the founders have been the same
	stands   func(view) bool // whether the attempt under way can still succeed
	giveUp   context.CancelFunc
	waitsFor string
}

func newWaiter(m *member) *waiter {
	return &waiter{member: m, notice: notice{Ticket: m.ticket, Since: time.Now().UnixNano(), Size: m.size}}
}

// followGossip returns nil once ctx has ended, or why this member can't belong to what it hears.
func (w *waiter) followGossip(ctx context.Context) error {
	for again := true; again; again = w.pause(ctx.Done()) {
		v, err := w.look()
		if err == nil {
			v.invitations, _, err = read[invitation](w.board, w.invitationKey())
		}
		switch all := slices.Concat(v.ranks, v.waiting); {
		case errors.Is(err, errShutDown):
			return err
		case err != nil: // the gossiper is busy
		case len(all) > 0 && all[0].Size != w.size:
			return fmt.Errorf("%w: its size is %d on this member and %d on member %s", faults.ErrMismatch, w.size, all[0].Size, all[0].Member)
		default:
			post(w.board, w.noticeKey(), w.hear(v))
			w.door.Resurvey()
		}
	}
	return nil
}

// hear takes a view, and returns this member's notice.
func (w *waiter) hear(v view) notice {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.settled++; !slices.EqualFunc(v.founders(w.size), w.view.founders(w.size), func(a, b notice) bool { return a.Ticket == b.Ticket }) {
		w.settled = 0
	}
	if w.view, w.notice.Member = v, v.self; w.stands != nil && !w.stands(v) {
		w.giveUp()
	}
	return w.notice
}

// while returns a context that ends once gossip shows that an attempt no longer stands, or with the next call.
func (w *waiter) while(ctx context.Context, stands func(view) bool) context.Context {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.giveUp != nil {
		w.giveUp()
	}
	ctx, w.giveUp = context.WithCancel(ctx)
	if w.stands = stands; !stands(w.view) {
		w.giveUp()
	}
	return ctx
}

func (w *waiter) leads(v view) bool {
	founders := v.founders(w.size)
	return len(founders) > 0 && founders[0].Ticket == w.ticket
}

func (w *waiter) isLeading() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.leads(w.view)
}

// peers lists the doors that are worth a look. A spare has none until the world invites it.
func (w *waiter) peers(context.Context) (doors []string, err error) {
	w.mu.Lock()
	v := w.view
	w.mu.Unlock()
	switch founders := v.founders(w.size); {
	case w.leads(v):
		for _, n := range founders[1:] {
			doors = append(doors, n.Door)
		}
	case v.isFounder(w.ticket, w.size):
		doors = append(doors, founders[0].Door)
	default:
		for _, invited := range v.invitations {
			doors = append(doors, invited.Door)
		}
	}
	return doors, nil
}

func (w *waiter) waitFor(reason string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waitsFor = reason
}

// progress says what a Join that has ended was waiting for.
func (w *waiter) progress() string {
	v, err := w.look()
	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil {
		w.view = v
	}
	text := fmt.Sprintf("%d of %d members have called Join", max(len(w.view.waiting), 1), w.size)
	if len(w.view.ranks) > 0 {
		text = "it is running, and has not taken this member in with Refill"
	}
	if w.view.unreadable > 0 {
		text += fmt.Sprintf("; %d more have another TROUPE_SECRET or version of Troupe", w.view.unreadable)
	}
	if w.waitsFor != "" {
		text += fmt.Sprintf(" (it has last waited for %s)", w.waitsFor)
	}
	return text
}
