package agree

import (
	"fmt"
	"maps"
	"slices"

	"github.com/troupe/troupe/faults"
)

// Loss is why nothing more will come from a member.
type Loss struct {
	Confirmed bool // it is dead, or has closed or finished; otherwise it may be running
	Closed    bool // it has closed or finished
	// AbsentFrom is the first agreement in which it took no part, or 0 if that is unknown.
	AbsentFrom int64
}

// Farewell is what a member that closes leaves for the others. The zero one says only that it has closed.
type Farewell struct {
	AbsentFrom int64 `msgpack:",omitempty"`
	// Superseded says that it has gone on in a shrunk communicator.
	Superseded bool `msgpack:",omitempty"`
	// The decisions that it knew. Those after Complete, up to Settled, were to give up.
	Decisions                  []Decision `msgpack:",omitempty"`
	Complete, Settled, Retried int64      `msgpack:",omitempty"`
}

// Decision is the value of one agreement.
type Decision struct {
	Number int64
	Value  Value
}

// Series is one member's part in a communicator's agreements, which are numbered from 1. It is not safe for concurrent use.
//
// A member starts an agreement only after it has had the outcomes of all before.
// So once one is complete, which is to say decided and not given up, nobody that
// counts will ask about an earlier one. Giving up needs nobody's start, so any
// number of those may follow while a member lags. They are kept as a range.
//
// After an outcome of NoQuorum, every later one is the same.
type Series struct {
	// NeverShrinks is for a communicator that keeps its members whatever is decided.
	NeverShrinks bool

	rank, size int
	send       func(number int64, sends []Send)

	machines   map[int64]*Machine
	complete   int64 // the latest complete agreement
	settled    int64 // those after that, up to here, were given up, and their machines are dropped
	retried    int64 // the latest attempt of Retry that is known to be given up
	took       int64 // the latest in which this member has voted
	stopped    bool
	losses     map[int]Loss
	superseded *Value // the first decision that shrank
}

// NewSeries returns the Series of one rank among size. send must deliver as a [Machine] needs, and not call back.
func NewSeries(rank, size int, send func(number int64, sends []Send)) *Series {
	return &Series{rank: rank, size: size, send: send, machines: map[int64]*Machine{}, losses: map[int]Loss{}}
}

// Outcome returns how an agreement stands. Take it before starting the next.
func (s *Series) Outcome(number int64) (Outcome, Value) {
	switch m := s.machines[number]; {
	case m != nil:
		return m.Outcome()
	case s.complete < number && number <= s.settled:
		return Decided, s.givenUp(number)
	case s.stopped || number < s.complete:
		return NoQuorum, Value{}
	}
	return Pending, Value{}
}

// givenUp is the decision of a settled agreement. Of the attempts of Retry, only the latest is remembered as one.
func (s *Series) givenUp(number int64) Value {
	if number == s.retried {
		return Value{GivenUp: true, Calls: Retry}
	}
	return Value{GivenUp: true}
}

// Retried returns the number of the latest attempt of Retry that is known to be given up, or 0.
func (s *Series) Retried() int64 { return s.retried }

// Complete returns the number of the latest agreement that was decided and not given up, or 0.
func (s *Series) Complete() int64 { return s.complete }

// Children lists the members that this one waits for without first sending to them.
func (s *Series) Children() []int {
	return slices.Collect((&Machine{rank: s.rank, size: s.size}).children)
}

// on gives an event to an agreement, and reports false if that has no machine any more.
func (s *Series) on(number int64, event func(*Machine) []Send) bool {
	m := s.machines[number]
	if m == nil {
		if number <= s.settled || s.stopped {
			return false
		}
		m = New(s.rank, s.size)
		s.machines[number] = m
		for rank := range s.losses {
			s.tellLoss(m, number, rank) // it sends nothing yet
		}
	}
	s.send(number, event(m))
	if m.started || m.GivingUp() {
		s.took = max(s.took, number)
	}
	switch {
	case m.outcome == NoQuorum:
		s.stop()
	case m.outcome == Decided && m.decision.GivenUp:
		if m.decision.Calls&Retry != 0 {
			s.retried = max(s.retried, number)
		}
		s.settle()
	case m.outcome == Decided && number > s.complete:
		s.complete, s.settled = number, max(s.settled, number)
		if s.superseded == nil && m.decision.Shrinks() && !s.NeverShrinks {
			s.superseded = &m.decision
		}
		maps.DeleteFunc(s.machines, func(earlier int64, _ *Machine) bool { return earlier < number })
		s.settle()
	}
	return true
}

func (s *Series) settle() {
	for m := s.machines[s.settled+1]; m != nil && m.outcome == Decided && m.decision.GivenUp; m = s.machines[s.settled+1] {
		s.settled++
		delete(s.machines, s.settled)
	}
}

// stop ends the agreements that have no outcome, and tells those who may be waiting on them.
func (s *Series) stop() {
	s.stopped = true
	for _, number := range slices.Sorted(maps.Keys(s.machines)) {
		if m := s.machines[number]; m.outcome == Pending {
			m.quit()
			s.send(number, m.flush())
		}
	}
}

// each gives an event to every agreement that has a machine, in order.
func (s *Series) each(event func(number int64, m *Machine) []Send) {
	for _, number := range slices.Sorted(maps.Keys(s.machines)) {
		if s.machines[number] != nil {
			s.on(number, func(m *Machine) []Send { return event(number, m) })
		}
	}
}

