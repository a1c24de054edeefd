package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// leastRatio is the least that a ratio counts for in a mean, so that one lopsided case can't carry the others.
const leastRatio = 0.2

// notes names the machines and their settings, and sums up each comparison with MPI.
func notes(results []Result) (lines []string) {
	type source struct{ run, text string }
	severalRuns := varies(results, runOf)
	add := func(s source) {
		if severalRuns {
			s.text = s.run + ": " + s.text
		}
		lines = append(lines, s.text)
	}
	machines, _ := distinct(results, func(r Result) source {
		if changed := r.changedSettings(); changed != "" {
			return source{runOf(r), r.Machine + "; " + changed}
		}
		return source{runOf(r), r.Machine}
	})
	for _, machine := range machines {
		if machine.text != "" {
			add(machine)
		}
	}
	compared := slices.DeleteFunc(slices.Clone(results), func(r Result) bool { return r.Ratio == 0 })
	severalCounts := varies(compared, ranksOf)
	comparisons, groups := distinct(compared, func(r Result) source {
		ours := r.links()
		if severalCounts {
			ours += " on " + ranksOf(r)
		}
		return source{runOf(r), ours + " against " + r.opponent()}
	})
	for _, comparison := range comparisons {
		add(source{comparison.run, comparison.text + ": " + sumUp(groups[comparison])})
	}
	if len(compared) > 0 {
		lines = append(lines, fmt.Sprintf("Below 1, Troupe is faster. In a mean, no ratio counts as less than %g.", leastRatio))
	}
	return lines
}

func (r Result) opponent() string {
	if len(r.MPIs) < 2 {
		return r.MPI
	}
	var names []string
	for _, mpi := range r.MPIs {
		names = append(names, mpi.Library)
	}
	return "the faster of " + strings.Join(names, " and ")
}

func sumUp(compared []Result) string {
	logs := 0.0
	for _, r := range compared {
		logs += math.Log(max(r.Ratio, leastRatio))
	}
	worst := slices.MaxFunc(compared, func(a, b Result) int { return cmp.Compare(a.Ratio, b.Ratio) })
	c, _ := worst.Case() // it was checked when it was measured or read
	return fmt.Sprintf("geometric mean %.2f, worst %.2f (%s).", math.Exp(logs/float64(len(compared))), worst.Ratio, c.Describe())
}
