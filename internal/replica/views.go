package replica

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/network/admission"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/vars"
)

type (
	entry       = admission.Entry[detail]
	record      = admission.Record[detail]
	application = admission.Application[detail]
)

// detail and wish pass between releases, by the rules of package admission's messages.

// detail is what the members know of each other.
type detail struct {
	Card     membership.Card
	Key      []byte // sealed
	Meta     map[string]string
	Tuning   string
	Features []string
}

// wish is what each member says when the view changes.
type wish struct {
	Leaves bool
	Ready  []membership.MemberID // the candidates
	Better string                // an address in the group for which it leaves
}

func checkEntry(e *entry) error {
	if card := e.Detail.Card; card.Ranks != 1 || card.Job != e.ID.Job || card.Address != e.Address || card.First != 0 || card.Index != 0 || e.ID.Rank != 0 {
		return fmt.Errorf("the application of %v is malformed", e.ID)
	}
	return nil
}

// checkMembers says why the group's netmod can't link this process with its members, if it can't.
func (g *Group) checkMembers(view *admission.Summary) error {
	if !slices.Contains(view.Terms, vars.Assignment{Name: "netmod", Value: "shm"}) {
		return nil
	}
	host := g.stack.Host()
	for _, member := range view.Members {
		switch {
		case member.Host != host:
			return admission.UnfitError{Err: fmt.Errorf("%w: netmod shm can't reach member %v, which is on another host", faults.ErrArgument, member.ID)}
		case member.Release != g.replica.Release:
			return admission.UnfitError{Err: fmt.Errorf("%w: netmod shm needs one release of Troupe, but this is %s and member %v has %s",
				faults.ErrMismatch, g.replica.Release, member.ID, member.Release)}
		}
	}
	return nil
}

func isMixed(view *record) bool {
	return slices.ContainsFunc(view.Members, func(e entry) bool {
		return e.Release != view.Members[0].Release || e.Detail.Tuning != view.Members[0].Detail.Tuning
	})
}

// nextView works out the view that follows one. wishes has one for each member that is left.
// applications has every candidate that this member has named in its own, and so all that can be admitted.
func nextView(view *record, wishes map[membership.MemberID]wish, applications []*application) record {
	stayers := slices.DeleteFunc(slices.Clone(view.Members), func(e entry) bool {
		w, present := wishes[e.ID]
		return !present || w.Leaves
	})
	named := map[membership.MemberID]int{}
	for _, w := range wishes {
		for _, id := range w.Ready {
			named[id]++
		}
	}
	// If nobody stays, nobody could welcome a newcomer.
	admitted := slices.DeleteFunc(slices.Clone(applications), func(a *application) bool { return len(stayers) == 0 || named[a.Entry.ID] != len(wishes) })
	return view.Next(core.NextView(view.Context), stayers, admitted)
}
