package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/troupe/troupe/internal/tool/workload"
)

const (
	// MostMapped is the most ranks in a map. All their pairs fit in a saved run.
	MostMapped = 256
	// slowFactor is how many times the typical time makes a link stand out.
	slowFactor = 1.5
	// mostColumns is the most ranks whose map is printed cell by cell.
	mostColumns = 24
	mostListed  = 10
)

// endpoint is a rank in a map. If the job has several hosts, it stands for its host.
type endpoint struct {
	rank int
	host string
}

func (r Result) from() endpoint { return endpoint{r.Pair.From, r.Pair.FromHost} }
func (r Result) to() endpoint   { return endpoint{r.Pair.To, r.Pair.ToHost} }

func (e endpoint) String() string {
	if e.host == "" {
		return fmt.Sprint("rank ", e.rank)
	}
	return fmt.Sprintf("%.40s (rank %d)", e.host, e.rank)
}

// linkMap is one figure, latency or bandwidth, for each pair of some ranks.
type linkMap struct {
	title     string
	latency   bool // and so the same in both directions
	endpoints []endpoint
	cells     map[[2]int]Result // by the two ranks
	// typical is the link a quarter of the way from the fastest to the slowest. The
	// median would not do, since one slow host of four is in half of the pairs.
	typical Result
}

func newLinkMaps(results []Result) (all []*linkMap) {
	type key struct {
		contest
		run, netmod string
	}
	mapped := slices.DeleteFunc(slices.Clone(results), func(r Result) bool { return !r.Map || r.Seconds == 0 })
	keys, groups := distinct(mapped, func(r Result) key { return key{contestOf(r), r.Run, r.links()} })
	for _, k := range keys {
		cells := groups[k]
		slices.SortStableFunc(cells, bySeconds)
		m := &linkMap{latency: k.op == workload.PingPong.String(), cells: map[[2]int]Result{}, typical: cells[(len(cells)-1)/4]}
		m.title = fmt.Sprintf("Map of bandwidth in MB/s, by a stream of %s over %s", workload.FormatSize(k.bytes), k.netmod)
		if m.latency {
			m.title = fmt.Sprintf("Map of latency in µs, one way, for %s over %s", workload.FormatSize(k.bytes), k.netmod)
		}
		if varies(mapped, runOf) {
			m.title += ", " + runOf(cells[0])
		}
		byRank := map[int]endpoint{}
		for _, r := range cells {
			byRank[r.Pair.From], byRank[r.Pair.To] = r.from(), r.to()
			m.cells[[2]int{r.Pair.From, r.Pair.To}] = r
			if m.latency {
				m.cells[[2]int{r.Pair.To, r.Pair.From}] = r
			}
		}
		m.endpoints = slices.SortedFunc(maps.Values(byRank), func(a, b endpoint) int { return cmp.Compare(a.rank, b.rank) })
		all = append(all, m)
	}
	return all
}

func bySeconds(a, b Result) int { return cmp.Compare(a.Seconds, b.Seconds) }

// SlowLinks returns the cells of maps that stand out, as indexes into results, the worst first.
func SlowLinks(results []Result) (slow []int) {
	typical := map[contest]float64{}
	for _, m := range newLinkMaps(results) {
		typical[contestOf(m.typical)] = m.typical.Seconds
	}
	factor := func(i int) float64 { return results[i].Seconds / typical[contestOf(results[i])] }
	for i := range results {
		if factor(i) > slowFactor {
			slow = append(slow, i)
		}
	}
	slices.SortStableFunc(slow, func(a, b int) int { return cmp.Compare(factor(b), factor(a)) })
	return slow
}

func (m *linkMap) cell(from, to endpoint) (Result, bool) {
	r, ok := m.cells[[2]int{from.rank, to.rank}]
	return r, ok
}

// factor is a link's time over the typical one's.
func (m *linkMap) factor(r Result) float64 { return r.Seconds / m.typical.Seconds }

func (m *linkMap) figure(r Result) string {
	if m.latency {
		return figure(r.Seconds * 1e6)
	}
	return figure(r.line().AlgorithmBandwidth / 1e6)
}

