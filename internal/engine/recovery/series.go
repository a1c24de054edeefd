// Package recovery runs the agreements behind Agree, Shrink and Retry. The protocol is
// package agree's; this one gives it the rank's links, calls and clock.
//
// [Votes] is one rank's, and a [Series] is one communicator's. Both belong to the
// goroutine that holds the rank's mailbox, and there is no other lock.
package recovery

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/engine/recovery/agree"
	"github.com/troupe/troupe/internal/network/membership"
)

// A turn of giving up is timed in ticks of this length, and a little more for each member that its leader must hear.
const (
	giveUpTick          = 10 * time.Millisecond
	giveUpTickPerMember = 20 * time.Microsecond
)

// SeriesID names a series on every member.
type SeriesID struct {
	Context uint64 // of the communicator that it began with
	// Commits are the agreements of SwapNetmod, SetAll and Grow. They are counted apart from the
	// user's: a member that has failed earlier never makes such a call, and its Agree must still meet the others'.
	Commits bool `msgpack:",omitempty"`
}

// Series drives a communicator's agreements on one rank. It answers the other
// members from the mailbox, whatever the program is doing.
type Series struct {
	ID SeriesID
	// Scope is its communicator's. A successor that Retry makes with the same members takes the series over.
	Scope *calls.Scope
	// Retried, if set, follows every event with the latest attempt of Retry that was given up, or 0.
	Retried func(number int64)

	votes   *Votes
	indexOf map[*membership.Member]int // nil until the communicator has its members
	state   *agree.Series              // nil until the first event
	early   []vote                     // those that came before the members were known

	called   int64
	noQuorum bool         // a call has had that outcome, so all later ones have
	waiting  []*agreement // called and without an outcome, in order

	// A member that has had a vote from this one answers with its farewell when it closes.
	contacted, contacts map[int]bool
	timer               mailbox.Timer // set while some agreement is being given up
}

// agreement is one call's part in a series.
type agreement struct {
	series  *Series
	number  int64
	own     agree.Value
	started bool
	call    *calls.Call // nil once its caller has left
	value   agree.Value
}

func (s *Series) self() int { return s.indexOf[s.votes.box.Endpoint.Self] }

// machine returns the state, for a communicator that has its members.
func (s *Series) machine() *agree.Series {
	if s.state == nil {
		s.state, s.contacted, s.contacts = agree.NewSeries(s.self(), len(s.Scope.Members), s.send), map[int]bool{}, map[int]bool{}
		s.findLosses()
	}
	return s.state
}

// findLosses lists the members that have ended. Each is lost once its last frame has come, which a link with it brings about.
func (s *Series) findLosses() (ended []int) {
	for index, member := range s.Scope.Members {
		if member.Fate() != membership.Alive {
			ended = append(ended, index)
			if s.votes.box.Endpoint.Peer(member).Lost() != nil {
				s.state.Lose(index, lossOf(member))
			}
		}
	}
	return ended
}

func lossOf(member *membership.Member) agree.Loss {
	return agree.Loss{Confirmed: member.Fate() != membership.Lost, Closed: member.Fate() == membership.Finished}
}

// Lose takes the news that a member has ended, after its last frame.
func (s *Series) Lose(member *membership.Member) {
	if index, among := s.indexOf[member]; among && s.state != nil {
		s.state.Lose(index, lossOf(member))
		s.proceed()
	}
}

func (s *Series) send(number int64, sends []agree.Send) {
	for _, send := range sends {
		s.sendVote(send.To, vote{Number: number, Message: &send.Message})
	}
}

func (s *Series) sendVote(to int, v vote) {
	v.Series, s.contacted[to] = s.ID, true
	s.votes.send(s.Scope.Members[to], v)
}

func (s *Series) receive(v vote) {
	if s.indexOf == nil {
		s.early = append(s.early, v)
		return
	}
	from, among := s.indexOf[v.from]
	if !among {
		return
	}
	state, err := s.machine(), error(nil)
	switch {
	case v.Farewell != nil:
		err = state.ReceiveFarewell(from, *v.Farewell)
	case v.Message != nil:
		err = state.Receive(from, v.Number, *v.Message)
	}
	s.contacts[from] = true
	if err != nil {
		s.votes.box.Endpoint.Peer(v.from).Violated(err)
	}
	s.proceed()
}

// Form gives the places of the scope's members, and takes the votes that came early.
func (s *Series) Form(indexOf map[*membership.Member]int) {
	s.indexOf = indexOf
	early := s.early
	s.early = nil
	for _, v := range early {
		s.receive(v)
	}
}

// Next counts a call, so that it pairs with the other members' whatever becomes of it.
func (s *Series) Next() int64 {
	s.called++
	return s.called
}

// Retract takes back the latest number, to which nothing has been contributed.
func (s *Series) Retract() { s.called-- }

// Outcome returns what has become of an agreement.
func (s *Series) Outcome(number int64) agree.Outcome {
	outcome, _ := s.machine().Outcome(number)
	return outcome
}

// Complete returns the latest agreement that every member is known to have reached, unless it is gone.
func (s *Series) Complete() int64 { return s.machine().Complete() }

// Announce tells a member that an agreement was given up.
func (s *Series) Announce(number int64, index int) { s.state.Announce(number, index) }

// Contribute joins an agreement, and leaves the outcome to the others.
func (s *Series) Contribute(number int64, own agree.Value) { s.contribute(number, own, nil) }

