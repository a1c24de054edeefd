package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	// With more rows than this, ranks share one although their peers, and then their numbers, differ.
	fewRows = 8
	// mostRows is what fits on a screen, at a line or two each.
	mostRows = 12
	// mostShown calls and kinds of unmatched messages are in a row, and as many communicators.
	mostShown = 3
)

// group is ranks in ascending order. Those of one row have the same shape: their lists of calls,
// messages and communicators correspond, entry by entry, as far as they are shown. Ranks that are all
// in motion need share only their communicators.
type group []*Rank

func (g group) ranks() (ranks []int) {
	for _, rank := range g {
		ranks = append(ranks, rank.Rank)
	}
	return ranks
}

func (r *Report) groupOf(ranks []int) (g group) {
	for _, rank := range ranks {
		g = append(g, &r.Ranks[rank])
	}
	return g
}

// groupBy returns the groups in the order of their first ranks.
func (r *Report) groupBy(ranks []int, keyOf func(*Rank) string) (groups []group) {
	places := map[string]int{}
	for _, rank := range r.groupOf(ranks) {
		key := keyOf(rank)
		place, known := places[key]
		if !known {
			place, places[key], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[place] = append(groups[place], rank)
	}
	return groups
}

// rows groups the ranks as finely as fits. If even the shapes are too many, it leaves ranks out.
func (r *Report) rows() (rows []group, leftOut []int) {
	all, exact, relative := make([]int, len(r.Ranks)), make([]string, len(r.Ranks)), make([]string, len(r.Ranks))
	sharing := map[string]int{}
	for i := range r.Ranks {
		rank := &r.Ranks[i]
		all[i] = i
		exact[i] = r.detail(rank, func(peers []int) string { return fmt.Sprint(peers) })
		relative[i] = "relative " + r.detail(rank, func(peers []int) string { return fmt.Sprint(r.offsets(i, peers)) })
		sharing[exact[i]]++
		sharing[relative[i]]++
	}
	rows = r.groupBy(all, func(rank *Rank) string { return exact[rank.Rank] })
	if len(rows) > fewRows {
		rows = r.groupBy(all, func(rank *Rank) string {
			if sharing[relative[rank.Rank]] > sharing[exact[rank.Rank]] {
				return relative[rank.Rank]
			}
			return exact[rank.Rank]
		})
	}
	if len(rows) > fewRows {
		rows = r.groupBy(all, func(rank *Rank) string {
			if r.named[rank.Rank] {
				return exact[rank.Rank]
			}
			if rank.inMotion() {
				return rank.commsShape()
			}
			return rank.shape()
		})
	}
	if len(rows) <= mostRows {
		return rows, nil
	}
	weight := func(g group) int {
		if r.named[g[0].Rank] {
			return len(r.Ranks)
		}
		return len(g)
	}
	slices.SortStableFunc(rows, func(a, b group) int { return cmp.Compare(weight(b), weight(a)) })
	rows, leftOut = rows[:mostRows], sortedSet(slices.Concat(rows[mostRows:]...).ranks())
	slices.SortFunc(rows, func(a, b group) int { return cmp.Compare(a[0].Rank, b[0].Rank) })
	return rows, leftOut
}

func shown[T any](list []T) []T { return list[:min(len(list), mostShown)] }

// shownComms puts first the communicators that the rank's calls are on.
func (r *Rank) shownComms() []Comm {
	var inUse, others []Comm
	for _, c := range r.Comms {
		if slices.ContainsFunc(r.Calls, func(call Call) bool { return call.Comm.ID == c.CommID.ID }) {
			inUse = append(inUse, c)
		} else if c.Collectives > 0 || len(r.Comms) == 1 {
			others = append(others, c)
		}
	}
	return append(inUse, others...)
}

func (r *Rank) commsShape() (key string) {
	for _, c := range shown(r.shownComms()) {
		key += fmt.Sprintf(" comm %q", c.CommID.Name)
	}
	return key
}

// shape is a rank's state without its numbers.
func (r *Rank) shape() string {
	var key strings.Builder
	fmt.Fprintf(&key, "%s %t %s %s", r.State, r.inMotion(), r.Goroutine.shape(), r.commsShape())
	for _, c := range shown(r.Calls) {
		fmt.Fprintf(&key, " call %q", fmt.Sprint(c.Op, c.Kind, c.Comm.Name, c.Tag == AnyTag, c.AnySource, c.Guests, c.Matched, c.Blocks, c.In, c.At))
	}
	for _, m := range shown(r.Unmatched) {
		fmt.Fprintf(&key, " message %q %t", m.Comm.Name, m.Guests)
	}
	return key.String()
}

// shape leaves the line out, since ranks that compute are each at another.
func (g Goroutine) shape() string {
	return fmt.Sprintf("%q %q %q", cmp.Or(busyStates[g.State], g.State), g.In, g.At.Function)
}

// detail is the shape with the numbers that tell states apart, which times and lengths don't.
func (r *Report) detail(rank *Rank, peers func([]int) string) string {
	var key strings.Builder
	fmt.Fprint(&key, rank.shape(), rank.Why, rank.Goroutine.At)
	for _, c := range shown(rank.shownComms()) {
		fmt.Fprint(&key, " comm ", c.Collectives)
	}
	for _, c := range shown(rank.Calls) {
		if a := r.heldUpBy(&c); a != nil {
			fmt.Fprint(&key, " call ", a.whom)
		} else {
			fmt.Fprint(&key, " call ", c.Tag, " ", peers(c.Awaits))
		}
	}
	for _, m := range shown(rank.Unmatched) {
		fmt.Fprint(&key, " message ", m.Tag, " ", peers(m.From))
	}
	return key.String()
}

// offsets gives how far each peer is from a rank, the shorter way round the world.
func (r *Report) offsets(rank int, peers []int) (offsets []int) {
	size := len(r.Ranks)
	for _, peer := range peers {
		offsets = append(offsets, (peer-rank+size+size/2)%size-size/2)
	}
	return sortedSet(offsets)
}