func (m *linkMap) describe(r Result) string {
	unit := "MB/s"
	if m.latency {
		unit = "µs"
	}
	return m.figure(r) + " " + unit
}

// marked gives a figure, with a star if it stands out. The others get a space, so that the digits line up.
func (m *linkMap) marked(r Result) string {
	if m.factor(r) > slowFactor {
		return m.figure(r) + "*"
	}
	return m.figure(r) + " "
}

// linksOf returns the links from an endpoint, or else to it, the fastest first.
func (m *linkMap) linksOf(e endpoint, outgoing bool) (links []Result) {
	for _, other := range m.endpoints {
		from, to := other, e
		if outgoing {
			from, to = e, other
		}
		if r, ok := m.cell(from, to); ok {
			links = append(links, r)
		}
	}
	slices.SortStableFunc(links, bySeconds)
	return links
}

func (m *linkMap) table() table {
	t := table{Title: m.title, Header: []string{"from \\ to"}, Notes: m.findings()}
	if len(m.endpoints) > mostColumns {
		t.Header = []string{"", "median from it ", "worst from it ", "median to it ", "worst to it "}
	}
	for _, e := range m.endpoints {
		row := []string{e.String()}
		if len(m.endpoints) > mostColumns {
			t.Rows = append(t.Rows, append(row, m.summary(e)...))
			continue
		}
		t.Header = append(t.Header, strconv.Itoa(e.rank)+" ")
		for _, to := range m.endpoints {
			text := "- "
			if r, ok := m.cell(e, to); ok {
				text = m.marked(r)
			}
			row = append(row, text)
		}
		t.Rows = append(t.Rows, row)
	}
	return t
}

func (m *linkMap) summary(e endpoint) (cells []string) {
	for _, outgoing := range []bool{true, false} {
		if links := m.linksOf(e, outgoing); links != nil {
			cells = append(cells, m.marked(links[len(links)/2]), m.marked(links[len(links)-1]))
		} else {
			cells = append(cells, "- ", "- ")
		}
	}
	return cells
}

// findings names each endpoint that is slow with all others, and then the slow links which those don't explain.
func (m *linkMap) findings() (lines []string) {
	slowFrom, slowTo := map[int]bool{}, map[int]bool{}
	for _, e := range m.endpoints {
		from, to := m.linksOf(e, true), m.linksOf(e, false)
		allSlow := func(links []Result) bool { return len(links) > 1 && m.factor(links[0]) > slowFactor }
		slowFrom[e.rank], slowTo[e.rank] = allSlow(from), allSlow(to)
		switch {
		case allSlow(from) && allSlow(to):
			lines = append(lines, fmt.Sprintf("Slow: every link of %v, at best %s.", e, m.describe(slices.MinFunc(append(from, to...), bySeconds))))
		case allSlow(from):
			lines = append(lines, fmt.Sprintf("Slow: every link from %v, at best %s.", e, m.describe(from[0])))
		case allSlow(to):
			lines = append(lines, fmt.Sprintf("Slow: every link to %v, at best %s.", e, m.describe(to[0])))
		}
	}
	var links []Result
	for _, from := range m.endpoints {
		for _, to := range m.endpoints {
			r, ok := m.cell(from, to)
			if ok && r.Pair.From == from.rank && m.factor(r) > slowFactor && !slowFrom[from.rank] && !slowTo[to.rank] {
				links = append(links, r)
			}
		}
	}
	slices.SortStableFunc(links, func(a, b Result) int { return bySeconds(b, a) })
	for _, r := range links {
		format := "Slow: the link from %v to %v, at %s."
		if m.latency {
			format = "Slow: the link between %v and %v, at %s."
		}
		lines = append(lines, fmt.Sprintf(format, r.from(), r.to(), m.describe(r)))
	}
	if len(lines) > mostListed {
		lines = append(lines[:mostListed], fmt.Sprintf("So are %d more.", len(lines)-mostListed))
	}
	if lines == nil {
		return []string{fmt.Sprintf("Typical is %s, and no link stands out.", m.describe(m.typical))}
	}
	return append(lines, fmt.Sprintf("Typical is %s. A * marks a link that takes over %g times as long.", m.describe(m.typical), slowFactor))
}
