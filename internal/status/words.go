package status

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

const (
	// mostRuns of a set of ranks are written out.
	mostRuns = 5
	// longestText bounds a name or a cause, in characters.
	longestText = 160
)

// listRanks writes ascending ranks as "0-3,7", or a scattered set as "0,2,4,...,998 (500)".
func listRanks(ranks []int) string {
	var runs []string
	for first := 0; first < len(ranks); {
		last := first
		for last+1 < len(ranks) && ranks[last+1] == ranks[last]+1 {
			last++
		}
		run := strconv.Itoa(ranks[first])
		if last > first {
			run += "-" + strconv.Itoa(ranks[last])
		}
		runs, first = append(runs, run), last+1
	}
	if len(runs) > mostRuns {
		return fmt.Sprintf("%s,...,%s (%d)", strings.Join(runs[:mostRuns-2], ","), runs[len(runs)-1], len(ranks))
	}
	return strings.Join(runs, ",")
}

// NameRanks writes ascending ranks as "rank 2" or "ranks 0-3,7".
func NameRanks(ranks []int) string { return agree(ranks, "rank ", "ranks ") + listRanks(ranks) }

func agree[S ~[]T, T any](subjects S, one, many string) string {
	if len(subjects) == 1 {
		return one
	}
	return many
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func sentence(format string, args ...any) string {
	text := fmt.Sprintf(format, args...)
	return strings.ToUpper(text[:1]) + text[1:]
}

func at(site string) string {
	if site == "" {
		return ""
	}
	return " at " + Printable(site)
}

// Printable keeps a user's text from breaking a line or a table, or from steering a terminal.
func Printable(text string) string {
	runes := []rune(text)
	if len(runes) > longestText {
		text = string(runes[:longestText]) + "..."
	}
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }) {
		return strconv.Quote(text)
	}
	return text
}

func (c CommID) String() string { return Printable(cmp.Or(c.Name, `""`)) }

func number[T int | int64 | uint64](n T) string { return fmt.Sprint(n) }

// Roughly writes a time with about two digits.
func Roughly(d time.Duration) string {
	switch {
	case d >= 10*time.Second:
		d = d.Round(time.Second)
	case d >= time.Second:
		d = d.Round(100 * time.Millisecond)
	default:
		d = d.Round(time.Millisecond)
	}
	return d.String()
}

// span writes the least and the greatest of a value over some ranks, or one if they look the same.
func span[T cmp.Ordered](g group, of func(*Rank) T, format func(T) string) string {
	values := make([]T, len(g))
	for i, rank := range g {
		values[i] = of(rank)
	}
	least, greatest := format(slices.Min(values)), format(slices.Max(values))
	if least == greatest {
		return least
	}
	return least + "-" + greatest
}
