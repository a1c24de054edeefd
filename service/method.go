package service

import (
	"context"
	"iter"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/engine/rpc"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/replica"
)

// These errors say that the handler did not run, so another member may safely be asked.
var (
	// ErrOverloaded reports a member that is serving 4,096 calls, or has yet to answer 8,192 or 64 MiB of this one's.
	ErrOverloaded = rpc.ErrOverloaded
	// ErrUnknownMethod reports a member that has no handler of that name.
	ErrUnknownMethod = rpc.ErrUnknownMethod
)

// Method names a request and its reply. Declare it once, for callers and handlers:
//
//	var Search = service.Method[Query, Hits]("search")
//
// Both travel as [comm.SendValue] sends a value, or as protobuf if they are messages.
// Either may gain or lose fields: unknown ones are skipped, and missing ones stay zero.
type Method[Req, Resp any] string

// Handler serves one method. [Method.Handle] makes it.
type Handler struct{ handler rpc.Handler }

func unwrap(handlers []Handler) (inner []rpc.Handler) {
	for _, h := range handlers {
		inner = append(inner, h.handler)
	}
	return inner
}

// Handle makes the method's handler. f runs at most once for a call, and for many calls at once. Its context has the
// caller's deadline and trace context, and ends when the caller gives up. An error or a panic is that call's
// error. The caller gets its text, and can test it only for the errors of package context.
func (m Method[Req, Resp]) Handle(f func(context.Context, Req) (Resp, error)) Handler {
	return Handler{rpc.NewHandler(string(m), f)}
}

// Call asks one member, which may be this one. It copies the request, returns
// by ctx's end whatever the member does, and goes on across a change of view.
//
// In a view that isn't Serving it is ErrNoQuorum. A member that has failed
// is ErrProcFailed, and one that is no longer in the group is ErrClosed.
func (m Method[Req, Resp]) Call(ctx context.Context, g *Group, to comm.MemberID, req Req) (Resp, error) {
	return rpc.Call[Req, Resp](ctx, g.replica().Service(), string(m), membership.MemberID(to), req)
}

// Reply is one member's answer to [Method.All], or why there is none.
type Reply[T any] struct {
	From  Member
	Value T
	Err   error
}

// All asks every member of the view, this one included, when the loop starts. It yields one reply for each, as
// they come, and at ctx's end an error for each that is missing. Leaving the loop cancels the rest.
// While this process is in no group, it yields one reply, with ErrNoQuorum.
func (m Method[Req, Resp]) All(ctx context.Context, g *Group, req Req) iter.Seq[Reply[Resp]] {
	return func(yield func(Reply[Resp]) bool) {
		rpc.All(ctx, g.replica().Service(), string(m), req, func(from rpc.Member, value Resp, err error) bool {
			return yield(Reply[Resp]{memberOf(from), value, err})
		})
	}
}

// Incoming returns the group and the caller, given a handler's context or one derived from it. Otherwise both are zero.
func Incoming(ctx context.Context) (g *Group, from Member) {
	group, caller := replica.Incoming(ctx)
	return (*Group)(group), memberOf(caller)
}
