package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/troupe/troupe/internal/tool/workload"
)

// table is results as text, for the terminal and the page alike.
type table struct {
	Header []string
	Rows   [][]string
	Notes  []string
}

// distinct returns the different keys of results, in the order of their first use.
func distinct[K comparable](results []Result, key func(Result) K) (keys []K, groups map[K][]Result) {
	groups = map[K][]Result{}
	for _, r := range results {
		k := key(r)
		if groups[k] == nil {
			keys = append(keys, k)
		}
		groups[k] = append(groups[k], r)
	}
	return keys, groups
}

func varies[K comparable](results []Result, key func(Result) K) bool {
	return slices.ContainsFunc(results, func(r Result) bool { return key(r) != key(results[0]) })
}

// contest is what results must share to be ranked against each other.
type contest struct {
	op           string
	ranks, bytes int
}

func contestOf(r Result) contest { return contest{r.Op, r.Ranks, r.Bytes} }
func runOf(r Result) string      { return cmp.Or(r.Run, "this run") }

func newTable(results []Result) table {
	contests, rivals := distinct(results, contestOf)
	var ranked []Result
	for _, c := range contests {
		slices.SortStableFunc(rivals[c], func(a, b Result) int { return cmp.Compare(a.Seconds, b.Seconds) })
		ranked = append(ranked, rivals[c]...)
	}
	t := table{Rows: make([][]string, len(ranked)), Notes: notes(results)}
	column := func(name string, cell func(Result) string) {
		if !slices.ContainsFunc(ranked, func(r Result) bool { return cell(r) != "" }) {
			return
		}
		t.Header = append(t.Header, name)
		for i, r := range ranked {
			t.Rows[i] = append(t.Rows[i], cmp.Or(cell(r), "-"))
		}
	}
	someForced := slices.ContainsFunc(results, func(r Result) bool { return !r.Auto })
	column("op", func(r Result) string { return r.Op })
	column("size", func(r Result) string { return workload.FormatSize(r.Bytes) })
	column("ranks", func(r Result) string { return strconv.Itoa(r.Ranks) })
	if varies(results, runOf) {
		column("run", runOf)
	}
	column("netmod", func(r Result) string { return r.Netmod })
	column("encrypted", func(r Result) string { return r.encryption("yes", "no") })
	column("algorithm", func(r Result) string {
		if r.Auto && someForced {
			return r.Algorithm + " (auto)"
		}
		return r.Algorithm
	})
	timeName := "median µs"
	if !slices.ContainsFunc(results, func(r Result) bool { return r.Netmod != Simulated }) {
		timeName = "time µs"
	}
	column(timeName, func(r Result) string { return figure(r.Seconds * 1e6) })
	column("p99 µs", func(r Result) string { return blankIfZero(r.P99*1e6, figure) })
	column("alg MB/s", func(r Result) string { return blankIfZero(r.line().AlgorithmBandwidth/1e6, figure) })
	column("bus MB/s", func(r Result) string { return blankIfZero(r.line().BusBandwidth/1e6, figure) })
	column("vs best", func(r Result) string {
		if field := rivals[contestOf(r)]; len(field) > 1 && field[0].Seconds > 0 {
			return ratio(r.Seconds / field[0].Seconds)
		}
		return ""
	})
	column("MPI µs", func(r Result) string { return blankIfZero(r.MPISeconds*1e6, figure) })
	column("Troupe/MPI", func(r Result) string { return blankIfZero(r.Ratio, ratio) })
	return t
}

func ratio(x float64) string { return strconv.FormatFloat(x, 'f', 2, 64) }

// figure gives three significant digits or more, and no exponent.
func figure(x float64) string {
	if x <= 0 {
		return "0"
	}
	return strconv.FormatFloat(x, 'f', min(max(2-int(math.Floor(math.Log10(x))), 0), 6), 64)
}

// notes names the machines, and sums up each comparison with MPI.
func notes(results []Result) (lines []string) {
	type source struct{ run, text string }
	add := func(s source) {
		if varies(results, runOf) {
			s.text = s.run + ": " + s.text
		}
		lines = append(lines, s.text)
	}
	machines, _ := distinct(results, func(r Result) source { return source{runOf(r), r.Machine} })
	for _, machine := range machines {
		if machine.text != "" {
			add(machine)
		}
	}
	compared := slices.DeleteFunc(slices.Clone(results), func(r Result) bool { return r.Ratio == 0 })
	pairs, groups := distinct(compared, func(r Result) source { return source{runOf(r), r.links() + " against " + r.MPI} })
	for _, pair := range pairs {
		logs, worst := 0.0, 0.0
		for _, r := range groups[pair] {
			logs, worst = logs+math.Log(r.Ratio), max(worst, r.Ratio)
		}
		add(source{pair.run, fmt.Sprintf("%s: geometric mean %.2f, worst %.2f. Below 1, Troupe is faster.",
			pair.text, math.Exp(logs/float64(len(groups[pair]))), worst)})
	}
	return lines
}

func (t table) write(out io.Writer) error {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	for _, row := range append([][]string{t.Header}, t.Rows...) {
		fmt.Fprintln(columns, strings.Join(row, "\t")+"\t")
	}
	if err := columns.Flush(); err != nil {
		return err
	}
	if len(t.Notes) > 0 {
		fmt.Fprintf(&text, "\n%s\n", strings.Join(t.Notes, "\n"))
	}
	_, err := io.WriteString(out, text.String())
	return err
}
