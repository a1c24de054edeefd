package core

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/callsite"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/collective"
	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/engine/p2p"
	"github.com/troupe/troupe/internal/engine/p2p/match"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/status"
)

// answerTime is how long a rank's waiters have to say where they are. One that never sleeps never does.
const answerTime = status.RankPatience / 4

// look is what a rank's mailbox knows of its status.
type look struct {
	rank      status.Rank // without its calls and messages
	calls     []status.Call
	arrivals  []status.Arrival
	elsewhere uint64 // the rank's own goroutine, unless that has answered as a waiter
}

// noteGoroutine makes the caller the goroutine that a status shows when the rank is in no call. The mailbox is not held.
func (r *Rank) noteGoroutine() {
	if r.Concurrent() {
		r.goroutine.Store(callsite.GoroutineID())
	}
}

// locateWaiters has the goroutines in calls say where they are. It returns one that waits for no single call, if any. It takes the mailbox.
func (r *Rank) locateWaiters() (other *mailbox.Waiter) {
	var asked []*mailbox.Waiter
	r.Inspect(func() {
		asked = r.calls.LocateWaiters()
		if r.AwaitsCondition() {
			other = r.Locate(nil)
			asked = append(asked, other)
		}
	})
	late := time.NewTimer(answerTime)
	defer late.Stop()
	for _, waiter := range asked {
		select {
		case <-waiter.Answered:
		case <-late.C:
			return other
		}
	}
	return other
}

// look takes the mailbox. other is what locateWaiters has returned.
func (r *Rank) look(other *mailbox.Waiter) (l look) {
	r.Inspect(func() {
		l.rank.Age, l.rank.Waited, l.elsewhere = r.Age(), r.Waited, r.goroutine.Load()
		ids := map[*calls.Scope]status.CommID{}
		for _, c := range r.openComms() {
			if c.formed {
				ids[&c.scope] = c.statusID()
				l.rank.Comms = append(l.rank.Comms, status.Comm{
					CommID: c.statusID(), Collectives: c.collectives.UserCalls(), Sequence: c.collectives.Sequence(),
				})
			}
		}
		for _, pending := range r.calls.ListPending() {
			call := r.describeCall(pending)
			call.Comm = cmp.Or(ids[pending.Scope], status.CommID{Name: pending.Scope.Name}) // a closed one may have a backlog
			position, goroutine := pending.Call.Waiter()
			setWaiter(&call, position, pending.Call.Blocks())
			l.found(goroutine)
			l.calls = append(l.calls, call)
		}
		if other != nil {
			r.Forget(nil)
			if other.Stack != nil {
				l.addWait(other.Stack.Position())
				l.found(other.Goroutine)
			}
		}
		l.arrivals = r.unmatched()
	})
	return l
}

func (l *look) found(goroutine uint64) {
	if goroutine == l.elsewhere {
		l.elsewhere = 0
	}
}

// setWaiter gives a blocking call the name that the program knows it by, such as Save for the Dup that a Save makes.
func setWaiter(call *status.Call, waiter callsite.Position, isBlocking bool) {
	call.At = waiter.At
	if isBlocking {
		call.Op = cmp.Or(waiter.In, call.Op)
	} else {
		call.In = waiter.In
	}
}

// addWait takes a goroutine that waits for no single call, as in WaitAny or Close. Any request may be what it waits for.
func (l *look) addWait(waiter callsite.Position) {
	in, awaitsRequests := cmp.Or(waiter.In, "the rank's end"), false
	for i := range l.calls {
		if call := &l.calls[i]; !call.Blocks || call.OneOf {
			call.Blocks, call.OneOf, call.In, call.At = true, in == "WaitAny", in, waiter.At
			awaitsRequests = true
		}
	}
	if !awaitsRequests && !slices.ContainsFunc(l.calls, func(call status.Call) bool { return call.At == waiter.At }) {
		l.calls = append(l.calls, status.Call{Op: in, Kind: status.Other, Tag: status.AnyTag, Blocks: true, At: waiter.At})
	}
}

// complete adds where the rank's own goroutine is, which is zero if that is not known, or is a waiter.
func (l *look) complete(own callsite.Goroutine) status.Rank {
	l.rank.Goroutine = status.Goroutine{State: own.State, In: own.In, At: own.At}
	for i := range l.calls {
		call := &l.calls[i]
		if call.Blocks && call.At.File == "" && (own.In == call.Op || strings.HasPrefix(own.In, "Wait")) { // it polls, and so has not answered
			setWaiter(call, own.Position, own.In == call.Op)
			l.rank.Goroutine = status.Goroutine{}
		}
	}
	l.rank.SetCalls(l.calls)
	l.rank.SetUnmatched(l.arrivals)
	return l.rank
}

func (c *Comm) statusID() status.CommID {
	return status.CommID{ID: wire.Mix(c.family.id.context, c.family.id.group), Name: c.scope.Name}
}

var statusKinds = [...]status.Kind{calls.Send: status.Send, calls.Receive: status.Receive, calls.Collective: status.Collective, calls.Other: status.Other}

func (r *Rank) describeCall(pending calls.Pending) status.Call {
	k := pending.Call
	call := status.Call{
		Op: pending.Op, Kind: statusKinds[k.Kind], Tag: pending.Tag, Age: pending.Waited,
		Blocks: k.HasWaiter() || k.HasChannel(), OneOf: !k.HasWaiter() && k.HasChannel(),
	}
	call.Sequence, call.NeedsAll = collective.Describe(k)
	group, awaited := k.Scope.Members, pending.Ultimate
	if source, matched := p2p.Matched(k); matched {
		call.Matched, awaited = true, []int{source}
	} else if k.Kind.IsTransfer() {
		group = k.Scope.Peers
	}
	for _, index := range awaited {
		switch {
		case index == match.Any:
			call.AnySource = true
		case r.worldRankOf(group[index]) == status.Guest:
			call.Guests = true
		default:
			call.Awaits = append(call.Awaits, r.worldRankOf(group[index]))
		}
	}
	return call
}

func (r *Rank) worldRankOf(member *membership.Member) int {
	if member.ID.Job != r.member.ID.Job {
		return status.Guest
	}
	return member.ID.Rank
}

func (r *Rank) unmatched() (arrivals []status.Arrival) {
	for _, c := range r.openComms() {
		for m := range c.context.Unmatched {
			if m.Source >= 0 && m.Source < len(c.members) { // it has none until it is formed
				arrivals = append(arrivals, status.Arrival{Comm: c.statusID(), From: r.worldRankOf(c.members[m.Source]), Tag: m.Tag, Bytes: m.Bytes})
			}
		}
	}
	return arrivals
}

// describeUnmatched writes the rank's unmatched messages for the report of a slow call.
func (r *Rank) describeUnmatched() string {
	var rank status.Rank
	rank.SetUnmatched(r.unmatched())
	return rank.DescribeUnmatched()
}
