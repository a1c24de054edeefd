package actor

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/replica"
	"github.com/troupe/troupe/service"
)

// Follow is [Extension.Connect] for a service's members, as they come and go. It is not collective, and ctx
// bounds only the call. Messages for a member wait until it has called Follow, so spawn its named actors first.
//
// A change of view loses no message. A process that is expelled comes back as a new member, whose actors have
// new PIDs, and the watchers on both sides get Terminated. The Remote closes when this process has left the group.
func (e *Extension) Follow(ctx context.Context, g *service.Group) (*Remote, error) {
	calls.RequireContext(ctx)
	if g == nil {
		return nil, argumentError("Follow", faults.None, "the group is nil")
	}
	following, stop := context.WithCancel(context.Background())
	r := &Remote{router: e.router, group: (*replica.Group)(g), stopFollowing: stop}
	err := ctx.Err()
	switch {
	case err != nil:
	case e.router.shadowed:
		err = errShadowed
	case r.group.Left():
		err = fmt.Errorf("%w: this process has left its group", faults.ErrClosed)
	default:
		err = r.catchUp()
	}
	if err != nil {
		stop()
		return nil, callError("Follow", faults.None, err)
	}
	go r.follow(following)
	return r, nil
}

func (r *Remote) follow(ctx context.Context) {
	for range r.group.Views(ctx) {
		err := r.catchUp()
		if err != nil {
			r.router.system.Logger().Error("troupe: can't follow the group", "error", err)
		}
	}
	s := r.shut()
	if s != nil {
		r.router.close(s)
	}
}

// catchUp moves the Remote to the rank of the group's current view. A process keeps
// its rank from view to view, and gets another each time that it joins again.
func (r *Remote) catchUp() (err error) {
	r.mu.Lock()
	old, c := r.scope, r.group.View().Comm
	if r.closed || old != nil && c != nil && old.node.pipes == c.Pipes() {
		r.mu.Unlock()
		return nil
	}
	r.scope = nil
	if c != nil {
		// Not only the view's members: a newcomer's messages can come before its view, and a leaver's after.
		r.scope, err = r.router.open(c, c.Known)
	}
	r.mu.Unlock()
	if old != nil {
		r.router.close(old)
	}
	if errors.Is(err, errRankEnded) { // the next view is on its way
		return nil
	}
	return err
}
