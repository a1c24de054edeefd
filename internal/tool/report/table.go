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
)

// table is results as text, for the terminal and the page alike.
type table struct {
	Title  string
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
	op, elements, operator string
	ranks, bytes, pairs    int
	mapped                 bool
}

func contestOf(r Result) contest {
	return contest{r.Op, r.Type, r.Operator, r.Ranks, r.Bytes, r.Pairs, r.Map}
}

func runOf(r Result) string { return cmp.Or(r.Run, "this run") }

// newTables gives one table with a row for each result, and one for each map.
func newTables(results []Result) (tables []table) {
	if rows := slices.DeleteFunc(slices.Clone(results), func(r Result) bool { return r.Map }); len(rows) > 0 {
		tables = append(tables, newTable(rows))
	}
	for _, m := range newLinkMaps(results) {
		tables = append(tables, m.table())
	}
	return tables
}

// columns builds a table from left to right, and leaves out a column that has nothing in it.
type columns struct {
	table
	results []Result
}

func (c *columns) has(test func(Result) bool) bool { return slices.ContainsFunc(c.results, test) }

func (c *columns) add(name string, cell part) {
	if !c.has(func(r Result) bool { return cell(r) != "" }) {
		return
	}
	c.Header = append(c.Header, name)
	for i, r := range c.results {
		c.Rows[i] = append(c.Rows[i], cmp.Or(cell(r), "-"))
	}
}

func (c *columns) addTime(name string, seconds func(Result) float64) {
	c.add(name+" µs", func(r Result) string { return blankIfZero(seconds(r)*1e6, figure) })
}

func newTable(results []Result) table {
	contests, rivals := distinct(results, contestOf)
	c := columns{table: table{Rows: make([][]string, len(results))}}
	for _, each := range contests {
		slices.SortStableFunc(rivals[each], bySeconds)
		c.results = append(c.results, rivals[each]...)
	}
	c.addCase()
	c.addFigures()
	c.add("vs best", func(r Result) string {
		if field := rivals[contestOf(r)]; len(field) > 1 && field[0].Seconds > 0 {
			return ratio(r.Seconds / field[0].Seconds)
		}
		return ""
	})
	c.addComparisons()
	return c.table
}

func (c *columns) addCase() {
	c.add("op", func(r Result) string { return r.Op })
	c.add("size", sizeOf)
	if c.has(func(r Result) bool { return r.Type != "" }) {
		c.add("type", Result.elements)
	}
	if c.has(func(r Result) bool { return r.Operator != "" }) {
		c.add("operator", Result.operator)
	}
	c.add("ranks", func(r Result) string { return strconv.Itoa(r.Ranks) })
	if c.has(func(r Result) bool { return r.Hosts > 1 && r.Netmod != Simulated }) {
		c.add("hosts", func(r Result) string { return strconv.Itoa(r.Hosts) })
	}
	if c.has(func(r Result) bool { return r.Pairs > 0 || r.Pair != nil && r.Hosts > 1 }) {
		c.add("pairs", func(r Result) string {
			if r.Pair != nil {
				return fmt.Sprintf("%d→%d", r.Pair.From, r.Pair.To)
			}
			return blankIfZero(float64(r.Pairs), func(float64) string { return strconv.Itoa(r.Pairs) })
		})
	}
	if varies(c.results, runOf) {
		c.add("run", runOf)
	}
	c.add("netmod", func(r Result) string { return r.Netmod })
	c.add("encrypted", func(r Result) string { return r.encryption("yes", "no") })
	someForced := c.has(func(r Result) bool { return !r.Auto })
	c.add("algorithm", func(r Result) string {
		if r.Auto && someForced {
			return r.Algorithm + " (auto)"
		}
		return r.Algorithm
	})
}

