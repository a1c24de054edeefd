package rpc

import (
	"context"
	"fmt"
	"slices"
)

// fanOut is the calls of one All. It belongs to the goroutine that makes it.
type fanOut struct {
	endpoint *Endpoint
	calls    []call
	ends     map[*call]func(error) // of the calls whose outcome the observers have yet to get
	done     chan *call
}

// All calls a method of every member, and gives each outcome to yield as it comes, until that returns false.
// Outside any view there is one outcome, for this member, which says so.
func All[Req, Resp any](ctx context.Context, s *Service, method string, req Req, yield func(Member, Resp, error) bool) {
	e := s.current.Load()
	body, err := prepare[Req, Resp](ctx, e, method, req)
	f := e.fanOut(ctx, method, body, err)
	defer f.giveUp(context.Canceled)
	for range f.calls {
		var resp Resp
		c := f.next(ctx)
		err := c.err
		if err == nil {
			resp, err = decode[Resp](c.reply, e.limit())
		}
		err = userError("All", method, err)
		f.end(c, err)
		if !yield(c.link.Member, resp, err) {
			return
		}
	}
}

// targets lists those that All asks.
func (e *Endpoint) targets() []*Link {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.closed != nil:
		return []*Link{{Member: e.self}}
	case e.isLeaving: // it gets no more views, but hears of those that leave after it
		return slices.DeleteFunc(slices.Clone(e.roster), func(link *Link) bool { return link.isLeaving && link.closed != nil })
	}
	return e.roster
}

// fanOut takes the request's body over. If invalid isn't nil, there is none, and that is every call's error.
func (e *Endpoint) fanOut(ctx context.Context, method string, body *buffer, invalid error) *fanOut {
	links, nested := e.targets(), isHandlers(ctx)
	f := &fanOut{endpoint: e, calls: make([]call, len(links)), done: make(chan *call, len(links))}
	request := newRequest(ctx, method, nil)
	if len(*e.service.observers.Load()) > 0 {
		f.ends = make(map[*call]func(error), len(links))
	}
	for i, link := range links {
		c := &f.calls[i]
		c.link, c.done = link, f.done
		if f.ends != nil {
			observed, end := e.service.begin(ctx, method, link.ID, false)
			request, f.ends[c] = newRequest(observed, method, nil), end
		}
		err := invalid
		if err == nil {
			own := request
			own.body = body.share()
			e.mu.Lock()
			err = e.start(c, link.ID, &own, nested)
			e.mu.Unlock()
		}
		if err != nil {
			c.err = err
			f.done <- c
		}
	}
	if invalid == nil {
		body.Release()
		e.mu.Lock()
		yields, flushes := e.planFlush(e.waiting > 2*len(links), len(links))
		e.mu.Unlock()
		e.flushAsPlanned(yields, flushes)
	}
	return f
}

// next returns a call that has ended. When ctx ends, so do all that are left.
func (f *fanOut) next(ctx context.Context) *call {
	if len(f.done) == 0 {
		select {
		case c := <-f.done:
			return c
		case <-ctx.Done():
			f.abandon(ctx.Err())
		}
	}
	return <-f.done
}

func (f *fanOut) abandon(cause error) {
	abandoned := false
	for i := range f.calls {
		if c := &f.calls[i]; c.id != 0 && f.endpoint.abandon(c) {
			c.err, abandoned = fmt.Errorf("member %v: %w", c.link.ID, cause), true
			f.done <- c
		}
	}
	if abandoned {
		f.endpoint.flush()
	}
}

// end is for a call whose outcome has been taken.
func (f *fanOut) end(c *call, err error) {
	c.id = 0
	if end := f.ends[c]; end != nil {
		delete(f.ends, c)
		end(err)
	}
}

// giveUp ends the calls whose outcomes will not be taken.
func (f *fanOut) giveUp(cause error) {
	f.abandon(cause)
	for len(f.done) > 0 {
		c := <-f.done
		c.reply.Release()
		f.end(c, c.err)
	}
}
