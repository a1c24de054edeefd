package workload

import (
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/sched"
)

// Form is a set of ways in which a call differs from the plain blocking one.
type Form uint8

// The forms. One with Overlap is also Nonblocking.
const (
	Nonblocking Form = 1 << iota
	Uneven           // blocks have the full size or half of it, in turn
	Keyed            // each call has a new key
	InPlace
	Overlap      // the ranks compute between the start and the wait
	Plain   Form = 0
)

var (
	singleForms = []Form{Nonblocking, Uneven, Keyed, InPlace, Overlap}
	formNames   = map[Form]string{Nonblocking: "nonblocking", Uneven: "uneven", Keyed: "keyed", InPlace: "in-place", Overlap: "overlap"}
)

// Has reports whether f includes any of the others.
func (f Form) Has(others Form) bool { return f&others != 0 }

func (f Form) String() string {
	var names []string
	for _, single := range singleForms {
		if f.Has(single) {
			names = append(names, formNames[single])
		}
	}
	if names == nil {
		return "plain"
	}
	return strings.Join(names, "+")
}

// parseForm reads names that are joined by "+".
func parseForm(text string) (form Form, err error) {
	for name := range strings.SplitSeq(text, "+") {
		single, err := choose("form", name, append([]Form{Plain}, singleForms...))
		if err != nil {
			return 0, err
		}
		form |= single
	}
	if form.Has(Overlap) {
		form |= Nonblocking
	}
	return form, nil
}

// Name gives an operation in a form as MPI names it, with what MPI has no
// letter for after a "+": "ialltoallv+keyed".
func Name(op Op, form Form) string {
	name := op.String()
	if form.Has(Nonblocking) {
		name = "i" + name
	}
	if form.Has(Uneven) {
		name += "v"
	}
	if rest := form &^ (Nonblocking | Uneven); rest != Plain {
		name += "+" + rest.String()
	}
	return name
}

// byName holds each operation under its bare names, with and without MPI's letters.
var byName = func() map[string]Case {
	names := map[string]Case{}
	for _, op := range Ops() {
		for _, form := range []Form{Plain, Nonblocking, Uneven, Nonblocking | Uneven} {
			names[bare(Name(op, form))] = Case{Op: op, Form: form}
		}
	}
	return names
}()

// ParseName reads what Name wrote, whatever its case and word separators. Any form may follow a "+".
func ParseName(text string) (Op, Form, error) {
	name, forms, hasForms := strings.Cut(text, "+")
	known, ok := byName[bare(name)]
	if !ok {
		_, err := choose("operation", name, slices.Concat(Overview(), Ops()[Bistream:]))
		return 0, 0, err
	}
	if hasForms {
		more, err := parseForm(forms)
		if err != nil {
			return 0, 0, err
		}
		known.Form |= more
	}
	return known.Op, known.Form, known.Op.checkForm(known.Form)
}

func (op Op) checkForm(form Form) error {
	var has Form
	if op.Collective() || op.Dimensions() > 0 {
		has |= Nonblocking | Overlap | Keyed
	}
	if op.Blocked() {
		has |= Uneven
	}
	if op.Reduces() || op.is(sched.Allgather, sched.Alltoall) {
		has |= InPlace
	}
	switch {
	case form&^has != 0:
		return fmt.Errorf("%w: %v has no %v form", faults.ErrArgument, op, form&^has)
	case form.Has(Uneven) && form.Has(InPlace):
		return fmt.Errorf("%w: an uneven %v can't be timed in place", faults.ErrArgument, op)
	case form.Has(Uneven) && form.Has(Nonblocking) && op.is(sched.ReduceScatter):
		return fmt.Errorf("%w: an uneven %v has no nonblocking form", faults.ErrArgument, op)
	}
	return nil
}
