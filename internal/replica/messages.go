package replica

import (
	"cmp"
	"slices"

	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/vars"
)

// At a door, after the handshake:
//
//	visitor → a visit
//	host    → an answer
//
// That is a probe, and tells each end about the other. If the visit is an application, the host answers
// again at each change of its view, until it has a welcome. The visitor says when it is ready for a view.
//
// These messages pass between releases. A reader ignores the fields that it doesn't know, and takes those
// that are missing for zero. So a release may add a field, but never removes one or changes its meaning.

const (
	maxVisitBytes  = 4 << 20
	maxAnswerBytes = 64 << 20
)

// entry describes a member to the others.
type entry struct {
	Seat     core.Seat // with its key sealed
	Meta     map[string]string
	Release  string
	Tuning   string
	Features []string
}

// record is a view as the members agree on it. It never changes.
type record struct {
	identity
	Members []entry
}

// identity tells views apart, and groups.
type identity struct {
	Group   string // new at each founding
	Founded int64  // by the founder's clock
	Epoch   uint64
	Context uint64 // see core.ViewSpec
	Hidden  bool   // it is a founder's view of itself
}

// summary is what a visitor learns of a view.
type summary struct {
	identity
	Members []contact
	Terms   []vars.Assignment
}

type contact struct {
	ID                     membership.MemberID
	Address, Host, Release string
}

// status is what a process says about itself.
type status struct {
	Name    string
	Process string
	// The rest is zero while it is in no group, and no founder.
	Self membership.MemberID
	View *summary
}

type visit struct {
	Status      status
	Application *application
}

// application is the same for every member that gets it.
type application struct {
	Entry entry
	Seen  uint64 // the highest epoch that the candidate knows of
	Since int64  // orders those that are admitted together
}

// ready says that every member of a view has the candidate's application.
type ready struct{ Context uint64 }

type answer struct {
	Status  status
	Welcome *record // the view that has the candidate in it
	Problem string  // why the host can't take the application
}

// wish is what each member says when the view changes.
type wish struct {
	Leaves bool
	Ready  []membership.MemberID // the candidates
	Better string                // an address in the group for which it leaves
}

func (r *record) has(id membership.MemberID) bool {
	return slices.ContainsFunc(r.Members, func(e entry) bool { return e.Seat.ID == id })
}

func (r *record) isMixed() bool {
	return slices.ContainsFunc(r.Members, func(e entry) bool { return e.Release != r.Members[0].Release || e.Tuning != r.Members[0].Tuning })
}

func (r *record) summary() *summary {
	s := &summary{identity: r.identity}
	for _, e := range r.Members {
		s.Members = append(s.Members, contact{e.Seat.ID, e.Seat.Card.Address, e.Seat.Card.Host, e.Release})
	}
	return s
}

func (s *summary) find(id membership.MemberID) *contact {
	if at := slices.IndexFunc(s.Members, func(c contact) bool { return c.ID == id }); at >= 0 {
		return &s.Members[at]
	}
	return nil
}

// beats reports whether the members of another group should join this one: it is the larger, or in a
// tie the older, and a founder comes last. Any group beats none. Clocks that differ still give one order.
func (s *summary) beats(other *summary) bool {
	switch {
	case other == nil:
		return true
	case s.Group == other.Group:
		return false
	case s.Hidden != other.Hidden:
		return other.Hidden
	}
	return cmp.Or(len(other.Members)-len(s.Members), cmp.Compare(s.Founded, other.Founded), cmp.Compare(s.Group, other.Group)) < 0
}

// next works out the view that follows r. wishes has one for each member that is left.
// applications has every candidate that this member has named in its own, and so all that can be admitted.
func (r *record) next(wishes map[membership.MemberID]wish, applications []*application) record {
	next := record{identity: identity{Group: r.Group, Founded: r.Founded, Epoch: r.Epoch + 1, Context: core.NextView(r.Context)}}
	for _, e := range r.Members {
		if w, present := wishes[e.Seat.ID]; present && !w.Leaves {
			next.Members = append(next.Members, e)
		}
	}
	if len(next.Members) == 0 {
		return next // nobody would be left to welcome a newcomer
	}
	named := map[membership.MemberID]int{}
	for _, w := range wishes {
		for _, id := range w.Ready {
			named[id]++
		}
	}
	eldest := func(a, b *application) int {
		return cmp.Or(cmp.Compare(a.Since, b.Since), cmp.Compare(a.Entry.Seat.ID.Job, b.Entry.Seat.ID.Job))
	}
	for _, a := range slices.SortedFunc(slices.Values(applications), eldest) {
		if named[a.Entry.Seat.ID] == len(wishes) {
			next.Members, next.Epoch = append(next.Members, a.Entry), max(next.Epoch, a.Seen+1)
		}
	}
	return next
}
