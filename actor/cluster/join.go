package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network"
	"github.com/troupe/troupe/internal/network/auth"
)

// settleRounds is how long the eldest caller listens before it proposes, since
// it may not have heard yet of an elder one, or of a world that is running.
const settleRounds = 3

// attempt is a try at getting a rank, which runs while gossip goes on.
type attempt struct {
	id     string // of the proposal or invitation
	stands func(view) bool
	cancel context.CancelFunc
	done   chan struct{}
	comm   *comm.Comm
	err    error
}

func try(ctx context.Context, id string, stands func(view) bool, run func(context.Context) (*comm.Comm, error)) *attempt {
	ctx, cancel := context.WithCancel(ctx)
	a := &attempt{id: id, stands: stands, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(a.done)
		defer cancel()
		a.comm, a.err = run(ctx)
	}()
	return a
}

// isPassing reports whether another attempt may succeed: a member left, or an address is out of date.
func isPassing(err error) bool {
	_, network := errors.AsType[*net.OpError](err)
	classes := []error{faults.ErrProcFailed, faults.ErrClosed, faults.ErrAborted, auth.ErrRefused, context.Canceled, context.DeadlineExceeded}
	return !errors.Is(err, faults.ErrMismatch) && (network || slices.ContainsFunc(classes, func(class error) bool { return errors.Is(err, class) }))
}

// waiter is a member that has no rank yet.
type waiter struct {
	*member
	notice  notice
	view    view
	roster  []string        // whom it would propose
	named   []notice        // in the proposal that it last followed, by rank
	settled int             // rounds for which that has not changed
	spent   map[string]bool // the attempts that there is no use in repeating
	failure error           // of the latest
	partial bool            // of the latest invitation
}

func newWaiter(m *member) *waiter {
	return &waiter{member: m, notice: notice{Ticket: rand.Text(), Since: time.Now().UnixNano(), Size: m.size}, spent: map[string]bool{}}
}

func (w *waiter) awaitRank(ctx context.Context) (*comm.Comm, error) {
	var current *attempt
	for {
		err := w.listen()
		if err == nil && ctx.Err() != nil {
			err = fmt.Errorf("%s: %w", w.progress(), ctx.Err())
		}
		switch {
		case current == nil && err == nil:
			current, err = w.nextAttempt(ctx)
		case current != nil && (err != nil || !current.stands(w.view)):
			current.cancel()
			<-current.done // it may have been too late to give up
		}
		if current == nil && err != nil {
			return nil, err
		}
		post(w.board, w.noticeKey(), w.notice)
		switch {
		case current == nil:
			w.pause(ctx.Done())
		case w.pause(current.done):
		case current.err == nil || !isPassing(current.err):
			return current.comm, current.err
		default:
			w.spent[current.id] = !errors.Is(current.err, context.Canceled)
			w.failure, w.notice.Proposal, current = current.err, proposal{}, nil
			w.pause(ctx.Done())
		}
	}
}

// listen brings the view up to date, and fails if this member can't belong to what it shows.
func (w *waiter) listen() error {
	v, err := w.look()
	if errors.Is(err, errShutDown) {
		return err
	}
	if err == nil { // otherwise the gossiper is busy
		w.view, w.notice.Member = v, v.self
	}
	if all := slices.Concat(w.view.ranks, w.view.waiting); len(all) > 0 && all[0].Size != w.size {
		return fmt.Errorf("%w: its size is %d on this member and %d on member %s", faults.ErrMismatch, w.size, all[0].Size, all[0].Member)
	}
	return nil
}

func (w *waiter) progress() string {
	text := fmt.Sprintf("%d of %d members have called Join", max(len(w.view.waiting), 1), w.size)
	if len(w.view.ranks) > 0 {
		text = "it is running, and has not taken this member in with Refill"
	}
	if w.view.unreadable > 0 {
		text += fmt.Sprintf("; %d more have another TROUPE_SECRET or version of Troupe", w.view.unreadable)
	}
	if w.failure != nil {
		text += fmt.Sprintf(" (the last attempt: %v)", w.failure)
	}
	return text
}

// nextAttempt returns nil if there is nothing to try yet.
func (w *waiter) nextAttempt(ctx context.Context) (*attempt, error) {
	roster := w.view.eldest(w.size)
	if w.settled++; len(w.view.ranks) > 0 || !slices.Equal(roster, w.roster) {
		w.roster, w.settled = roster, 0
	}
	switch {
	case len(w.view.ranks) > 0:
		return w.answerInvitation(ctx), nil
	case len(roster) < w.size:
		return nil, nil
	case roster[0] != w.notice.Ticket:
		return w.found(ctx, w.view.waiting[0].Proposal), nil
	case w.settled < settleRounds:
		return nil, nil
	}
	// If something takes the port before the rendezvous does, the next proposal has another.
	listener, address, err := network.Listen(ctx, network.System{}, netip.AddrPortFrom(w.ip, 0), w.ports)
	if err != nil {
		return nil, fmt.Errorf("%w: can't listen at %v, so set the variable ip: %w", faults.ErrArgument, w.ip, err)
	}
	p := proposal{ID: rand.Text(), Address: address.String(), Tickets: roster}
	_ = listener.Close() // nothing was sent
	return w.found(ctx, p), nil
}

// found follows a proposal that names this member. Gossip only suggests: the
// rendezvous gives ranks to none unless all have come, each to that proposal alone.
func (w *waiter) found(ctx context.Context, p proposal) *attempt {
	rank := slices.Index(p.Tickets, w.notice.Ticket)
	if rank < 0 || w.spent[p.ID] || !w.view.hasAll(p.Tickets) {
		return nil
	}
	if w.notice.Proposal = (proposal{ID: p.ID}); rank == 0 {
		w.notice.Proposal = p
	}
	w.named = slices.DeleteFunc(slices.Clone(w.view.waiting), func(n notice) bool { return !slices.Contains(p.Tickets, n.Ticket) })
	stands := func(v view) bool {
		if len(v.ranks) > 0 {
			return slices.ContainsFunc(v.ranks, func(n notice) bool { return n.Proposal.ID == p.ID })
		}
		return v.hasAll(p.Tickets) && v.waiting[0].Ticket == p.Tickets[0] && (rank == 0 || v.waiting[0].Proposal.ID == p.ID)
	}
	return try(ctx, p.ID, stands, func(ctx context.Context) (*comm.Comm, error) {
		return w.start(ctx, rank, len(p.Tickets), p.Address, w.jobSecrets(p))
	})
}

// founders lists c's ranks if it was founded just now: one may leave before gossip has told of its rank.
func (w *waiter) founders(c *comm.Comm) map[comm.MemberID]*fellow {
	fellows := map[comm.MemberID]*fellow{}
	if w.notice.Proposal.ID != "" {
		for rank, n := range w.named {
			fellows[c.ID(rank)] = &fellow{member: n.Member}
		}
	}
	return fellows
}
