package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/sched"
)

const (
	// mapBytes is long enough to fill a fast link, yet a window of it crosses a slow one within a second.
	mapBytes  = 256 << 10
	mostCases = 100_000
	mostPairs = 1 << 20
)

// DefaultSizes apply where a Plan has none.
func DefaultSizes() []int { return []int{8, 256, 4 << 10, 64 << 10, 1 << 20, 4 << 20} }

// Plan is what a user asks for, as typed. Each list that is empty has a default.
type Plan struct {
	// Ops are names as for ParseName. Each may have sizes of its own, as in
	// "bcast:8,1MiB". None means those of the Overview that suit the other lists.
	Ops                            []string
	Algorithms, Sizes              []string
	Forms, Types, Operators, Pairs []string
	// Simulated leaves out what the simulator can't run: all but plain collectives over messages.
	Simulated bool
	// CollectivesOnly leaves out all but plain collectives.
	CollectivesOnly bool
	// MoreSizes join the DefaultSizes.
	MoreSizes []int
}

// request is an operation as it was named.
type request struct {
	op    Op
	form  Form
	sizes []string
}

// Cases returns each case once, by operation, then by ascending size.
//
// Each value of a list applies to the operations that it suits. It is an error
// if it suits none, or if none suits an operation that was named.
func (p Plan) Cases() (cases []Case, err error) {
	requests, err := p.requests()
	if err != nil {
		return nil, err
	}
	variants, err := p.variants(requests)
	if err != nil {
		return nil, err
	}
	seen := map[Case]bool{}
	for i, r := range requests {
		first := len(cases)
		for _, c := range variants[i] {
			sizes, err := p.sizes(r, c.Type)
			if err != nil {
				return nil, err
			}
			for _, c.Bytes = range sizes {
				if !seen[c] {
					seen[c], cases = true, append(cases, c)
				}
			}
			if len(cases) > mostCases {
				return nil, fmt.Errorf("%w: that makes more than the limit of %d cases", faults.ErrArgument, mostCases)
			}
		}
		slices.SortStableFunc(cases[first:], func(a, b Case) int { return cmp.Compare(a.Bytes, b.Bytes) })
	}
	return cases, nil
}

// NamesOps reports whether the user has chosen the operations.
func (p Plan) NamesOps() bool { return words(p.Ops) != nil }

// NamesSizes reports whether the user has chosen the sizes of an operation.
func (p Plan) NamesSizes(op Op) bool {
	requests, _ := p.requests() // Cases has reported any error
	return words(p.Sizes) != nil || slices.ContainsFunc(requests, func(r request) bool { return r.op == op && r.sizes != nil })
}

func (p Plan) requests() (requests []request, err error) {
	plainOnly := p.Simulated || p.CollectivesOnly
	for _, word := range words(p.Ops) {
		if last := len(requests) - 1; last >= 0 && requests[last].sizes != nil && unicode.IsDigit(rune(word[0])) {
			requests[last].sizes = append(requests[last].sizes, word)
			continue
		}
		name, size, _ := strings.Cut(word, ":")
		op, form, err := ParseName(name)
		switch {
		case err != nil:
			return nil, err
		case plainOnly && !op.Collective():
			return nil, fmt.Errorf("%w: %v is not a collective", faults.ErrArgument, op)
		case plainOnly && form != Plain:
			return nil, fmt.Errorf("%w: only troupe bench takes the %v form; name %v alone", faults.ErrArgument, form, op)
		}
		requests = append(requests, request{op, form, words([]string{size})})
	}
	if requests != nil {
		return requests, nil
	}
	for _, op := range Overview() {
		if op.Collective() || !plainOnly {
			requests = append(requests, request{op: op})
		}
	}
	return requests, nil
}

func (p Plan) sizes(r request, t Type) ([]int, error) {
	listed, listErr := series(p.Sizes, t.Bytes(), parseSize)
	own, ownErr := series(r.sizes, t.Bytes(), parseSize)
	if own != nil {
		listed = own
	}
	switch {
	case listErr != nil:
		return nil, fmt.Errorf("--sizes: %w", listErr)
	case ownErr != nil:
		return nil, fmt.Errorf("the sizes of %v: %w", r.op, ownErr)
	case r.op.is(sched.Barrier):
		return []int{0}, nil
	case r.op == Map && listed == nil:
		return []int{mapBytes}, nil
	case r.op == Map:
		return listed[len(listed)-1:], nil
	case listed == nil:
		return append(DefaultSizes(), p.MoreSizes...), nil
	}
	return listed, nil
}

// option is one value of a list. It gives the cases that it makes of one that lacks it, or the reason why it makes none.
type option func(Case) ([]Case, error)

// variants returns the cases of each request, without their sizes.
func (p Plan) variants(requests []request) ([][]Case, error) {
	lists, err := p.options()
	if err != nil {
		return nil, err
	}
	variants := make([][]Case, len(requests))
	for i, r := range requests {
		variants[i] = []Case{{Op: r.op, Form: r.form, Algorithm: Auto}}
	}
	for _, list := range lists {
		if variants, err = p.apply(list, variants); err != nil {
			return nil, err
		}
	}
	return variants, nil
}

func (p Plan) apply(list []option, before [][]Case) ([][]Case, error) {
	after := make([][]Case, len(before))
	used, unusedBecause := make([]bool, len(list)), make([]error, len(list))
	var emptyBecause error
	total := 0
	for i, cases := range before {
		var refusal error
		for _, c := range cases {
			for o, option := range list {
				made, err := option(c)
				after[i], total = append(after[i], made...), total+len(made)
				used[o], unusedBecause[o], refusal = used[o] || err == nil, cmp.Or(unusedBecause[o], err), cmp.Or(err, refusal)
			}
			if total > mostCases {
				return nil, fmt.Errorf("%w: that makes more than the limit of %d cases", faults.ErrArgument, mostCases)
			}
		}
		if after[i] == nil && p.NamesOps() {
			emptyBecause = cmp.Or(emptyBecause, refusal)
		}
	}
	if o := slices.Index(used, false); o >= 0 {
		return nil, unusedBecause[o]
	}
	return after, emptyBecause
}
