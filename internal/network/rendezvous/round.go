package rendezvous

import (
	"fmt"
	"net/netip"
	"slices"
)

// member is a process that has reached the rendezvous.
type member struct {
	arrival
	reached netip.Addr    // the address that it dialled
	tell    func(notice)  // never blocks
	left    chan struct{} // closed once all that it sent has been handled
	card    []byte
	hasCard bool
}

// round is one start of a job, as the rendezvous sees it. It does no I/O, and
// its caller provides the locking.
type round struct {
	secret  []byte    // to hand out, if any
	members []*member // by index; nil until it arrives
	first   *member
	arrived int
	cards   int
	failure *failure      // final, and told to those who arrive later too
	full    chan struct{} // closed when all have arrived, failed or not
}

func newRound(size int, secret []byte) *round {
	return &round{secret: secret, members: make([]*member, size), full: make(chan struct{})}
}

func (r *round) isFull() bool { return r.arrived == len(r.members) }
func (r *round) isOver() bool { return r.failure != nil || r.cards == len(r.members) }

func (r *round) tellAll(n notice) {
	for _, m := range r.members {
		if m != nil {
			m.tell(n)
		}
	}
}

func (r *round) fail(class failureClass, text string) {
	if !r.isOver() {
		r.failure = &failure{class, text}
		r.tellAll(notice{Failure: r.failure})
	}
}

// admit seats m, or returns why it has no seat, which troubles nobody else.
func (r *round) admit(m *member) *failure {
	switch {
	case m.Index < 0 || m.Index >= len(r.members):
		return &failure{classArgument, fmt.Sprintf("rank %d is out of range in a job of %d processes", m.Index, len(r.members))}
	case r.members[m.Index] != nil && r.failure != nil:
		return r.failure
	case r.members[m.Index] != nil:
		return &failure{classArgument, fmt.Sprintf("rank %d has already arrived: two processes claim it, or one is joining twice at once", m.Index)}
	}
	m.tell(notice{Admitted: true})
	if r.first == nil {
		r.first = m
	}
	if found := differences(r.first.Index, r.first.Terms, m.Index, m.Terms); found != "" {
		r.fail(classMismatch, found)
	}
	r.members[m.Index] = m
	r.arrived++
	if r.failure != nil {
		m.tell(notice{Failure: r.failure})
	} else if r.isFull() {
		r.tellAll(notice{Started: r.start()})
	}
	if r.isFull() {
		close(r.full)
	}
	return nil
}

func (r *round) start() *started {
	s := &started{ID: newID(), Secret: r.secret}
	for _, m := range r.members {
		if m.Host == r.members[0].Host {
			continue
		}
		s.SpansHosts = true
		if s.Reached == "" && !m.reached.IsLoopback() {
			s.Reached = m.reached.String()
		}
	}
	return s
}

func (r *round) takeCard(m *member, card []byte) {
	if m.hasCard || !r.isFull() || r.isOver() {
		return
	}
	m.card, m.hasCard = card, true
	if r.cards++; r.cards < len(r.members) {
		return
	}
	cards := make([][]byte, len(r.members))
	for index, each := range r.members {
		cards[index], each.card = each.card, nil
	}
	r.tellAll(notice{Cards: cards})
}

// giveUp ends the round for all, naming those who held it up.
func (r *round) giveUp(m *member, timedOut bool, hint string) {
	class := classAbsent
	if timedOut {
		class = classTimeout
	}
	var missing []int
	for index, each := range r.members {
		if each == nil || r.isFull() && !each.hasCard && each != m {
			missing = append(missing, index)
		}
	}
	switch {
	case len(missing) == 0:
		r.fail(class, fmt.Sprintf("rank %d gave up waiting just as the last one arrived", m.Index))
	case r.isFull():
		r.fail(class, fmt.Sprintf("%s of %d arrived but never got ready, and rank %d gave up waiting", nameRanks(missing), len(r.members), m.Index))
	default:
		r.fail(class, fmt.Sprintf("%s of %d never arrived%s, and rank %d gave up waiting", nameRanks(missing), len(r.members), hint, m.Index))
	}
}

// lose fails the round, unless it is over, because a rank is gone.
func (r *round) lose(index int, how string) {
	when := "during the start"
	if r.members[index] == nil {
		when = "before arriving"
	}
	text := fmt.Sprintf("rank %d %s %s", index, how, when)
	var missing []int
	for other, m := range r.members {
		if m == nil {
			missing = append(missing, other)
		}
	}
	if missing = slices.DeleteFunc(missing, func(other int) bool { return other == index }); len(missing) > 0 {
		text += fmt.Sprintf(" (still awaited: %s)", nameRanks(missing))
	}
	r.fail(classAbsent, text)
}
