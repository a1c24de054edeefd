package admission

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/network/auth"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/vars"
)

// applicationTimeouts is how many peer_timeouts an application may take. A change of view may have to wait for a verdict.
const applicationTimeouts = 4

// applicant is this process as a candidate. It belongs to the goroutine in Apply.
type applicant[D any] struct {
	process *Process[D]
	visit   visit[D]
	latest  *Summary
	// toldFor is the view that it has said it is ready for. Until it hears of the next, it may be admitted at any moment.
	toldFor uint64
	hosts   map[membership.MemberID]*hostState
	news    chan news[D]
	readers sync.WaitGroup
}

// hostState is what has come from one member.
type hostState struct {
	conn    net.Conn
	context uint64 // of its view
	err     error
}

type news[D any] struct {
	from   membership.MemberID
	conn   net.Conn
	answer answer[D]
	err    error
}

// Apply returns the view that has admitted this process, and the group's terms by then.
// After an error it may have been admitted all the same.
func (p *Process[D]) Apply(ctx context.Context, own Entry[D], target *Summary) (*Record[D], []vars.Assignment, error) {
	ctx, cancel := context.WithTimeout(ctx, applicationTimeouts*max(p.config.Timeout, shortestPatience))
	a := &applicant[D]{process: p, latest: target, hosts: map[membership.MemberID]*hostState{}, news: make(chan news[D])}
	defer a.readers.Wait()
	defer cancel()
	a.visit = visit[D]{status{Name: p.config.Name, Process: p.name}, &Application[D]{Entry: own, Seen: p.See(0), Since: time.Now().UnixNano()}}
	for {
		if err := a.advance(ctx); err != nil {
			return nil, nil, err
		}
		select {
		case n := <-a.news:
			if welcome := n.answer.Welcome; welcome != nil && welcome.Has(own.ID) && n.answer.Status.View != nil {
				return welcome, n.answer.Status.View.Terms, nil
			}
			a.take(n)
		case <-ctx.Done():
			return nil, nil, errors.New("the group has not taken this process in")
		}
	}
}

// advance applies to the members that are new, and says that it is ready once all have the same view.
func (a *applicant[D]) advance(ctx context.Context) error {
	if fits := a.process.config.Fits; fits != nil {
		if err := fits(a.latest); err != nil {
			return err
		}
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

func (a *applicant[D]) take(n news[D]) {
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
func (a *applicant[D]) listen(ctx context.Context, member Contact) {
	first, cancel := context.WithTimeout(ctx, 2*a.process.patience()) // the member has to call back
	conn, answered, err := a.process.knock(first, member.Address, a.visit)
	cancel()
	if err == nil {
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { conn.Close() })()
	}
	for {
		select {
		case a.news <- news[D]{member.ID, conn, answered, err}:
		case <-ctx.Done():
			return
		}
		if err != nil || answered.Status.View == nil {
			return
		}
		answered, err = auth.ReadMessage[answer[D]](conn, maxAnswerBytes)
	}
}