func (c *columns) addFigures() {
	timeName := "median µs"
	if !c.has(func(r Result) bool { return r.Netmod != Simulated }) {
		timeName = "time µs"
	}
	c.add(timeName, func(r Result) string { return figure(r.Seconds * 1e6) })
	c.addTime("p99", func(r Result) float64 { return r.P99 })
	// With one pair these would only repeat the median, and beside MPI's figures they would make the rows wrap.
	if c.has(func(r Result) bool { return r.Pair == nil && r.Ratio == 0 }) {
		c.addTime("min", func(r Result) float64 { return r.Min })
		c.addTime("mean", func(r Result) float64 { return r.Mean })
		c.addTime("max", func(r Result) float64 { return r.Max })
		if c.has(func(r Result) bool { return r.Max > 0 && r.Pair == nil && r.Pairs == 0 }) {
			c.Notes = append(c.Notes, "The median includes writing and checking the data. A collective's min, mean and max, over the ranks, time only the call.")
		}
	}
	c.add("alg MB/s", func(r Result) string { return blankIfZero(r.line().AlgorithmBandwidth/1e6, figure) })
	c.add("bus MB/s", func(r Result) string { return blankIfZero(r.line().BusBandwidth/1e6, figure) })
	c.add("msgs/s", func(r Result) string { return blankIfZero(r.line().MessageRate, figure) })
	c.add("overlap", func(r Result) string { return blankIfNil(r.Overlap, percent) })
}

func (c *columns) addComparisons() {
	const mostLibraries = 4
	var libraries []string
	for _, r := range c.results {
		for _, mpi := range r.MPIs {
			if len(libraries) < mostLibraries && !slices.Contains(libraries, mpi.Library) {
				libraries = append(libraries, mpi.Library)
			}
		}
	}
	for _, library := range libraries {
		c.addTime(library, func(r Result) float64 {
			if at := slices.IndexFunc(r.MPIs, func(mpi MPITiming) bool { return mpi.Library == library }); at >= 0 {
				return r.MPIs[at].Seconds
			}
			return 0
		})
	}
	if c.has(func(r Result) bool { return r.MPISeconds > 0 && len(r.MPIs) == 0 }) {
		c.addTime("MPI", func(r Result) float64 { return r.MPISeconds })
	}
	c.add("MPI overlap", func(r Result) string { return blankIfNil(r.MPIOverlap, percent) })
	c.add("Troupe/MPI", func(r Result) string { return blankIfZero(r.Ratio, ratio) })
	c.addTime("baseline", func(r Result) float64 { return r.Baseline })
	c.add("change", func(r Result) string {
		return blankIfZero(r.Baseline, func(before float64) string { return fmt.Sprintf("%+.0f%%", 100*(r.Seconds/before-1)) })
	})
	c.add("verdict", func(r Result) string { return r.Verdict })
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func ratio(x float64) string { return strconv.FormatFloat(x, 'f', 2, 64) }

// figure gives three significant digits or more, and no exponent.
func figure(x float64) string {
	if x <= 0 {
		return "0"
	}
	return strconv.FormatFloat(x, 'f', min(max(2-int(math.Floor(math.Log10(x))), 0), 6), 64)
}

func writeTables(out io.Writer, results []Result) error {
	var paragraphs []string
	for _, t := range newTables(results) {
		var text strings.Builder
		if t.Title != "" {
			fmt.Fprintln(&text, t.Title)
		}
		cells := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
		for _, row := range append([][]string{t.Header}, t.Rows...) {
			fmt.Fprintln(cells, strings.Join(row, "\t")+"\t")
		}
		if err := cells.Flush(); err != nil {
			return err
		}
		for _, note := range t.Notes {
			fmt.Fprintln(&text, note)
		}
		paragraphs = append(paragraphs, text.String())
	}
	if lines := notes(results); lines != nil {
		paragraphs = append(paragraphs, strings.Join(lines, "\n")+"\n")
	}
	_, err := io.WriteString(out, strings.Join(paragraphs, "\n"))
	return err
}
