package core

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/network/membership"
)

// This file enforces agree_timeout. A member that reached an agreement that long ago, and doesn't
// know that all have, tells the others that it is overdue. Giving the call up makes no difference.
// Once most of the living members have said so, each process fails those of its ranks that still
// haven't reached it. Such a rank's process is in touch, or it would get a verdict instead. So its
// end is a confirmed death, which needs no quorum to be safe, and spares the process's other ranks.

// punctuality is one rank's part in that, for one series of agreements.
type punctuality struct {
	rank       *Rank
	attendance *attendance // nil without agree_timeout
	reached    atomic.Int64
	arrivals   []arrival     // that it has yet to tell of, oldest first
	timer      mailbox.Timer // set while there are any
}

type arrival struct {
	number int64
	at     time.Time
}

// attendance is what a process knows of a series' members. It is under World.mu.
type attendance struct {
	id      familyID
	members []*membership.Member
	overdue map[int]int64 // by member, the latest agreement that it has said so of
	due     int64         // the latest that most have
	local   map[*punctuality]struct{}
}

// attend is for a series whose communicator has just got its members.
func (s *agreements) attend() {
	c, w := s.comm, s.comm.self.world
	if w.settings.AgreeTimeout == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	a := w.attendances[c.family.id]
	if a == nil {
		a = &attendance{id: c.family.id, members: c.members, overdue: map[int]int64{}, local: map[*punctuality]struct{}{}}
		w.attendances[a.id] = a
	}
	s.rank, s.attendance = c.self, a
	a.local[&s.punctuality] = struct{}{}
}

func (p *punctuality) withdraw() {
	a := p.attendance
	if a == nil {
		return
	}
	if p.timer != nil {
		p.timer.Stop()
	}
	w := p.rank.world
	w.mu.Lock()
	defer w.mu.Unlock()
	p.attendance = nil
	delete(a.local, p)
	if len(a.local) == 0 {
		delete(w.attendances, a.id)
	}
}

// arrive notes that the program has reached an agreement.
func (s *agreements) arrive(number int64) {
	if s.attendance == nil {
		return
	}
	s.reached.Store(number)
	s.dropComplete()
	s.arrivals = append(s.arrivals, arrival{number, s.rank.Clock.Now()})
	if s.timer == nil {
		s.checkIn(s.rank.world.settings.AgreeTimeout)
	}
}

// dropComplete drops the arrivals at agreements that every member is known to have reached.
func (s *agreements) dropComplete() {
	if len(s.arrivals) > 0 && s.arrivals[0].number <= s.Complete() {
		s.arrivals = slices.DeleteFunc(s.arrivals, func(a arrival) bool { return a.number <= s.Complete() })
	}
}

func (s *agreements) checkIn(delay time.Duration) {
	s.timer = s.rank.Clock.AfterFunc(delay, func() { s.rank.Endpoint.Post(s.tellIfOverdue) })
}

func (s *agreements) tellIfOverdue() {
	if s.attendance == nil {
		return
	}
	c, w := s.comm, s.rank.world
	timeout, now := w.settings.AgreeTimeout, s.rank.Clock.Now()
	s.dropComplete()
	var latest int64
	for len(s.arrivals) > 0 && now.Sub(s.arrivals[0].at) >= timeout {
		latest, s.arrivals = s.arrivals[0].number, s.arrivals[1:]
	}
	if latest > 0 {
		id := s.attendance.id
		notice := membership.Notice{Context: id.context, Group: id.group, Overdue: &membership.Overdue{Member: c.context.Rank, Agreement: latest}}
		w.node.Monitor.Tell(c.processes, notice)
		w.noteOverdue(notice)
	}
	s.timer = nil
	if len(s.arrivals) > 0 {
		s.checkIn(max(timeout-now.Sub(s.arrivals[0].at), timeout/8)) // calls that are given up in a loop share notices
	}
}

func (w *World) noteOverdue(notice membership.Notice) {
	w.mu.Lock()
	defer w.mu.Unlock()
	a, member := w.attendances[familyID{notice.Context, notice.Group}], notice.Overdue.Member
	if a != nil && member >= 0 && member < len(a.members) {
		a.overdue[member] = max(a.overdue[member], notice.Overdue.Agreement)
		a.review()
	}
}

// reviewAttendance is for a member's end, after which fewer are most.
func (p *punctuality) reviewAttendance() {
	if p.attendance != nil {
		w := p.rank.world
		w.mu.Lock()
		defer w.mu.Unlock()
		p.attendance.review()
	}
}

func (a *attendance) review() {
	if len(a.overdue) == 0 {
		return
	}
	var living int
	var numbers []int64
	for index, member := range a.members {
		if !hasEnded(member) {
			living++
			if number := a.overdue[index]; number > a.due {
				numbers = append(numbers, number)
			}
		}
	}
	most := living/2 + 1
	if len(numbers) < most {
		return
	}
	slices.Sort(numbers)
	a.due = numbers[len(numbers)-most]
	for p := range a.local {
		if p.reached.Load() < a.due {
			go p.rank.expel() // the caller may hold the monitor's lock
		}
	}
}

func (w *World) lateness() error {
	return fmt.Errorf("it was expelled, since it kept the others waiting in Agree, Shrink or Retry for agree_timeout, %v", w.settings.AgreeTimeout)
}

// expel fails a rank that has kept the others waiting. It needs no mailbox, but the rank's end does.
func (r *Rank) expel() {
	w := r.world
	cause := w.lateness()
	if !r.failure.CompareAndSwap(nil, &failure{cause, faults.ProcsDead}) {
		return
	}
	r.expelled.Store(true)
	if !slices.ContainsFunc(w.ranks, func(other *Rank) bool { return !other.expelled.Load() && !hasEnded(other.member) }) {
		w.reportExpelled(r.member.Process, cause.Error())
	}
	w.node.Monitor.Raise(faults.Expelled, r.member, cause.Error())
	if cancel := r.cancelBody.Load(); cancel != nil {
		(*cancel)(failedBy(cause))
	}
	r.failNow()
}

// bodyContext returns the context for the rank's body, which expel cancels. release is for when the rank has ended.
func (r *Rank) bodyContext(parent context.Context) (ctx context.Context, release func()) {
	if r.world.settings.AgreeTimeout == 0 {
		return parent, func() {}
	}
	ctx, cancel := context.WithCancelCause(parent)
	r.cancelBody.Store(&cancel)
	return ctx, func() { cancel(nil) }
}
