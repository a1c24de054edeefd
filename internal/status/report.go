package status

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Process is a process that was asked, with its answer.
type Process struct {
	First, Ranks int // its world ranks
	PID          int // 0 if it is not known
	Answer[Snapshot]
}

// Report is the state of a whole world.
type Report struct {
	Findings []string `json:"findings"` // sentences, the likeliest cause first
	Ranks    []Rank   `json:"ranks"`

	absences map[collectiveID]*absence
	named    map[int]bool // the ranks that the findings single out
}

// NewReport joins the answers of a world's processes. It takes the snapshots over.
func NewReport(processes []Process) *Report {
	size := 0
	for _, p := range processes {
		size = max(size, p.Value.Size, p.First+p.Ranks)
	}
	r := &Report{Ranks: make([]Rank, size), named: map[int]bool{}}
	for rank := range r.Ranks {
		r.Ranks[rank] = Rank{Rank: rank, State: Silent, Why: "the process can't be reached"}
	}
	// A rank's own word counts for more than the others' news of it, and that for more than its silence.
	for _, p := range processes {
		for rank := p.First; p.Err != nil && rank < p.First+p.Ranks; rank++ {
			r.Ranks[rank].PID, r.Ranks[rank].Why = p.PID, whySilent(p.Err)
		}
	}
	for _, p := range processes {
		for _, ended := range p.Value.Ended {
			for _, rank := range r.within(ended.Ranks) {
				r.Ranks[rank].State, r.Ranks[rank].Why = ended.State, ended.Why
			}
		}
	}
	for _, p := range processes {
		for _, own := range p.Value.Ranks {
			r.take(own)
		}
	}
	r.absences = r.findAbsences()
	r.Findings = r.explain()
	return r
}

func whySilent(err error) string {
	if errors.Is(err, ErrSilent) {
		return "the process is stopped, frozen or out of reach"
	}
	return err.Error()
}

func (r *Report) take(own Rank) {
	if own.Rank < 0 || own.Rank >= len(r.Ranks) {
		return
	}
	for i := range own.Calls {
		own.Calls[i].Awaits = r.within(own.Calls[i].Awaits)
	}
	r.Ranks[own.Rank] = own
}

func (r *Report) within(ranks []int) []int {
	return slices.DeleteFunc(ranks, func(rank int) bool { return rank < 0 || rank >= len(r.Ranks) })
}

// String gives the findings, and then a table in which ranks in the same state share a row.
func (r *Report) String() string {
	var text strings.Builder
	for _, finding := range r.Findings {
		fmt.Fprintln(&text, finding)
	}
	fmt.Fprintln(&text)
	r.writeTable(&text)
	return text.String()
}

// collectiveID names one collective that has no key.
type collectiveID struct {
	comm     uint64
	sequence int64
}

// absence is a collective that some ranks have called, and that others hold up.
type absence struct {
	call    *Call // the first caller's
	callers []int
	late    []int // the members that are needed, and have not called it
	awaited []int // those, and the silent ranks that the callers name
	whom    string
}

// findAbsences compares the members' counts. A rank knows only of the first member that holds it up.
func (r *Report) findAbsences() map[collectiveID]*absence {
	type member struct {
		rank     int
		sequence int64
	}
	members, all, named := map[uint64][]member{}, map[collectiveID]*absence{}, map[collectiveID][]int{}
	for rank := range r.Ranks {
		for _, c := range r.Ranks[rank].Comms {
			members[c.CommID.ID] = append(members[c.CommID.ID], member{rank, c.Sequence})
		}
		for i, call := range r.Ranks[rank].Calls {
			if id := call.collectiveID(); id.sequence != 0 {
				all[id] = cmp.Or(all[id], &absence{call: &r.Ranks[rank].Calls[i]})
				all[id].callers, named[id] = append(all[id].callers, rank), append(named[id], call.Awaits...)
			}
		}
	}
	for id, a := range all {
		awaited := sortedSet(named[id])
		for _, m := range members[id.comm] {
			if m.sequence < id.sequence && (a.call.NeedsAll || has(awaited, m.rank)) {
				a.late = append(a.late, m.rank)
			}
		}
		if len(a.late) == 0 {
			delete(all, id)
			continue
		}
		silent := slices.DeleteFunc(awaited, func(rank int) bool { return r.Ranks[rank].State != Silent })
		a.awaited = sortedSet(append(silent, a.late...))
		a.whom = NameRanks(a.awaited)
	}
	return all
}

func (c *Call) collectiveID() collectiveID { return collectiveID{c.Comm.ID, c.Sequence} }

// heldUpBy returns the absence that says better than the call itself whom it waits for, or nil.
func (r *Report) heldUpBy(c *Call) *absence {
	if !c.NeedsAll {
		return nil
	}
	return r.absences[c.collectiveID()]
}

func sortedSet(ranks []int) []int {
	slices.Sort(ranks)
	return slices.Compact(ranks)
}

func has(ascending []int, rank int) bool {
	_, found := slices.BinarySearch(ascending, rank)
	return found
}
