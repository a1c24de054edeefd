package tuning

import (
	"maps"
	"math"
	"slices"
)

const (
	// reach is how far beyond the sizes that were timed a winner is trusted, as a factor.
	reach = 4
	// lineBytes is a size below which all blocks take the same time.
	lineBytes = 64
)

// RulesFrom turns one collective's best algorithm at some sizes into rules.
// Between two sizes, the choice changes at their geometric mean.
func RulesFrom(op string, winners map[int]string) (rules []Rule) {
	add := func(from int, algorithm string) {
		if len(rules) == 0 || rules[len(rules)-1].Algorithm != algorithm {
			rules = append(rules, Rule{op, from, algorithm})
		}
	}
	sizes := slices.Sorted(maps.Keys(winners))
	for i, size := range sizes {
		from := 0
		if i > 0 {
			from = int(math.Sqrt(float64(sizes[i-1]) * float64(size)))
			from = min(max(from, sizes[i-1]+1), size)
		} else if size > lineBytes {
			from = size / reach
		}
		add(from, winners[size])
		if i == len(sizes)-1 && size > 0 {
			add(reach*max(size, lineBytes), auto)
		}
	}
	return rules
}
