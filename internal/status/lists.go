package status

import (
	"cmp"
	"slices"

	"github.com/troupe/troupe/internal/callsite"
)

// SetCalls takes the rank's calls one by one, oldest first, and merges those that are alike. It sets the state too.
func (r *Rank) SetCalls(calls []Call) {
	type likeness struct {
		op, in                     string
		kind                       Kind
		comm                       CommID
		tag                        int
		sequence                   int64
		anySource, matched, blocks bool
		at                         callsite.Site
	}
	places := map[likeness]int{}
	r.State, r.Calls, r.MoreCalls = Running, nil, 0
	slices.SortStableFunc(calls, func(a, b Call) int { return trueFirst(a.Blocks, b.Blocks) })
	for _, c := range calls {
		if c.Blocks {
			r.State = Waiting
			r.Waited = max(r.Waited, c.Age) // a wait that polls, or is in a select, has not been counted
		}
		key := likeness{c.Op, c.In, c.Kind, c.Comm, c.Tag, c.Sequence, c.AnySource, c.Matched, c.Blocks, c.At}
		switch place, known := places[key]; {
		case known:
			merged := &r.Calls[place]
			merged.Count, merged.Awaits, merged.Guests = merged.Count+1, append(merged.Awaits, c.Awaits...), merged.Guests || c.Guests
		case len(r.Calls) < mostListed:
			c.Count = 1
			places[key], r.Calls = len(r.Calls), append(r.Calls, c)
		default:
			r.MoreCalls++
		}
	}
	for i := range r.Calls {
		r.Calls[i].Awaits = sortedSet(r.Calls[i].Awaits)
	}
}

// Guest stands for a rank of another job.
const Guest = -1

// Arrival is one unmatched message.
type Arrival struct {
	Comm             CommID
	From, Tag, Bytes int
}

// SetUnmatched takes the rank's unmatched messages, oldest first, and merges those that are alike.
// Those from the ranks that its receives wait for come first, in that order, so SetCalls must precede it.
func (r *Rank) SetUnmatched(arrivals []Arrival) {
	type likeness struct {
		comm CommID
		tag  int
	}
	urgency, places := map[int]int{}, map[likeness]int{}
	for i, c := range r.Calls {
		for _, peer := range c.Awaits {
			if c.Kind == Receive {
				urgency[peer] = max(urgency[peer], len(r.Calls)-i)
			}
		}
	}
	slices.SortStableFunc(arrivals, func(a, b Arrival) int { return cmp.Compare(urgency[b.From], urgency[a.From]) })
	for _, a := range arrivals {
		place, known := places[likeness{a.Comm, a.Tag}]
		if !known && len(r.Unmatched) == mostListed {
			r.MoreUnmatched++
			continue
		}
		if !known {
			place = len(r.Unmatched)
			places[likeness{a.Comm, a.Tag}], r.Unmatched = place, append(r.Unmatched, Message{Comm: a.Comm, Tag: a.Tag})
		}
		m := &r.Unmatched[place]
		m.Count, m.Bytes = m.Count+1, m.Bytes+int64(a.Bytes)
		if a.From == Guest {
			m.Guests = true
		} else {
			m.From = append(m.From, a.From)
		}
	}
	for i := range r.Unmatched {
		r.Unmatched[i].From = sortedSet(r.Unmatched[i].From)
	}
}

func trueFirst(a, b bool) int {
	order := func(is bool) int {
		if is {
			return 0
		}
		return 1
	}
	return cmp.Compare(order(a), order(b))
}
