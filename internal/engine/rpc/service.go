package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/codec"
	"github.com/troupe/troupe/internal/network/membership"
)

// FeatureTrace is the feature of members whose requests carry a trace context.
const FeatureTrace = "trace"

const maxNameBytes = 256

// Handler serves one method.
type Handler struct {
	name    string
	invalid error
	// run takes the request over, and returns the reply, of at most limit bytes.
	run func(ctx context.Context, request *buffer, limit int) (*buffer, error)
}

// NewHandler makes the handler of a method. If that can't be done, NewService says why.
func NewHandler[Req, Resp any](name string, f func(context.Context, Req) (Resp, error)) Handler {
	h := Handler{name: name, invalid: cmp.Or(checkName(name), codec.Check[Req](), codec.Check[Resp]())}
	if f == nil {
		h.invalid = fmt.Errorf("%w: its function is nil", faults.ErrArgument)
	}
	h.run = func(ctx context.Context, in *buffer, limit int) (*buffer, error) {
		request, err := decode[Req](in, limit)
		if err != nil {
			return nil, &unfitRequest{err}
		}
		reply, err := f(ctx, request)
		if err != nil {
			return nil, err
		}
		return encode(reply, limit)
	}
	return h
}

func checkName(name string) error {
	if name == "" || len(name) > maxNameBytes {
		return fmt.Errorf("%w: a method's name takes from 1 to %d bytes, not %d", faults.ErrArgument, maxNameBytes, len(name))
	}
	return nil
}

// method is a handler in a service.
type method struct {
	Handler
	base context.Context // with its labels for pprof
}

// Event is a call, as an observer sees it.
type Event struct {
	Group, Method string
	Peer          membership.MemberID // the member that is called, or else the caller
	Served        bool                // it is a handler's run, and not a call that this member makes
}

// Observer is told when a call or a handler begins. It returns the context to go on with, whose trace
// context is the one that travels, and a function for the outcome. It runs on many goroutines at once.
type Observer func(context.Context, Event) (context.Context, func(error))

// Service is a process's methods. It is safe for concurrent use.
type Service struct {
	name    string
	base    context.Context
	methods map[string]*method
	current atomic.Pointer[Endpoint] // where calls are made

	observing sync.Mutex
	observers atomic.Pointer[[]Observer]
}

// NewService checks the handlers. Their contexts have the values of base.
func NewService(base context.Context, name string, handlers []Handler) (*Service, error) {
	s := &Service{name: name, base: base, methods: map[string]*method{}}
	for i, h := range handlers {
		switch {
		case h.run == nil:
			return nil, fmt.Errorf("%w: handler %d was not made by Handle", faults.ErrArgument, i)
		case h.invalid != nil:
			return nil, fmt.Errorf("method %.80q: %w", h.name, h.invalid)
		case s.methods[h.name] != nil:
			return nil, fmt.Errorf("%w: two handlers are named %q", faults.ErrArgument, h.name)
		}
		s.methods[h.name] = &method{h, pprof.WithLabels(base, pprof.Labels("troupe.group", name, "troupe.method", h.name))}
	}
	s.observers.Store(new([]Observer))
	s.Refuse(Member{}, errors.New("the group has yet to be joined"))
	return s, nil
}

// Refuse makes new calls fail, until an endpoint gets a view.
func (s *Service) Refuse(self Member, cause error) {
	e := &Endpoint{service: s, self: self, closed: cause}
	s.current.Store(e)
}

// Observe adds an observer of the calls that begin from now on.
func (s *Service) Observe(observer Observer) {
	s.observing.Lock()
	defer s.observing.Unlock()
	s.observers.Store(new(append(slices.Clip(*s.observers.Load()), observer)))
}

// begin tells the observers of a call, and returns the function for its outcome.
func (s *Service) begin(ctx context.Context, method string, peer membership.MemberID, served bool) (context.Context, func(error)) {
	end := ignoreOutcome
	for i, observer := range *s.observers.Load() {
		var inner func(error)
		ctx, inner = observer(ctx, Event{Group: s.name, Method: method, Peer: peer, Served: served})
		if outer := end; i == 0 {
			end = inner
		} else {
			end = func(err error) {
				inner(err)
				outer(err)
			}
		}
	}
	return ctx, end
}

func ignoreOutcome(error) {}
