package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	// mostAlike findings of one kind are spelt out, and one more sentence stands for the rest.
	mostAlike = 2
	// mostInCycle ranks of a cycle are shown in order.
	mostInCycle = 8
	// A rank is slow if it has waited this many percent of its time less than the median rank.
	slowMargin = 25
)

func (r *Report) explain() []string {
	g := newGraph(r)
	misses, cycles := r.nearMisses(), r.cycles(g)
	findings := slices.Concat(misses, cycles, r.awaitedRanks(g), r.missingCalls())
	if len(cycles) == 0 { // in a deadlock, the times only say who got there last
		findings = append(findings, r.slowRanks(g, len(findings) > 0)...)
	}
	switch {
	case len(findings) > 0:
		return findings
	case slices.ContainsFunc(r.Ranks, func(rank Rank) bool { return len(g.out[rank.Rank]) > 0 }):
		return []string{"No single rank holds the others up."}
	}
	return []string{fmt.Sprintf("No rank has kept another waiting for %v.", lasting)}
}

// nearMisses names the receives that wait beside a message which differs from them in just one way.
func (r *Report) nearMisses() (findings []string) {
	var others []int
	for i := range r.Ranks {
		switch miss := r.Ranks[i].nearMiss(); {
		case miss == "":
		case len(findings) < mostAlike:
			findings, r.named[i] = append(findings, miss), true
		default:
			others = append(others, i)
		}
	}
	if len(others) > 0 {
		findings = append(findings, sentence("%s %s such a message too.", NameRanks(others), agree(others, "holds", "hold")))
	}
	return findings
}

func (r *Rank) nearMiss() string {
	if !slices.ContainsFunc(r.Calls, func(c Call) bool { return r.isStuckIn(&c) }) {
		return ""
	}
	// Messages that are only early are common, and most often differ in their source. So that is tried last.
	var otherComm, otherSource string
	for _, c := range r.Calls {
		if c.Kind != Receive || c.Matched {
			continue
		}
		for _, m := range r.Unmatched {
			from := slices.DeleteFunc(slices.Clone(m.From), func(rank int) bool { return !c.AnySource && !has(c.Awaits, rank) })
			sameTag, sameComm := c.Tag == AnyTag || c.Tag == m.Tag, c.Comm.ID == m.Comm.ID
			switch {
			case len(from) > 0 && sameComm && !sameTag:
				return sentence("rank %d waits for tag %d, but the unmatched message from rank %d has tag %d.", r.Rank, c.Tag, from[0], m.Tag)
			case len(from) > 0 && !sameComm && sameTag:
				otherComm = cmp.Or(otherComm, sentence("rank %d waits on %s, but the unmatched message from rank %d is on another communicator, %s.",
					r.Rank, c.Comm, from[0], m.Comm))
			case len(from) == 0 && len(m.From) > 0 && len(c.Awaits) > 0 && sameComm && c.Tag == m.Tag:
				otherSource = cmp.Or(otherSource, sentence("rank %d waits for tag %d from %s, and has it unmatched from %s.",
					r.Rank, c.Tag, NameRanks(c.Awaits), NameRanks(m.From)))
			}
		}
	}
	return cmp.Or(otherComm, otherSource)
}

func (r *Report) cycles(g *graph) (findings []string) {
	cycles := g.cycles()
	for _, cycle := range cycles[:min(len(cycles), mostAlike)] {
		r.named[cycle[0]] = true
		findings = append(findings, describeCycle(cycle))
	}
	if len(cycles) > mostAlike {
		rest := sortedSet(slices.Concat(cycles[mostAlike:]...))
		findings = append(findings, sentence("%s %s in %s.", NameRanks(rest), agree(rest, "is", "are"), count(len(cycles)-mostAlike, "more cycle")))
	}
	if behind := g.behind(sortedSet(slices.Concat(cycles...))); len(behind) > 0 {
		findings[len(findings)-1] += " " + sentence("%s %s behind them.", NameRanks(behind), agree(behind, "waits", "wait"))
	}
	return findings
}

func describeCycle(cycle []int) string {
	if len(cycle) == 1 {
		return sentence("rank %d waits for itself.", cycle[0])
	}
	var steps []string
	for _, rank := range cycle[:min(len(cycle), mostInCycle)] {
		steps = append(steps, strconv.Itoa(rank))
	}
	if len(cycle) > mostInCycle {
		steps[mostInCycle-2], steps[mostInCycle-1] = "...", strconv.Itoa(cycle[len(cycle)-1])
	}
	return sentence("%s wait for each other in a cycle: %s -> %d.", NameRanks(slices.Sorted(slices.Values(cycle))), strings.Join(steps, " -> "), cycle[0])
}