// Start contributes to an agreement.
func (s *Series) Start(number int64, v Value) {
	v.Gone = slices.AppendSeq(v.Gone, maps.Keys(s.losses))
	if !s.on(number, func(m *Machine) []Send { return m.Start(v) }) && s.stopped {
		// Its parent and children wait for it without asking.
		m := New(s.rank, s.size)
		m.quit()
		s.send(number, m.flush())
	}
}

// GiveUp asks to end an agreement without a result. It need not have been started.
func (s *Series) GiveUp(number int64, call Calls) {
	s.on(number, func(m *Machine) []Send { return m.GiveUp(call) })
}

// GivingUp reports whether Tick is needed.
func (s *Series) GivingUp() bool {
	for _, m := range s.machines {
		if m.outcome == Pending && m.GivingUp() {
			return true
		}
	}
	return false
}

// Tick is [Machine.Tick].
func (s *Series) Tick(together func(a, b int) bool) {
	s.each(func(_ int64, m *Machine) []Send { return m.Tick(together) })
}

// Inquire is [Machine.Inquire].
func (s *Series) Inquire(number int64) { s.on(number, (*Machine).Inquire) }

// Awaits is [Machine.Awaits].
func (s *Series) Awaits(number int64) []int {
	if m := s.machines[number]; m != nil {
		return m.Awaits()
	}
	return nil
}

// Announce tells a member that an attempt of Retry was given up, which it may not have heard yet.
func (s *Series) Announce(number int64, to int) {
	s.send(number, []Send{{to, Message{Kind: kindDecide, Value: Value{GivenUp: true, Calls: Retry}}}})
}

// Receive takes another member's message. A malformed one is ErrMismatch.
func (s *Series) Receive(from int, number int64, msg Message) (err error) {
	if number < 1 {
		return fmt.Errorf("%w: a message for agreement %d", faults.ErrMismatch, number)
	}
	taken := s.on(number, func(m *Machine) (sends []Send) {
		sends, err = m.Receive(from, msg)
		return sends
	})
	if taken {
		return err
	}
	outcome, value := s.Outcome(number)
	if msg.Kind == kindDecide && msg.Value.GivenUp && msg.Value.Calls&Retry != 0 && outcome == Decided {
		s.retried = max(s.retried, number) // an earlier teller may not have remembered that
	}
	reply, due := Forgotten(msg)
	if outcome == Decided {
		reply = Message{Kind: kindDecide, Value: value}
	}
	// An inquiry may be the only word from one that waits on a member which has stopped.
	if due || msg.Kind == kindInquiry {
		s.send(number, []Send{{from, reply}})
	}
	return nil
}

// Lose reports that nothing more will come from a member. Only a suspicion can be revised.
func (s *Series) Lose(rank int, loss Loss) {
	if known := s.losses[rank]; rank == s.rank || known.Confirmed || known.Closed {
		return
	}
	s.losses[rank] = loss
	s.each(func(number int64, m *Machine) []Send { return s.tellLoss(m, number, rank) })
}

func (s *Series) tellLoss(m *Machine, number int64, rank int) []Send {
	loss := s.losses[rank]
	// A member of the successor has left to go on there. Were it absent or dead here, those left behind could form a quorum of their own.
	if loss.Closed && s.superseded != nil && !slices.Contains(s.superseded.Gone, rank) {
		loss.Confirmed = false
	}
	if loss.Confirmed && loss.AbsentFrom > 0 && loss.AbsentFrom <= number {
		return m.Absent(rank)
	}
	return m.Lost(rank, loss.Confirmed)
}

// Farewell returns what to tell the members that deal with this one, now or later. No event may follow it.
func (s *Series) Farewell() Farewell {
	f := Farewell{AbsentFrom: s.took + 1, Complete: s.complete, Settled: s.settled, Retried: s.retried}
	f.Superseded = s.superseded != nil && !slices.Contains(s.superseded.Gone, s.rank)
	for _, number := range slices.Sorted(maps.Keys(s.machines)) {
		if outcome, value := s.machines[number].Outcome(); outcome == Decided {
			f.Decisions = append(f.Decisions, Decision{number, value})
		}
	}
	return f
}

// ReceiveFarewell takes a member's decisions, and then loses it.
func (s *Series) ReceiveFarewell(from int, f Farewell) error {
	for _, d := range f.Decisions {
		if err := s.Receive(from, d.Number, Message{Kind: kindDecide, Value: d.Value}); err != nil {
			return err
		}
	}
	if _, lost := s.losses[from]; !lost && !s.stopped && f.Complete == s.complete && f.Settled > s.settled {
		s.retried = max(s.retried, f.Retried)
		for _, number := range slices.Sorted(maps.Keys(s.machines)) {
			if m := s.machines[number]; s.complete < number && number <= f.Settled {
				if m.outcome == Pending {
					m.decide(s.givenUp(number))
					s.send(number, m.flush())
				}
				delete(s.machines, number)
			}
		}
		s.settled = f.Settled
		s.settle()
	}
	s.Lose(from, Loss{Confirmed: !f.Superseded, Closed: true, AbsentFrom: f.AbsentFrom})
	return nil
}
