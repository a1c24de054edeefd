package replica

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/auth"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/vars"
)

// applicationTimeouts is how many peer_timeouts an application may take. A change of view may have to wait for a verdict.
const applicationTimeouts = 4

// applicant is this process as a candidate. It belongs to the goroutine in Group.run.
type applicant struct {
	group  *Group
	visit  visit
	latest *summary
	// toldFor is the view that it has said it is ready for. Until it hears of the next, it may be admitted at any moment.
	toldFor uint64
	hosts   map[membership.MemberID]*hostState
	news    chan news
	readers sync.WaitGroup
}

// hostState is what has come from one member.
type hostState struct {
	conn    net.Conn
	context uint64 // of its view
	err     error
}

type news struct {
	from   membership.MemberID
	conn   net.Conn
	answer answer
	err    error
}

// apply returns the view that has admitted this process, and the group's terms by then.
func (g *Group) apply(own entry, target *summary) (*record, []vars.Assignment, error) {
	ctx, cancel := context.WithTimeout(g.stay, applicationTimeouts*max(g.timeout, shortestPatience))
	a := &applicant{group: g, latest: target, hosts: map[membership.MemberID]*hostState{}, news: make(chan news)}
	defer a.readers.Wait()
	defer cancel()
	g.mu.Lock()
	a.visit = visit{status{Name: g.config.Name, Process: g.process}, &application{Entry: own, Seen: g.seen, Since: time.Now().UnixNano()}}
	g.mu.Unlock()
	for {
		if err := a.advance(ctx); err != nil {
			return nil, nil, err
		}
		select {
		case n := <-a.news:
			if welcome := n.answer.Welcome; welcome != nil && welcome.has(own.Seat.ID) && n.answer.Status.View != nil {
				return welcome, n.answer.Status.View.Terms, nil
			}
			a.take(n)
		case <-ctx.Done():
			return nil, nil, errors.New("the group has not taken this process in")
		}
	}
}

// advance applies to the members that are new, and says that it is ready once all have the same view.
func (a *applicant) advance(ctx context.Context) error {
	if err := a.group.checkMembers(a.latest); err != nil {
		return err
	}
	var failure error
	answered, failed := 0, 0
	for _, member := range a.latest.Members {
		h := a.hosts[member.ID]
		switch {
		case h == nil:
			a.hosts[member.ID] = new(hostState)
			a.readers.Go(func() { a.listen(ctx, member) })
		case h.err != nil:
			failed++
			failure = fmt.Errorf("member %v at %s: %w", member.ID, member.Address, h.err)
		case h.context == a.latest.Context:
			answered++
		}
	}
	switch told := a.toldFor == a.latest.Context; {
	case failed == len(a.latest.Members), failed > 0 && !told:
		return failure
	case answered == len(a.latest.Members) && !told:
		a.toldFor = a.latest.Context
		for _, member := range a.latest.Members {
			_ = auth.WriteMessage(a.hosts[member.ID].conn, ready{a.toldFor}) // its reader meets the same error
		}
	}
	return nil
}

func (a *applicant) take(n news) {
	h, view := a.hosts[n.from], n.answer.Status.View
	switch {
	case n.err != nil:
		h.err = n.err
	case n.answer.Problem != "":
		h.err = errors.New(n.answer.Problem)
	case view == nil || view.Group != a.latest.Group || n.answer.Status.Self != n.from:
		h.err = errors.New("it has left the group")
	default:
		h.conn, h.context = n.conn, view.Context
		if view.Epoch > a.latest.Epoch {
			a.latest = view
		}
	}
}

// listen applies to one member, and passes its answers on until ctx ends.
func (a *applicant) listen(ctx context.Context, member contact) {
	first, cancel := context.WithTimeout(ctx, 2*a.group.patience()) // the member has to call back
	conn, answered, err := a.group.knock(first, member.Address, a.visit)
	cancel()
	if err == nil {
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { conn.Close() })()
	}
	for {
		select {
		case a.news <- news{member.ID, conn, answered, err}:
		case <-ctx.Done():
			return
		}
		if err != nil || answered.Status.View == nil {
			return
		}
		answered, err = auth.ReadMessage[answer](conn, maxAnswerBytes)
	}
}

// unfitError is why this process can't be in a group, however long it waits.
type unfitError struct{ error }

func (u unfitError) Unwrap() error { return u.error }

// checkMembers says why the group's netmod can't link this process with its members, if it can't.
func (g *Group) checkMembers(view *summary) error {
	if !slices.Contains(view.Terms, vars.Assignment{Name: "netmod", Value: "shm"}) {
		return nil
	}
	host := g.stack.Host()
	for _, member := range view.Members {
		switch {
		case member.Host != host:
			return unfitError{fmt.Errorf("%w: netmod shm can't reach member %v, which is on another host", faults.ErrArgument, member.ID)}
		case member.Release != g.replica.Release:
			return unfitError{fmt.Errorf("%w: netmod shm needs one release of Troupe, but this is %s and member %v has %s",
				faults.ErrMismatch, g.replica.Release, member.ID, member.Release)}
		}
	}
	return nil
}