// awaitedRanks names the ranks at which the chains of waits end, and the silent ones in any case.
func (r *Report) awaitedRanks(g *graph) (findings []string) {
	var awaited []int
	for _, rank := range g.free() {
		if state := r.Ranks[rank].State; state == Silent || r.Ranks[rank].answered() && len(g.in[rank]) > 0 {
			awaited = append(awaited, rank)
		}
	}
	// While a stall spreads, the ranks at its edge are still in motion, and are not its cause.
	if still := slices.DeleteFunc(slices.Clone(awaited), func(rank int) bool { return r.Ranks[rank].inMotion() }); len(still) > 0 {
		awaited = still
	}
	groups := r.groupBy(awaited, func(rank *Rank) string { return string(rank.State) + rank.Why + rank.Goroutine.shape() })
	// A silent rank is the likeliest cause, and after it one that is unlike the others.
	slices.SortStableFunc(groups, func(a, b group) int {
		return cmp.Or(trueFirst(a[0].State == Silent, b[0].State == Silent), cmp.Compare(len(a), len(b)))
	})
	var rest []int
	for i, group := range groups {
		ranks := group.ranks()
		if i >= mostAlike {
			rest = append(rest, ranks...)
			continue
		}
		r.named[ranks[0]] = true
		if behind := g.behind(ranks); len(behind) > 0 {
			findings = append(findings, sentence("%s %s for %s, which %s.", NameRanks(behind), agree(behind, "waits", "wait"), NameRanks(ranks), group.predicate()))
		} else {
			findings = append(findings, sentence("%s %s.", NameRanks(ranks), group.predicate()))
		}
	}
	if len(rest) > 0 {
		findings = append(findings, sentence("others may wait for %s too.", NameRanks(sortedSet(rest))))
	}
	return findings
}

// predicate says what ranks that wait for nobody are doing.
func (g group) predicate() string {
	switch first := g[0]; {
	case first.State == Silent:
		return agree(g, "doesn't", "don't") + " answer: " + g.why()
	case first.inMotion():
		return agree(g, "is ", "are ") + "busy with other calls, such as " + first.latestCall()
	case first.Goroutine.State != "":
		return agree(g, "is ", "are ") + g.ownCode()
	case len(first.Calls) > 0 && first.Calls[0].Blocks:
		return agree(g, "is in ", "are in ") + first.Calls[0].Op + at(first.Calls[0].At.String())
	}
	return agree(g, "is", "are") + " in no call"
}

func (r *Report) missingCalls() (findings []string) {
	absences := slices.SortedFunc(maps.Values(r.absences), func(a, b *absence) int {
		return cmp.Or(cmp.Compare(a.callers[0], b.callers[0]), cmp.Compare(a.call.Comm.ID, b.call.Comm.ID), cmp.Compare(a.call.Sequence, b.call.Sequence))
	})
	for _, a := range absences {
		lasts := func(rank int) bool {
			return slices.ContainsFunc(r.Ranks[rank].Calls, func(c Call) bool {
				return c.collectiveID() == a.call.collectiveID() && c.Blocks && c.Age >= lasting
			})
		}
		// A rank that is still in an earlier one is only held up itself.
		absent := slices.DeleteFunc(slices.Clone(a.late), func(rank int) bool {
			return slices.ContainsFunc(r.Ranks[rank].Calls, func(c Call) bool { return c.Comm.ID == a.call.Comm.ID && c.Sequence != 0 && c.Blocks })
		})
		if len(findings) == mostAlike || len(absent) == 0 || !slices.ContainsFunc(a.callers, lasts) {
			continue
		}
		r.named[absent[0]] = true
		begun := func(rank *Rank) uint64 { return rank.collectivesOn(a.call.Comm.ID) }
		late, caller := r.groupOf(absent), &r.Ranks[a.callers[0]]
		finding := sentence("%s %s not called the %s on %s that %s called%s", NameRanks(absent), agree(absent, "has", "have"),
			a.call.Op, a.call.Comm, NameRanks(a.callers), at(a.call.At.String()))
		if begun(late[0]) != begun(caller) { // they are equal if the call is one like Dup
			finding += fmt.Sprintf(" (collectives begun: %s against %d)", span(late, begun, number), begun(caller))
		}
		findings = append(findings, finding+".")
	}
	return findings
}

func (r *Rank) collectivesOn(comm uint64) uint64 {
	for _, c := range r.Comms {
		if c.CommID.ID == comm {
			return c.Collectives
		}
	}
	return 0
}

// slowRanks finds those that the others have been waiting for all along, however short each wait was.
// Once a stall is known, it names only ranks at which the waits end, since the stall has skewed the times.
func (r *Report) slowRanks(g *graph, stalled bool) []string {
	var shares, slow []int
	for i := range r.Ranks {
		if rank := &r.Ranks[i]; rank.answered() && rank.Age >= lasting {
			shares = append(shares, rank.waitedShare())
		}
	}
	if len(shares) < 2 {
		return nil
	}
	slices.Sort(shares)
	median := shares[len(shares)/2]
	for i := range r.Ranks {
		// Those that are nearer to the median than to the slowest would only blur it.
		if rank := &r.Ranks[i]; rank.answered() && rank.Age >= lasting && rank.waitedShare() <= min(median-slowMargin, (median+shares[0])/2) {
			slow = append(slow, i)
		}
	}
	if stalled {
		free := g.free()
		slow = slices.DeleteFunc(slow, func(rank int) bool { return len(g.in[rank]) == 0 || !has(free, rank) })
	}
	if len(slow) == 0 {
		return nil
	}
	r.named[slow[0]] = true
	return []string{sentence("%s %s waited %s%% of the time, and the median rank %d%%.",
		NameRanks(slow), agree(slow, "looks slow: it has", "look slow: they have"), span(r.groupOf(slow), (*Rank).waitedShare, number), median)}
}
