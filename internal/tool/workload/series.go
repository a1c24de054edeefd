package workload

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/vars"
)

// mostInSeries bounds a list of sizes or counts.
const mostInSeries = 1000

// series reads numbers and ranges, and returns each number once, in ascending order.
//
// A range, FROM..TO or FROM..TO:FACTOR, holds both ends. It doubles unless it has
// a factor. Its numbers are rounded down to multiples of unit, and none but a
// FROM of 0 is less than unit.
func series(items []string, unit int, parse func(string) (int, error)) (numbers []int, err error) {
	for _, item := range words(items) {
		first, rest, isRange := strings.Cut(item, "..")
		from, err := parse(first)
		if err != nil {
			return nil, err
		}
		if !isRange {
			numbers = append(numbers, from)
		} else if numbers, err = appendRange(numbers, from, rest, unit, parse); err != nil {
			return nil, fmt.Errorf("the range %.80q: %w", item, err)
		}
		if len(numbers) > mostInSeries {
			return nil, fmt.Errorf("%w: the list is longer than the limit of %d", faults.ErrArgument, mostInSeries)
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers), nil
}

func appendRange(numbers []int, from int, rest string, unit int, parse func(string) (int, error)) ([]int, error) {
	const leastFactor = 1.01
	factor := 2.0
	if at := strings.IndexAny(rest, ":xX*"); at >= 0 {
		var err error
		factor, err = strconv.ParseFloat(strings.TrimSpace(strings.TrimLeft(rest[at:], ":xX*")), 64)
		if err != nil || !(factor >= leastFactor) {
			return nil, fmt.Errorf("%w: its factor must be a number from %g up", faults.ErrArgument, leastFactor)
		}
		rest = rest[:at]
	}
	if strings.HasPrefix(rest, ".") {
		return nil, fmt.Errorf("%w: write it with two dots, as in 8..64", faults.ErrArgument)
	}
	to, err := parse(rest)
	switch {
	case err != nil:
		return nil, err
	case to < from:
		return nil, fmt.Errorf("%w: it ends below its start", faults.ErrArgument)
	case from == 0:
		numbers = append(numbers, 0)
	case to < unit:
		return nil, fmt.Errorf("%w: it ends below the %d bytes of an element", faults.ErrArgument, unit)
	}
	for x := float64(max(from, 1)); x < float64(to); x *= factor {
		if n := int(math.Round(x)) / unit * unit; n > 0 && !slices.Contains(numbers, n) {
			numbers = append(numbers, n)
		}
	}
	return append(numbers, to/unit*unit), nil
}

// words splits lists at commas, and drops what is blank.
func words(lists []string) (items []string) {
	for item := range strings.SplitSeq(strings.Join(lists, ","), ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func parseSize(text string) (int, error) {
	bytes, err := vars.ParseBytes(text)
	if err != nil {
		return 0, fmt.Errorf("%w; a range is written as 8..64MiB", err)
	}
	return bytes, checkSize(bytes)
}

// Counts reads a list of numbers and ranges, all from 1 to most.
func Counts(list []string, most int) ([]int, error) {
	return series(list, 1, func(text string) (int, error) {
		n, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil || n < 1 || n > most {
			return 0, fmt.Errorf("%w: %.40q is not a number from 1 to %d, or a range such as 2..16", faults.ErrArgument, text, most)
		}
		return n, nil
	})
}
