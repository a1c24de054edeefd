package core

import (
	"context"
	"fmt"
	"maps"
	"slices"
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

// seriesID names a series on every member.
type seriesID struct {
	Context uint64 // of the communicator that it began with
	// Commits are the agreements of SwapNetmod and SetAll. They are counted apart from the
	// user's: a member that has failed earlier never makes such a call, and its Agree must still meet the others'.
	Commits bool `msgpack:",omitempty"`
}

// series drives a communicator's agreements on one rank. It answers the other
// members from the mailbox, whatever the program is doing. A successor that
// Retry makes with the same members takes the series over.
type series struct {
	id    seriesID
	comm  *Comm
	state *agree.Series // nil until the first event
	early []vote        // those that came before the communicator had its members

	called  int64
	waiting []*agreement // called and without an outcome, in order

	// A member that has had a vote from this one answers with its farewell when it closes.
	contacted, contacts map[int]bool
	timer               mailbox.Timer // set while some agreement is being given up
	attempts
}

// agreement is one call's part in a series.
type agreement struct {
	series  *series
	number  int64
	own     agree.Value
	started bool
	call    *calls.Call // nil once its caller has left
	value   agree.Value
}

func (r *Rank) openSeries(id seriesID, c *Comm) *series {
	s := &series{id: id, comm: c}
	r.votes.open[id] = s
	return s
}

// machine returns the state, for a communicator that has its members.
func (s *series) machine() *agree.Series {
	if s.state == nil {
		c := s.comm
		s.state, s.contacted, s.contacts = agree.NewSeries(c.context.Rank, len(c.members), s.send), map[int]bool{}, map[int]bool{}
		s.findLosses()
	}
	return s.state
}

// findLosses lists the members that have ended. Each is lost once its last frame has come, which a link with it brings about.
func (s *series) findLosses() (ended []int) {
	for index, member := range s.comm.members {
		if member.Fate() != membership.Alive {
			ended = append(ended, index)
			if s.comm.self.Endpoint.Peer(member).Lost() != nil {
				s.state.Lose(index, lossOf(member))
			}
		}
	}
	return ended
}

func lossOf(member *membership.Member) agree.Loss {
	return agree.Loss{Confirmed: member.Fate() != membership.Lost, Closed: member.Fate() == membership.Finished}
}

// lose takes the news that a member has ended, after its last frame.
func (s *series) lose(member *membership.Member) {
	if index, among := s.comm.rankOf[member]; among && s.state != nil {
		s.state.Lose(index, lossOf(member))
		s.proceed()
	}
}

func (s *series) send(number int64, sends []agree.Send) {
	for _, send := range sends {
		s.sendVote(send.To, vote{Number: number, Message: &send.Message})
	}
}

func (s *series) sendVote(to int, v vote) {
	v.Series, s.contacted[to] = s.id, true
	s.comm.self.sendVote(s.comm.members[to], v)
}

func (s *series) receive(v vote) {
	c := s.comm
	if !c.formed {
		s.early = append(s.early, v)
		return
	}
	from, among := c.rankOf[v.from]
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
		c.self.Endpoint.Peer(v.from).Violated(err)
	}
	s.proceed()
}

// formed takes the votes that came early.
func (s *series) formed() {
	early := s.early
	s.early = nil
	for _, v := range early {
		s.receive(v)
	}
}

// next counts a call, so that it pairs with the other members' whatever becomes of it.
func (s *series) next() int64 {
	s.called++
	return s.called
}

// contribute joins an agreement without waiting. A nil call leaves the outcome to the others.
func (s *series) contribute(number int64, own agree.Value, k *calls.Call) *agreement {
	a := &agreement{series: s, number: number, own: own, call: k}
	s.waiting = append(s.waiting, a)
	s.machine().NeverShrinks = s.comm.isInter() // its groups are known only after its members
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

// agree returns an agreement's decision. If ctx ends first it asks to give up, and waits for the answer.
func (s *series) agree(ctx context.Context, op string, number int64, own agree.Value) (agree.Value, error) {
	c := s.comm
	if c.closed {
		return agree.Value{}, c.scope.Unusable
	}
	k := c.scope.NewCall(ctx, &calls.Note{Op: op, Peer: faults.None, Tag: faults.None}, calls.Other)
	a := s.contribute(number, own, k)
	k.Await()
	err := k.Err
	a.call = nil
	k.Recycle()
	switch _, gone := slices.BinarySearch(a.value.Gone, c.context.Rank); {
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
func (s *series) proceed() {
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
		if outcome == agree.Pending {
			break
		}
		s.waiting, a.value = s.waiting[1:], value
		if a.call != nil && !a.call.Signal.Raised {
			a.call.Finish(s.explain(outcome))
		}
	}
	s.followGivenUpAttempts()
	if r := s.comm.self; s.timer == nil && state.GivingUp() {
		tick := giveUpTick + time.Duration(len(s.comm.members))*giveUpTickPerMember
		s.timer = r.Clock.AfterFunc(tick, func() { r.Endpoint.Post(s.tick) })
	}
}

func (s *series) tick() {
	c := s.comm
	if c.self.votes.open[s.id] != s {
		return
	}
	s.timer = nil
	s.findLosses()
	s.state.Tick(func(a, b int) bool { return c.members[a].Process == c.members[b].Process })
	s.proceed()
}

func (s *series) explain(outcome agree.Outcome) error {
	if outcome == agree.Decided {
		return nil
	}
	members := s.comm.members
	err := fmt.Errorf("%w: too few of the %d members are in reach", faults.ErrNoQuorum, len(members))
	if first := slices.IndexFunc(members, func(m *membership.Member) bool { return m.Fate() == membership.Lost }); first >= 0 {
		return fmt.Errorf("%w (%s)", err, summary(members[first].Err()))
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

// close leaves the series. Its decisions stay on record for a while, for members that have yet to ask.
func (s *series) close() {
	r := s.comm.self
	if r.votes.open[s.id] != s {
		return
	}
	delete(r.votes.open, s.id)
	if s.timer != nil {
		s.timer.Stop()
	}
	if r.cause != nil {
		return // the others hear of its failure
	}
	farewell := agree.Farewell{AbsentFrom: 1}
	if s.state != nil {
		farewell = s.state.Farewell()
	}
	if farewell.AbsentFrom > 1 || farewell.Settled > 0 || len(farewell.Decisions) > 0 {
		r.votes.remember(s.id, farewell)
	}
	for _, index := range slices.Sorted(maps.Keys(s.contacts)) {
		s.sendVote(index, vote{Farewell: &farewell})
	}
	for _, v := range s.early {
		r.sendVote(v.from, vote{Series: s.id, Farewell: &farewell})
	}
}
