package rpc

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/codec"
	"github.com/troupe/troupe/internal/network/membership"
)

// call is a caller's wait for one member. Its outcome is set under Endpoint.mu, before it is sent on done.
type call struct {
	link  *Link
	id    int64
	done  chan *call // never full
	alone bool       // it has a goroutine to itself, which Endpoint.woken counts
	reply *buffer
	err   error
}

func newLoneCall() any { return &call{done: make(chan *call, 1), alone: true} }

// Call calls a method of one member.
func Call[Req, Resp any](ctx context.Context, s *Service, method string, to membership.MemberID, req Req) (resp Resp, err error) {
	ctx, end := s.begin(ctx, method, to, false)
	e := s.current.Load()
	body, err := prepare[Req, Resp](ctx, e, method, req)
	if err == nil {
		body, err = e.call(ctx, method, to, body)
	}
	if err == nil {
		resp, err = decode[Resp](body, e.limit())
	}
	err = userError("Call", method, err)
	end(err)
	return resp, err
}

func (e *Endpoint) limit() int { return int(e.maxValue.Load()) }

// prepare checks a call, and encodes its request.
func prepare[Req, Resp any](ctx context.Context, e *Endpoint, method string, req Req) (*buffer, error) {
	if err := cmp.Or(checkName(method), codec.Check[Resp](), ctx.Err()); err != nil {
		return nil, err
	}
	if e.box == nil { // see Service.Refuse
		return nil, e.closed
	}
	return encode(req, e.limit())
}

// newRequest reads all that it needs of ctx, which may be of a type of the user's, before any lock is taken.
func newRequest(ctx context.Context, method string, body *buffer) frame {
	f := frame{kind: requestFrame, body: body, requestHead: requestHead{method: method}}
	if deadline, ok := ctx.Deadline(); ok {
		f.timeout = max(time.Until(deadline), 1)
	}
	if span := trace.SpanContextFromContext(ctx); span.IsValid() {
		f.span = new(span)
	}
	return f
}

// call takes the request's body over, and returns that of the reply.
func (e *Endpoint) call(ctx context.Context, method string, to membership.MemberID, body *buffer) (*buffer, error) {
	c, f, nested := e.spareCalls.Get().(*call), newRequest(ctx, method, body), isHandlers(ctx)
	e.mu.Lock()
	c.link = e.links[to]
	if err := e.start(c, to, &f, nested); err != nil {
		e.mu.Unlock()
		return nil, err
	}
	yields, flushes := e.planFlush(e.woken.Load() > 0, 1) // callers that have just got their replies may well call again
	lone := e.waiting == 1 && flushes && !yields && !e.isSelf(c.link)
	polls := lone && e.callers.isWorthIt(e.spinTime())
	e.mu.Unlock()

	var began time.Time
	if lone {
		began = time.Now()
	}
	met := false
	if polls {
		met = e.flushAndPoll(c.link, func() bool { return len(c.done) > 0 })
	} else {
		e.flushAsPlanned(yields, flushes)
	}
	if !e.await(ctx, c) {
		return nil, fmt.Errorf("member %v: %w", to, ctx.Err())
	}
	if lone {
		waited := time.Since(began)
		e.mu.Lock()
		if polls {
			e.callers.notePoll(met)
		}
		e.callers.note(waited, e.spinTime())
		e.mu.Unlock()
	}
	reply, err := c.reply, c.err
	c.link, c.reply, c.err = nil, nil, nil
	e.spareCalls.Put(c)
	return reply, err
}

// await reports whether a lone call has ended before ctx.
func (e *Endpoint) await(ctx context.Context, c *call) bool {
	if len(c.done) > 0 || ctx.Done() == nil {
		<-c.done
	} else {
		select {
		case <-c.done:
		case <-ctx.Done():
			if e.abandon(c) {
				e.flush()
				return false
			}
			<-c.done
		}
	}
	e.woken.Add(-1)
	return true
}

// start puts a request in the outbox, or releases its body. c.link is nil if there is no such member. mu must be held.
func (e *Endpoint) start(c *call, to membership.MemberID, f *frame, nested bool) error {
	link, bytes := c.link, len(f.body.data)
	err := cmp.Or(e.closed, e.refusal, e.refusesWhileLeaving(nested))
	switch {
	case err != nil:
	case link == nil:
		err = e.whyAbsent(to)
	case link.closed != nil:
		err = link.closed
	case len(link.unanswered) >= MaxUnanswered, len(link.unanswered) > 0 && link.unansweredBytes+bytes > MaxUnansweredBytes:
		err = fmt.Errorf("%w: member %v has yet to answer %d calls, of %d bytes", ErrOverloaded, to, len(link.unanswered), link.unansweredBytes)
	}
	if err != nil {
		f.body.Release()
		return err
	}
	e.lastID++
	c.id, f.id, f.link = e.lastID, e.lastID, link
	if !link.traced {
		f.span = nil
	}
	link.unanswered[c.id], link.unansweredBytes = sent{c, bytes}, link.unansweredBytes+bytes
	e.waiting++
	e.enqueue(f)
	return nil
}

// whyAbsent is for a member without a link. mu must be held.
func (e *Endpoint) whyAbsent(id membership.MemberID) error {
	if at := slices.IndexFunc(e.roster, func(link *Link) bool { return link.ID == id }); at >= 0 {
		return e.roster[at].closed
	}
	return fmt.Errorf("%w: %v is not a member", faults.ErrClosed, id)
}

// complete takes the answer to a request, and its body over. mu must be held.
func (e *Endpoint) complete(link *Link, id int64, reply *buffer, err error) {
	s := link.unanswered[id]
	delete(link.unanswered, id)
	link.unansweredBytes -= s.bytes
	if err != nil || s.call == nil {
		reply.Release()
		reply = nil
	}
	if c := s.call; c != nil {
		e.waiting--
		if c.alone {
			e.woken.Add(1)
		}
		c.reply, c.err = reply, err
		c.done <- c
		e.noteProgress()
	}
}

// abandon gives a call up, unless it has ended, and reports whether it did. A flush must follow.
func (e *Endpoint) abandon(c *call) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	s := c.link.unanswered[c.id]
	if s.call != c {
		return false
	}
	c.link.unanswered[c.id] = sent{bytes: s.bytes}
	e.waiting--
	e.enqueue(&frame{link: c.link, kind: cancelFrame, id: c.id})
	e.noteProgress()
	return true
}