func (s *Series) contribute(number int64, own agree.Value, k *calls.Call) *agreement {
	a := &agreement{series: s, number: number, own: own, call: k}
	s.waiting = append(s.waiting, a)
	s.machine().NeverShrinks = len(s.Scope.Peers) != len(s.Scope.Members) // an intercommunicator's groups are known only after its members
	if k != nil {
		k.Work = a
	}
	if k != nil && k.Ctx.Err() != nil {
		a.started = true // without its contribution, the only decision is to give up
		k.Cancel(k.Ctx.Err())
	}
	s.proceed()
	return a
}

// Agree returns an agreement's decision. If ctx ends first it asks to give up, and waits for the answer.
func (s *Series) Agree(ctx context.Context, op string, number int64, own agree.Value) (agree.Value, error) {
	k := s.Scope.NewCall(ctx, &calls.Note{Op: op, Peer: faults.None, Tag: faults.None}, calls.Other)
	a := s.contribute(number, own, k)
	k.Await()
	err := k.Err
	a.call = nil
	k.Recycle()
	switch _, gone := slices.BinarySearch(a.value.Gone, s.self()); {
	case err != nil:
		return agree.Value{}, err
	case a.value.GivenUp && ctx.Err() != nil:
		return a.value, ctx.Err()
	case a.value.GivenUp:
		return a.value, fmt.Errorf("%w: another member's context has ended, so all have given the call up", faults.ErrAborted)
	case gone:
		return a.value, fmt.Errorf("%w: the other members have given this rank up", faults.ErrProcFailed)
	case a.value.Calls != own.Calls:
		return a.value, fmt.Errorf("%w: the members called more than one of Agree, Shrink and Retry", faults.ErrMismatch)
	}
	return a.value, nil
}

// Cancel ends the wait if the communicator is closed, and otherwise asks to give the agreement up.
func (a *agreement) Cancel(cause error) {
	if s := a.series; a.call.Scope.Closing {
		a.call.Finish(cause)
	} else {
		s.machine().GiveUp(a.number, a.own.Calls)
		s.proceed()
	}
}

// proceed takes outcomes, and starts the agreements that were waiting for them. It must follow every event.
func (s *Series) proceed() {
	state := s.machine()
	for len(s.waiting) > 0 {
		a := s.waiting[0]
		if !a.started {
			a.started, a.own.Gone = true, s.findLosses()
			state.Start(a.number, a.own)
			for _, child := range state.Children() {
				if !s.contacted[child] {
					s.sendVote(child, vote{})
				}
			}
		}
		outcome, value := state.Outcome(a.number)
		if s.noQuorum { // it may have heard how a later one ended before it lost the quorum
			outcome, value = agree.NoQuorum, agree.Value{}
		}
		s.noQuorum = outcome == agree.NoQuorum
		if outcome == agree.Pending {
			break
		}
		s.waiting, a.value = s.waiting[1:], value
		if a.call != nil && !a.call.Signal.Raised {
			a.call.Finish(s.explain(outcome))
		}
	}
	if s.Retried != nil {
		s.Retried(state.Retried())
	}
	if box := s.votes.box; s.timer == nil && state.GivingUp() {
		tick := giveUpTick + time.Duration(len(s.Scope.Members))*giveUpTickPerMember
		s.timer = box.Clock.AfterFunc(tick, func() { box.Endpoint.Post(s.tick) })
	}
}

func (s *Series) tick() {
	members := s.Scope.Members
	if s.votes.open[s.ID] != s {
		return
	}
	s.timer = nil
	s.findLosses()
	s.state.Tick(func(a, b int) bool { return members[a].Process == members[b].Process })
	s.proceed()
}

func (s *Series) explain(outcome agree.Outcome) error {
	if outcome == agree.Decided {
		return nil
	}
	members := s.Scope.Members
	err := fmt.Errorf("%w: too few of the %d members are in reach", faults.ErrNoQuorum, len(members))
	if first := slices.IndexFunc(members, func(m *membership.Member) bool { return m.Fate() == membership.Lost }); first >= 0 {
		return fmt.Errorf("%w (%s)", err, strings.TrimPrefix(members[first].Err().Error(), faults.ErrProcFailed.Error()+": "))
	}
	return err
}

func (a *agreement) Inquire([]int) {
	a.series.machine().Inquire(a.series.waiting[0].number)
	a.series.proceed()
}

// Awaits lists ranks that hold the call up. An earlier agreement that has no outcome comes first.
func (a *agreement) Awaits([]int) (direct, ultimate []int) {
	ranks := slices.Compact(slices.Sorted(slices.Values(a.series.machine().Awaits(a.series.waiting[0].number))))
	return ranks, ranks
}

// Close leaves the series. Its decisions stay on record for a while, for members that have yet to ask.
func (s *Series) Close() {
	if s.votes.open[s.ID] != s {
		return
	}
	delete(s.votes.open, s.ID)
	if s.timer != nil {
		s.timer.Stop()
	}
	if s.votes.failed() {
		return // the others hear of its failure
	}
	farewell := agree.Farewell{AbsentFrom: 1}
	if s.state != nil {
		farewell = s.state.Farewell()
	}
	if farewell.AbsentFrom > 1 || farewell.Settled > 0 || len(farewell.Decisions) > 0 {
		s.votes.remember(s.ID, farewell)
	}
	if len(s.contacts) > 0 || len(s.early) > 0 { // telling allocates, and most communicators never vote
		s.tellFarewell(farewell)
	}
}

func (s *Series) tellFarewell(farewell agree.Farewell) {
	for _, index := range slices.Sorted(maps.Keys(s.contacts)) {
		s.sendVote(index, vote{Farewell: &farewell})
	}
	for _, v := range s.early {
		s.votes.send(v.from, vote{Series: s.ID, Farewell: &farewell})
	}
}
