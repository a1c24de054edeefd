package admission

import (
	"cmp"
	"slices"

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

// Entry describes a member to the others.
type Entry[D any] struct {
	Contact
	Detail D
}

// Record is a view as the members agree on it. It never changes.
type Record[D any] struct {
	Identity
	Members []Entry[D]
}

// Identity tells views apart, and groups.
type Identity struct {
	Group   string // new at each founding
	Founded int64  // by the founder's clock
	Epoch   uint64
	Context uint64 // new for each view
	Hidden  bool   // it is a founder's view of itself
}

// Summary is what a visitor learns of a view.
type Summary struct {
	Identity
	Members []Contact
	Terms   []vars.Assignment
}

// Contact says where a member's door is.
type Contact struct {
	ID                     membership.MemberID
	Address, Host, Release string
}

// status is what a process says about itself.
type status struct {
	Name    string
	Process string
	// The rest is zero while it is in no group, and no founder.
	Self membership.MemberID
	View *Summary
}

type visit[D any] struct {
	Status      status
	Application *Application[D]
}

// Application is the same for every member that gets it.
type Application[D any] struct {
	Entry Entry[D]
	Seen  uint64 // the highest epoch that the candidate knows of
	Since int64  // orders those that are admitted together
}

// ready says that every member of a view has the candidate's application.
type ready struct{ Context uint64 }

type answer[D any] struct {
	Status  status
	Welcome *Record[D] // the view that has the candidate in it
	Problem string     // why the host can't take the application
}

// Has reports whether a member is in the view.
func (r *Record[D]) Has(id membership.MemberID) bool {
	return slices.ContainsFunc(r.Members, func(e Entry[D]) bool { return e.ID == id })
}

// Summary has no terms.
func (r *Record[D]) Summary() *Summary {
	s := &Summary{Identity: r.Identity}
	for _, e := range r.Members {
		s.Members = append(s.Members, e.Contact)
	}
	return s
}

// Next returns the view that follows r: the members that stay, and then the newcomers, at an epoch above any that they have seen.
func (r *Record[D]) Next(context uint64, stayers []Entry[D], newcomers []*Application[D]) Record[D] {
	next := Record[D]{Identity{Group: r.Group, Founded: r.Founded, Epoch: r.Epoch + 1, Context: context}, slices.Clip(stayers)}
	for _, a := range newcomers {
		next.Members, next.Epoch = append(next.Members, a.Entry), max(next.Epoch, a.Seen+1)
	}
	return next
}

func (s *Summary) find(id membership.MemberID) *Contact {
	if at := slices.IndexFunc(s.Members, func(c Contact) bool { return c.ID == id }); at >= 0 {
		return &s.Members[at]
	}
	return nil
}

// Beats reports whether the members of another group should join this one: it is the larger, or in a
// tie the older, and a founder comes last. Any group beats none. Clocks that differ still give one order.
func (s *Summary) Beats(other *Summary) bool {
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
