package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/admission"
	"github.com/troupe/troupe/internal/network/auth"
)

// Gossip says who waits, and where. Package admission then chooses the founders or a newcomer, as it does for a service.
// Those that it welcomes meet as a job does, at a rendezvous or a port, so their failures are a job's.

// arrival is a rank, and the welcome that has led to it.
type arrival struct {
	comm    *comm.Comm
	welcome *record
}

func (a arrival) isFounder() bool { return a.welcome.Members[0].Detail.Rendezvous != "" }

func (w *waiter) awaitRank(ctx context.Context) (got arrival, err error) {
	if w.door, err = w.openDoor(ctx, admission.Config[seat]{Peers: w.peers, Waiting: w.waitFor}); err != nil {
		return got, err
	}
	defer w.door.close()
	w.notice.Door = w.door.contact.Address
	seeking, stop := context.WithCancel(ctx)
	unfit := make(chan error, 1)
	go func() {
		defer stop()
		unfit <- w.followGossip(seeking)
	}()
	attempt := func(target *admission.Summary) (in bool, err error) {
		got, err = w.attempt(seeking, target)
		if err != nil && !isPassing(err) {
			err = admission.UnfitError{Err: err}
		}
		return got.comm != nil, err
	}
	// A door that refuses the secret is a stranger's, at an address that gossip hasn't forgotten yet.
	// And where members differ, the eldest is taken to be right.
	for again := true; again; again = errors.Is(err, auth.ErrRefused) && (!errors.Is(err, faults.ErrMismatch) || w.isLeading()) {
		err = w.door.Seek(seeking, false, attempt)
	}
	stop()
	switch cause := <-unfit; {
	case got.comm != nil:
		return got, nil
	case cause != nil:
		return got, cause
	case ctx.Err() != nil:
		return got, fmt.Errorf("%s: %w", w.progress(), ctx.Err())
	}
	return got, err
}

// isPassing reports whether another attempt may succeed: a member left, or an address is out of date.
func isPassing(err error) bool {
	_, network := errors.AsType[*net.OpError](err)
	classes := []error{faults.ErrProcFailed, faults.ErrClosed, faults.ErrAborted, auth.ErrRefused, context.Canceled, context.DeadlineExceeded}
	return !errors.Is(err, faults.ErrMismatch) && (network || slices.ContainsFunc(classes, func(class error) bool { return errors.Is(err, class) }))
}

// attempt applies to a founder or to the running world, or founds if target is nil. It has no rank and no error if there is nothing to try yet.
func (w *waiter) attempt(ctx context.Context, target *admission.Summary) (got arrival, err error) {
	w.mu.Lock()
	own := entry{Contact: w.door.contact, Detail: seat{Member: w.notice.Member, Attempt: w.notice.Attempt}}
	leads := w.leads(w.view) && w.settled >= settleRounds
	w.mu.Unlock()
	defer func() {
		if got.comm == nil {
			w.door.Stand(nil)
			w.mu.Lock()
			defer w.mu.Unlock()
			w.notice.Attempt++
		}
	}()
	switch {
	case target != nil:
		got.welcome = w.apply(ctx, own, target)
	case leads:
		got.welcome, err = w.found(ctx, own)
	}
	switch {
	case got.welcome == nil:
	case got.isFounder():
		got.comm, err = w.meet(ctx, got.welcome)
	default:
		got.comm, err = w.growInto(ctx, got.welcome.Members[0])
	}
	return got, err
}

func (w *waiter) apply(ctx context.Context, own entry, target *admission.Summary) *record {
	ctx = w.while(ctx, func(v view) bool {
		return v.has(target.Members[0].ID.Job) && (!target.Hidden || v.isFounder(w.ticket, w.size))
	})
	welcome, _, err := w.door.Apply(ctx, own, target)
	if err != nil && ctx.Err() == nil {
		w.waitFor("another try: " + err.Error())
	}
	return welcome
}

// found welcomes the founders, unless it gives way.
func (w *waiter) found(ctx context.Context, own entry) (*record, error) {
	hidden := admission.Alone(own, true)
	w.door.stand(hidden)
	applications, founded := w.door.Gather(w.while(ctx, w.leads), &hidden, w.size, nil)
	w.mu.Lock()
	applications = slices.DeleteFunc(applications, func(a *admission.Application[seat]) bool { return !w.view.isFounder(a.Entry.ID.Job, w.size) })
	w.mu.Unlock()
	if !founded || len(applications) < w.size-1 { // a younger member hadn't heard of all its elders
		return nil, nil
	}
	// If something takes the port before the rendezvous does, the next attempt has another.
	listener, address, err := w.listen(ctx)
	if err != nil {
		return nil, err
	}
	_ = listener.Close() // nothing was sent
	own.Detail.Rendezvous = address
	welcome := hidden.Next(hidden.Context+1, []entry{own}, applications[:w.size-1])
	w.door.stand(welcome)
	return &welcome, nil
}

// meet starts the job. Its rendezvous gives ranks to none unless all have come, and its secret keeps out latecomers to an earlier one.
func (w *waiter) meet(ctx context.Context, welcome *record) (*comm.Comm, error) {
	ctx = w.while(ctx, func(v view) bool {
		if len(v.ranks) > 0 {
			return slices.ContainsFunc(v.ranks, func(n notice) bool { return n.Founding == welcome.Group })
		}
		return v.expects(welcome.Members)
	})
	rank := slices.IndexFunc(welcome.Members, func(e entry) bool { return e.ID.Job == w.ticket })
	return w.start(ctx, rank, len(welcome.Members), welcome.Members[0].Detail.Rendezvous, w.secrets.Derive("job", welcome.Group))
}

func (w *waiter) growInto(ctx context.Context, inviter entry) (*comm.Comm, error) {
	ctx = w.while(ctx, func(v view) bool { return v.has(inviter.ID.Job) })
	port, _ := w.secrets.Derive("port").Open(inviter.Detail.Port) // the door has proved the secret, and GrowInto refuses an empty name
	alone, err := w.start(ctx, 0, 1, "", auth.Secrets{})
	if err != nil {
		return nil, err
	}
	defer alone.Close(ctx)
	return alone.GrowInto(ctx, string(port), 0)
}
