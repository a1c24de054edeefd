package tuning

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/troupe/troupe/faults"
)

// Winners has the best algorithm for each collective, by its canonical name, and each size that was timed.
type Winners map[string]map[int]string

// CheckMerge refuses to mix the rules of two different jobs. A nil Table takes any.
func (t *Table) CheckMerge(ranks, hosts int) error {
	if t == nil || t.ranks == ranks && t.hosts == hosts {
		return nil
	}
	return fmt.Errorf("%w: its rules are for ranks=%d hosts=%d, but this job has ranks=%d hosts=%d",
		faults.ErrArgument, t.ranks, t.hosts, ranks, hosts)
}

// Merge returns a table that follows the winners at the sizes that they reach,
// and t, which may be nil, for all other sizes and collectives.
func (t *Table) Merge(ranks, hosts int, note string, winners Winners) (*Table, error) {
	if err := t.CheckMerge(ranks, hosts); err != nil {
		return nil, err
	}
	byOp := map[string][]Rule{}
	if t != nil {
		for _, rule := range t.Rules() {
			byOp[rule.Op] = append(byOp[rule.Op], rule)
		}
		if strings.Contains(t.note, note) {
			note = t.note
		} else if t.note != "" {
			note = t.note + " | " + note
		}
	}
	for op, bySize := range winners {
		byOp[op] = overlay(byOp[op], RulesFrom(op, bySize), slices.Max(slices.Collect(maps.Keys(bySize))))
	}
	return New(ranks, hosts, note, slices.Concat(slices.Collect(maps.Values(byOp))...))
}

// overlay puts one collective's newer rules, for sizes up to the largest that was timed, over its older ones.
func overlay(older, newer []Rule, largest int) []Rule {
	if len(older) == 0 {
		return newer
	}
	from, to := newer[0].FromBytes, reach*max(largest, lineBytes)
	var below, above []Rule
	resumed := Rule{newer[0].Op, to, auto} // what the older rules say where the newer end
	for _, rule := range older {
		if rule.FromBytes < from {
			below = append(below, rule)
		}
		if rule.FromBytes <= to {
			resumed.Algorithm = rule.Algorithm
		} else {
			above = append(above, rule)
		}
	}
	newer = slices.DeleteFunc(newer, func(rule Rule) bool { return rule.FromBytes >= to })
	return slices.CompactFunc(slices.Concat(below, newer, []Rule{resumed}, above), func(a, b Rule) bool { return a.Algorithm == b.Algorithm })
}
